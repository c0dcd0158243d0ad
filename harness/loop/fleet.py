"""Work on several targets in one command. One that fails does not stop the rest."""

import logging
import threading
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor

from harness import signals
from harness.config import DEFAULT_TARGET
from harness.config.target import TargetSettings
from harness.errors import HarnessError

logger = logging.getLogger(__name__)


def on_each_target(
    targets: Sequence[TargetSettings], work: Callable[[TargetSettings], None], jobs: int
) -> dict[str, HarnessError]:
    """Work on `jobs` targets at a time, and return the error of each that did not finish.

    An error that is no HarnessError is a bug. It is raised once the other targets have had their turn.
    """
    interrupted = threading.Event()

    def run_one(target: TargetSettings) -> Exception | None:
        try:
            with signals.interruptible_by(interrupted):
                work(target)
        except Exception as error:
            # Not its repr, which for a UnicodeError holds the whole text, and that may be a script.
            name = target.name or DEFAULT_TARGET
            logger.warning("the work on %s ended with %s: %s", name, type(error).__name__, error)
            return error
        return None

    if jobs == 1 or len(targets) == 1:
        endings = [run_one(target) for target in targets]
    else:
        with ThreadPoolExecutor(jobs) as pool:
            try:
                endings = list(pool.map(run_one, targets))
            except KeyboardInterrupt:
                interrupted.set()
                raise

    errors = {}
    for target, error in zip(targets, endings, strict=True):
        if error:
            errors[target.name or DEFAULT_TARGET] = error
    return _expected_errors(errors, is_fleet=len(targets) > 1)


def as_one_error(errors: Mapping[str, HarnessError], targets: int) -> HarnessError | None:
    """Return the error for the command to end with, given those of its targets."""
    if errors and targets > 1:
        return HarnessError("targets_failed", "; ".join(f"{name}: {error}" for name, error in errors.items()))
    return next(iter(errors.values()), None)


def _expected_errors(errors: Mapping[str, Exception], *, is_fleet: bool) -> dict[str, HarnessError]:
    """Return the errors if all are HarnessErrors, and otherwise raise the bugs."""
    expected = {}
    bugs = []
    for name, error in errors.items():
        if isinstance(error, HarnessError):
            expected[name] = error
        else:
            bugs.append(error)
    if not bugs:
        return expected
    if not is_fleet:
        raise bugs[0]
    raise ExceptionGroup("; ".join(f"{name}: {error}" for name, error in errors.items()), bugs)
