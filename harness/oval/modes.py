"""File modes, which OVAL spreads over twelve booleans."""

import stat
from typing import Self

from msgspec import Struct
from msgspec.structs import replace

from harness.oval.compare import ExpectedStates, is_true
from harness.oval.variables import values_of
from harness.scap.oval import Entity, OvalItem, State

_BITS = {
    "suid": 0o4000,
    "sgid": 0o2000,
    "sticky": 0o1000,
    "uread": 0o400,
    "uwrite": 0o200,
    "uexec": 0o100,
    "gread": 0o040,
    "gwrite": 0o020,
    "gexec": 0o010,
    "oread": 0o004,
    "owrite": 0o002,
    "oexec": 0o001,
}
_SPECIAL = 0o7000
_PERMISSIONS = 0o777


def mode_of(item: OvalItem) -> int:
    return sum(bit for name, bit in _BITS.items() if is_true(item.get(name)))


def is_mode_bit(entity: Entity) -> bool:
    return entity.name in _BITS


class ModeBits(Struct, frozen=True):
    """The bits that must be set and those that must be clear. If `either`, one of them is enough."""

    required: int
    forbidden: int
    either: bool

    @classmethod
    def of(cls, expected: ExpectedStates) -> Self:
        must_be_set = {}
        for entity in expected.entities:
            if is_mode_bit(entity):
                stated = any(is_true(value) for value in values_of(entity))
                must_be_set[_BITS[entity.name]] = stated != expected.negated
        required = sum(bit for bit, is_set in must_be_set.items() if is_set)
        forbidden = sum(must_be_set) - required
        # A state on something else, such as one that exempts links, is no choice between bits.
        on_modes = tuple(state for state in expected.states if _is_on_mode(state))
        either = len(must_be_set) > 1 and replace(expected, states=on_modes).offers_choice
        return cls(required, forbidden, either)

    @property
    def loosest(self) -> int:
        """The mode with every bit that is not forbidden. Special bits count only if the check names one."""
        if self.forbidden & _SPECIAL:
            return (_SPECIAL | _PERMISSIONS) & ~self.forbidden
        return _PERMISSIONS & ~self.forbidden

    def example(self, found: int, *, is_folder: bool) -> int:
        """Return an accepted mode that is close to the one found, and safe to recommend."""
        # Where one bit would do, /tmp gets the sticky bit and stays writable. A file has no use for that.
        if self.either and self.required and (is_folder or not self.forbidden):
            required, mode = self.required, found | self.required
        else:
            required = 0 if self.either else self.required
            mode = (found | required) & ~self.forbidden

        is_shared_folder = is_folder and mode & stat.S_ISVTX and mode & stat.S_IWOTH
        if found & stat.S_IWOTH and not is_shared_folder:
            mode &= ~(stat.S_IWGRP | stat.S_IWOTH)
        # The group gets nothing that the owner lacks, and others nothing that the group lacks.
        owner = mode >> 6 & 0o7
        group = _without_blind_write(mode >> 3 & owner)
        others = _without_blind_write(mode & group)
        return mode & _SPECIAL | owner << 6 | group << 3 | others | required


def _without_blind_write(rights: int) -> int:
    """Take the right to write from a class of users that may not read."""
    return rights if rights & 0o4 else rights & ~0o2


def _is_on_mode(state: State) -> bool:
    return any(is_mode_bit(entity) for entity in state.entities)
