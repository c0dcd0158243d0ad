"""Read the files and run the checks that `evaluate` is given."""

from collections.abc import Sequence
from contextlib import ExitStack

from harness.config import Config
from harness.core import noise
from harness.core.evidence import Check, Entry, Health, Journal, Notice
from harness.core.policy import Policy
from harness.errors import HarnessError
from harness.readers.health import read_health
from harness.readers.journal import read_entries
from harness.readers.source import Source
from harness.target.probes import run_checks
from harness.target.settings import CheckSettings
from harness.target.ssh import Ssh


def given_checks(
    health: str | None, file: Source | None, commands: Sequence[str], timeout: float
) -> list[Check]:
    """The health sources among the arguments. Once one has failed, no revert waits for a command."""
    checks = [] if health is None else [Check("--health", ok=health == "ok", detail=f"given as {health}")]
    if file is not None:
        checks.append(read_health(file))
    if Health.of(checks).failed:
        return checks
    if not all(command.strip() for command in commands):  # An unset shell variable, most likely.
        return [*checks, Check("--health-cmd", ok=False, detail="the command is empty")]
    return checks + run_checks([CheckSettings(command=command) for command in commands], timeout=timeout)


def configured_checks(config: Config) -> list[Check]:
    with ExitStack() as stack:
        remote = config.target.host and any(check.on == "target" for check in config.health.check)
        ssh = stack.enter_context(Ssh(config.target)) if remote else None
        return run_checks(config.health.check, timeout=config.health.timeout, ssh=ssh)


def read_journal(
    source: Source | None, before: Source | None, policy: Policy
) -> tuple[Journal, list[Notice]]:
    """The journal never decides, so trouble with it is only a warning."""
    warnings: list[Notice] = []

    def entries(file: Source | None) -> list[Entry] | None:
        try:
            return None if file is None else read_entries(file)
        except HarnessError as error:
            warnings.append(Notice(error.code, error.message))
            return None

    new = entries(source)
    return Journal() if new is None else noise.assess(new, entries(before) or (), policy), warnings
