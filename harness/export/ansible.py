"""A plan as a playbook: rolling batches, and each step under the guard until a new login confirms it."""

import json
import math

from harness.core.evidence import Notice
from harness.export import bash
from harness.export.steps import Export
from harness.rollout.fleet import parse_batches


def render(export: Export, batches: str) -> str:
    checks = sum(
        (1 + check.retries) * ((check.timeout or export.health.timeout) + check.retry_delay)
        for check in export.health.check
    )
    return bash.render(
        "playbook.yml.j2",
        export,
        batches=parse_batches(batches),
        seconds_to_confirm=export.confirm_timeout + math.ceil(checks),
        quoted=_quoted,
        check_name=bash.check_name,
    )


def warnings(export: Export) -> list[Notice]:
    notices = []
    for check in export.health.check:
        follows_host = "HARNESS_HOST" in "".join(check.command or ())
        if check.on == "local" and not follows_host:
            message = (
                f"{bash.check_name(check)} runs on the controller as it is written, whichever host is being "
                "checked; a command can use $HARNESS_HOST"
            )
            notices.append(Notice("local_check", message))
    return notices


def _quoted(text: str) -> str:
    """Return a YAML string that Ansible does not read as a template."""
    # A JSON string is a YAML string too, but for JSON's surrogate pairs, hence no ASCII escapes.
    return f"!unsafe {json.dumps(bash.printable_line(text), ensure_ascii=False)}"
