"""Put the comparisons of a demand into words."""

from collections.abc import Sequence

from harness.explain.demands import Demand
from harness.explain.faults import Fault, reads_alike
from harness.explain.places import Places
from harness.explain.variables import field_of, settings_of, sources_of, values_of
from harness.explain.wording import field_name, listed, quote, visible
from harness.scap.oval import Entity, Outcome, Test

_OPERATIONS = {  # How a comparison reads, and how its opposite does.
    "equals": ("", "other than "),
    "not equal": ("other than ", ""),
    "case insensitive equals": ("", "other than "),
    "case insensitive not equal": ("other than ", ""),
    "greater than": ("above ", "at most "),
    "greater than or equal": ("at least ", "below "),
    "less than": ("below ", "at least "),
    "less than or equal": ("at most ", "above "),
    "pattern match": ("matching ", "not matching "),
    "bitwise and": ("with every bit of ", "without some bit of "),
    "bitwise or": ("with no bit outside ", "with a bit outside "),
}


def requirement(demand: Demand, entities: Sequence[Entity], *, named: bool = True) -> str:
    """What the entities of a demand ask for: `uid 0`, `at least 1 and at most 3`."""
    phrases: list[str] = []
    previous = None
    for entity in entities:
        label = f"{field_name(entity.name)} " if named and entity.name != previous else ""
        phrases.append(label + _comparison(entity, demand.negated))
        previous = entity.name
    return listed(phrases, 4, "or" if demand.offers_choice else "and")


def _comparison(entity: Entity, negated: bool) -> str:
    values = values_of(entity)
    if entity.operation.startswith("bitwise"):
        # The number compared is worked out from the profile's value, which is the one that people know.
        values = next((setting.values for setting in settings_of(entity.variable)), values)
    negated ^= "none satisfy" in (entity.var_check, entity.entity_check)
    lead = _OPERATIONS.get(entity.operation, (f"{entity.operation} ", f"not {entity.operation} "))[negated]
    if entity.entity_check == "at least one" and entity.operation == "equals":
        lead = "without " if negated else "including "
    origin = str(Places.of(*sources_of(entity.variable))) if entity.variable else ""
    if origin and (not values or field_of(entity.variable) == "m_time"):
        return f"{lead}that of {origin}"
    if not values:
        return f"{lead}one that the results do not record"
    plain = entity.datatype in ("int", "boolean")
    shown = [visible(value) if plain else quote(value, 300) for value in values[:8]]
    choices = listed(shown, 8, "and" if entity.var_check == "all" else "or", len(set(values)))
    if origin and (entity.operation, entity.var_check, negated) == ("equals", "at least one", False):
        return f"among those that the check takes from {origin}, which now gives {choices}"
    return lead + choices


def on_other_bounds(fault: Fault, tests: Sequence[Test]) -> str | None:
    """Content may split a range over two tests, and mending one alone can break the other."""
    names = {entity.name for item in fault.items[:1] for entity in fault.demand.unmet_by(item.fields)}
    for test in tests:
        if test.outcome is Outcome.TRUE and test.check == "all" and reads_alike(test, fault.test):
            demand = Demand(test.states, test.state_operator == "OR")
            if bounds := [e for e in demand.entities if e.name in names and " than" in e.operation]:
                return f"Another test of the check asks for {requirement(demand, bounds)}."
    return None
