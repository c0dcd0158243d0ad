"""What `--target` and `--run` pick out of the history."""

from msgspec import Struct

from harness.core.text import inert, listed
from harness.errors import HarnessError
from harness.queries import runs
from harness.store.history import History


class Selection(Struct, frozen=True):
    """The part of the history that a report is about. None is all of it."""

    target: str | None = None
    run: str | None = None

    def covers(self, run: str | None) -> bool:
        return self.run is None or self.run == run


def select(history: History, target: str | None, run: str | None) -> Selection:
    """`run` is `last`, an id or the start of one."""
    if target:
        target = inert(target)
    if run is None:
        return Selection(target)
    fitting = history.runs.named(run, target)
    if len(fitting) == 1:
        return Selection(target, fitting[0])
    known = "none is recorded"
    if ids := runs.latest_first(history, target):
        known = f"the latest are {listed(ids)}"
    raise HarnessError("run_not_found", f"--run {run} does not name one run; {known}")
