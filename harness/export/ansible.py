"""The accepted fixes as a playbook: rolling batches, health checks, and a stop at an unhealthy host."""

import json
import re

from harness.core.evidence import Notice
from harness.errors import HarnessError
from harness.export import calls
from harness.export.rollout import Rollout, label


def render(rollout: Rollout, batches: str) -> str:
    """`batches` is a list such as `1,5,25%`, whose last size repeats."""
    return calls.render(
        "playbook.yml.j2",
        rollout,
        batches=[_size(size.strip()) for size in batches.split(",")],
        quoted=_quoted,
        label=label,
        check_name=calls.check_name,
    )


def warnings(rollout: Rollout) -> list[Notice]:
    return [
        Notice(
            "local_check",
            f"{calls.check_name(check)} runs on the controller as it is written, whichever host is being "
            "checked; a command can use $HARNESS_HOST",
        )
        for check in rollout.health.check
        if check.on == "local" and "HARNESS_HOST" not in "".join(check.command or ())
    ]


def _size(size: str) -> int | str:
    """Ansible would take 0 for all hosts at once."""
    if not re.fullmatch(r"[1-9][0-9]{0,5}|([1-9][0-9]?|100)%", size):
        raise HarnessError(
            "usage", f"--batches has {size!r}; give numbers of hosts or shares, such as 1,5,25%"
        )
    return size if size.endswith("%") else int(size)


def _quoted(text: str) -> str:
    """A YAML string that Ansible does not read as a template."""
    return f"!unsafe {json.dumps(calls.line(text), ensure_ascii=False)}"
