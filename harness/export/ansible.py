"""The accepted fixes as a playbook: rolling batches, health checks, and a stop at an unhealthy host."""

import json
import re

from harness.core.evidence import Notice
from harness.errors import HarnessError
from harness.export import bash
from harness.export.rollout import Rollout, label

# Neither may be zero, which Ansible would take for all hosts at once.
_HOST_COUNT = re.compile(r"[1-9][0-9]{0,5}")
_SHARE = re.compile(r"([1-9][0-9]?|100)%")


def render(rollout: Rollout, batches: str) -> str:
    """Return the playbook. `batches` is a list of sizes such as `1,5,25%`, of which the last repeats."""
    return bash.render(
        "playbook.yml.j2",
        rollout,
        batches=[_batch_size(size.strip()) for size in batches.split(",")],
        quoted=_quoted,
        label=label,
        check_name=bash.check_name,
    )


def warnings(rollout: Rollout) -> list[Notice]:
    notices = []
    for check in rollout.health.check:
        follows_host = "HARNESS_HOST" in "".join(check.command or ())
        if check.on == "local" and not follows_host:
            message = (
                f"{bash.check_name(check)} runs on the controller as it is written, whichever host is being "
                "checked; a command can use $HARNESS_HOST"
            )
            notices.append(Notice("local_check", message))
    return notices


def _batch_size(size: str) -> int | str:
    if _HOST_COUNT.fullmatch(size):
        return int(size)
    if _SHARE.fullmatch(size):
        return size
    raise HarnessError("usage", f"--batches has {size!r}; give numbers of hosts or shares, such as 1,5,25%")


def _quoted(text: str) -> str:
    """Return a YAML string that Ansible does not read as a template."""
    # A JSON string is a YAML string too, but for JSON's surrogate pairs, hence no ASCII escapes.
    return f"!unsafe {json.dumps(bash.printable_line(text), ensure_ascii=False)}"
