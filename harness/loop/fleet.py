"""Several targets in one run. One that fails does not stop the rest."""

import threading
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor

from harness.config import DEFAULT_TARGET, Config
from harness.config.target import TargetSettings
from harness.core import events
from harness.core.events import Logged, Phase
from harness.errors import HarnessError
from harness.loop.log import Listener
from harness.loop.run import Request, run_target


def run_targets(
    config: Config, targets: Sequence[TargetSettings], request: Request, listener: Listener, jobs: int
) -> dict[str, HarnessError]:
    """Run on `jobs` targets at a time, and return the error of each that did not finish.

    An error that is no HarnessError is a bug. It is raised once the other targets have had their run.
    """
    interrupted = threading.Event()

    def one(target: TargetSettings) -> Exception | None:
        told = False

        def listen(logged: Logged) -> None:
            # Only the main thread gets a signal. The others learn of it, once, at their next step.
            nonlocal told
            listener(logged)
            may_stop = isinstance(logged.event, events.Working) and logged.event.phase not in (
                Phase.SAVE,
                Phase.REVERT,
            )
            if interrupted.is_set() and may_stop and not told:
                told = True
                raise KeyboardInterrupt

        try:
            run_target(config, target, request, listen)
        except Exception as error:
            return error
        return None

    if jobs == 1 or len(targets) == 1:
        errors = [one(target) for target in targets]
    else:
        with ThreadPoolExecutor(jobs) as pool:
            try:
                errors = list(pool.map(one, targets))
            except KeyboardInterrupt:
                interrupted.set()
                raise
    failed = {
        target.name or DEFAULT_TARGET: error for target, error in zip(targets, errors, strict=True) if error
    }
    foreseen = {name: error for name, error in failed.items() if isinstance(error, HarnessError)}
    if bugs := [error for name, error in failed.items() if name not in foreseen]:
        summary = "; ".join(f"{name}: {error}" for name, error in failed.items())
        raise bugs[0] if len(targets) == 1 else ExceptionGroup(summary, bugs)
    return foreseen
