"""File modes, which OVAL spreads over twelve booleans."""

from msgspec import Struct

from harness.explain.demands import Demand, is_true
from harness.explain.variables import values_of
from harness.scap.oval import Item

_NAMES = (
    "oexec",
    "owrite",
    "oread",
    "gexec",
    "gwrite",
    "gread",
    "uexec",
    "uwrite",
    "uread",
    "sticky",
    "sgid",
    "suid",
)
BITS = {name: 1 << position for position, name in enumerate(_NAMES)}


def mode_of(item: Item) -> int:
    return sum(bit for name, bit in BITS.items() if is_true(item.get(name)))


class ModeDemand(Struct, frozen=True):
    """The bits that must be set and those that must be clear. If `either`, one of them is enough."""

    required: int
    forbidden: int
    either: bool

    @classmethod
    def of(cls, demand: Demand) -> "ModeDemand":
        wanted = {
            BITS[entity.name]: any(map(is_true, values_of(entity))) != demand.negated
            for entity in demand.entities
            if entity.name in BITS
        }
        required = sum(bit for bit, is_set in wanted.items() if is_set)
        on_modes = tuple(state for state in demand.states if any(e.name in BITS for e in state.entities))
        either = len(wanted) > 1 and Demand(on_modes, demand.any_one, demand.negated).offers_choice
        return cls(required, sum(wanted) - required, either)

    def nearest(self, mode: int) -> int:
        """The accepted mode that differs least from this one."""
        if self.either and self.required:
            return mode | self.required
        return (mode | self.required) & ~self.forbidden

    def __str__(self) -> str:
        if self.either or self.forbidden.bit_count() < 2:
            parts = [(self.required, "set"), (self.forbidden, "clear")]
            joint = " or " if self.either else " and "
            return "a mode with " + joint.join(f"{bits:04o} {state}" for bits, state in parts if bits)
        special = 0o7000 if self.forbidden & 0o7000 else 0
        loosest = (0o777 | special) & ~self.forbidden
        if loosest in (0, self.required):
            return f"mode {loosest:04o}"
        return f"mode {loosest:04o} or stricter" + (
            f", with {self.required:04o} set" if self.required else ""
        )
