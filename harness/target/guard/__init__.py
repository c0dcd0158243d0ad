"""Change a host that has no snapshot, so that whatever is not confirmed goes back.

    with open_guard(target, settings, seconds) as guard:
        guard.begin(needs, note)
        guard.run(script, timeout)
        ending = guard.keep(note) if is_healthy else guard.roll_back(note)

On a machine, the shell scripts in this folder do the work, and need nobody to finish it. A root folder has
its draft instead.
"""

from collections.abc import Iterator
from contextlib import contextmanager

from harness.config.target import TargetSettings
from harness.target.connections import RootFolder, open_connection
from harness.target.guard.base import Ending, Guard, Needs, NotSaved, Ran
from harness.target.guard.draft import DraftGuard
from harness.target.guard.machine import MachineGuard
from harness.target.target import Target

__all__ = ["Ending", "Guard", "MachineGuard", "Needs", "NotSaved", "Ran", "open_guard"]


@contextmanager
def open_guard(target: Target, settings: TargetSettings, confirm_timeout: int) -> Iterator[Guard]:
    """Hold the target for the block. Raises TargetBusy if another rollout does."""
    if isinstance(target.host.connection, RootFolder):
        with DraftGuard(target.host, target.host.connection.workspace) as draft:
            yield draft
        return
    with open_connection(settings) as line, MachineGuard(target.host, line, confirm_timeout) as guard:
        yield guard
