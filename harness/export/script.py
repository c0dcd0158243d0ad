"""The accepted fixes as one bash script."""

from harness.core.evidence import Notice
from harness.export import bash
from harness.export.rollout import Rollout


def render(rollout: Rollout) -> str:
    return bash.render("rollout.sh.j2", rollout)


def warnings(rollout: Rollout) -> list[Notice]:
    notices = []
    for check in rollout.health.check:
        if check.on == "local":
            message = f"the script leaves out {bash.check_name(check)}, which does not run on the host"
            notices.append(Notice("local_check", message))
    return notices
