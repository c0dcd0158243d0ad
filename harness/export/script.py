"""The accepted fixes as one bash script."""

from harness.core.evidence import Notice
from harness.export import calls
from harness.export.rollout import Rollout


def render(rollout: Rollout) -> str:
    return calls.render("rollout.sh.j2", rollout)


def warnings(rollout: Rollout) -> list[Notice]:
    return [
        Notice(
            "local_check", f"the script leaves out {calls.check_name(check)}, which does not run on the host"
        )
        for check in rollout.health.check
        if check.on == "local"
    ]
