"""The states of a host during a run or an undo, and the moves between them.

    UNGUARDED --save--> CLEAN --change--> CHANGED --accept--> ACCEPTED
                         ^ ^                 |                   |
                         | +-----revert------+                   |
                         +----------------------save-------------+

One move needs no event: a CLEAN host whose checkpoint lacks accepted fixes is BEHIND. That happens when a
bisection goes back to an earlier checkpoint, or when the latest one cannot be restored.

The state is never stored. `core.run` works it out from the event log, so a process that resumes a run finds
the state that the last one left. `loop.guard` refuses a move that is not in the table, and
`loop.recovery.recover` has the way out of each state after a crash.
"""

from collections.abc import Mapping
from enum import Enum, auto


class HostState(Enum):
    UNGUARDED = auto()
    """We hold no checkpoint of the host, and must not change it."""
    CLEAN = auto()
    """The host is at the good checkpoint, which has every accepted fix."""
    CHANGED = auto()
    """It may differ from the good checkpoint by something that has not been accepted."""
    ACCEPTED = auto()
    """It has an accepted fix, or a group of them, that no checkpoint has yet."""
    BEHIND = auto()
    """It is at the good checkpoint, which lacks some of the accepted fixes."""


class Move(Enum):
    CHANGE = auto()
    """We are about to change the host: to apply a fix, to reboot it, or to restore another checkpoint."""
    ACCEPT = auto()
    SAVE = auto()
    REVERT = auto()
    WITHDRAW = auto()
    """An accepted fix is struck off the list, and will not be applied again."""
    RELEASE = auto()
    """The run or the undo is over."""


TRANSITIONS: Mapping[HostState, Mapping[Move, HostState]] = {
    HostState.UNGUARDED: {
        Move.SAVE: HostState.CLEAN,
        Move.RELEASE: HostState.UNGUARDED,  # Nothing had to be changed.
    },
    HostState.CLEAN: {
        Move.CHANGE: HostState.CHANGED,
        Move.SAVE: HostState.CLEAN,  # A resumed run saves what people have done meanwhile.
        Move.REVERT: HostState.CLEAN,  # An undo takes back a root folder that it has already written.
        Move.WITHDRAW: HostState.CLEAN,
        Move.RELEASE: HostState.UNGUARDED,
    },
    HostState.CHANGED: {
        Move.CHANGE: HostState.CHANGED,
        Move.ACCEPT: HostState.ACCEPTED,
        Move.SAVE: HostState.CLEAN,  # Fixes that were accepted earlier have been applied again.
        Move.REVERT: HostState.CLEAN,
        Move.RELEASE: HostState.UNGUARDED,  # The closing reboot and an undo are kept with no checkpoint.
    },
    HostState.ACCEPTED: {
        Move.CHANGE: HostState.CHANGED,  # The next fix of a group is recorded.
        Move.SAVE: HostState.CLEAN,
        Move.REVERT: HostState.CLEAN,
        Move.RELEASE: HostState.UNGUARDED,
    },
    HostState.BEHIND: {
        Move.CHANGE: HostState.CHANGED,
        Move.SAVE: HostState.CLEAN,
        Move.WITHDRAW: HostState.CLEAN,
        Move.RELEASE: HostState.UNGUARDED,
    },
}


def next_state(state: HostState, move: Move, *, has_unsaved_fixes: bool) -> HostState:
    """Return the state after a move. `has_unsaved_fixes` is whether the good checkpoint then lacks any.

    A log must stay readable whatever it holds. After a move that the table lacks, nothing is known of the
    host, so it counts as CHANGED.
    """
    state = TRANSITIONS[state].get(move, HostState.CHANGED)
    if state is HostState.CLEAN and has_unsaved_fixes:
        return HostState.BEHIND
    return state
