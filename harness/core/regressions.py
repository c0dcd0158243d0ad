"""Regressions: what a fix did to the rules that it was not for."""

from collections.abc import Mapping
from textwrap import indent
from typing import Self

from msgspec import Struct

from harness.core.evidence import Check, Notice, Result
from harness.core.names import key_of, short_name
from harness.core.policy import Policy
from harness.core.secrets import mask
from harness.core.text import join_items, pluralize

CHECK = "regressions"


class EarlierResult(Struct, frozen=True):
    """A rule's result at some time, and the profile's values that it was judged by."""

    result: Result
    values: Mapping[str, str]

    @classmethod
    def of(cls, result: Result, values: Mapping[str, str]) -> Self:
        return cls(result, {id_: mask(value) for id_, value in values.items()})


class Regressions(Struct, frozen=True):
    """Other rules, by how their result changed between the scans before and after a fix."""

    broken: tuple[str, ...] = ()
    """Passed, and now fail."""
    unchecked: tuple[str, ...] = ()
    """Passed, and were not scanned again."""
    undecided: tuple[str, ...] = ()
    """Passed, and now neither pass nor fail, as when their package is gone."""
    newly_applicable: tuple[str, ...] = ()
    """Did not apply, and now fail."""
    explanations: Mapping[str, str] = {}
    """Why the first few of the broken ones fail."""
    unattributed: tuple[str, ...] = ()
    """Fail, and it is not known whether the fix is the cause."""
    drifted: tuple[str, ...] = ()
    """Passed when last seen, and now fail, but read nothing that the fix touched."""

    @property
    def why(self) -> str:
        """The explanations as one text."""
        return "\n".join(
            f"{short_name(rule)}:\n{indent(text, '  ')}" for rule, text in self.explanations.items()
        )

    def checks(self, policy: Policy) -> list[Check]:
        """Return the built-in health check. It is required only when it fails, so never makes health `ok`."""
        if not self.broken and (self.unchecked or self.unattributed):
            return []  # It could not be made in full, which `notices` says.
        if not self.broken:
            return [Check(CHECK, ok=True, detail="the fix makes no passing rule fail", required=False)]
        detail = _describe(self.broken, "passed before and now failing")
        return [Check(CHECK, ok=False, detail=detail, required=policy.on_regression == "revert")]

    def notices(self, policy: Policy) -> list[Notice]:
        only_warned = self.broken if policy.on_regression == "warn" else ()
        kinds = (
            ("regressions", only_warned, "passed before and now failing"),
            ("regressions_unchecked", self.unchecked, "passed before and not scanned again"),
            ("regressions_unchecked", self.unattributed, "failing, with no `harness mark` to clear the fix"),
            ("drifted", self.drifted, "passed earlier and now failing, on nothing that the fix touched"),
            ("no_longer_checked", self.undecided, "passed before and now neither passing nor failing"),
            ("newly_applicable", self.newly_applicable, "not applicable before and now failing"),
        )
        return [Notice(code, _describe(rules, what)) for code, rules, what in kinds if rules]


def compare(before: Mapping[str, Result], after: Mapping[str, Result], fixed_rule: str) -> Regressions:
    """Compare two scans, leaving out the rule that the fix was for."""
    # By key, since DISA's ids change from one release of the content to the next.
    after_by_key = {key_of(rule): result for rule, result in after.items()}
    broken = []
    unchecked = []
    undecided = []
    newly_applicable = []
    for rule, was in before.items():
        if key_of(rule) == key_of(fixed_rule):
            continue
        now = after_by_key.get(key_of(rule), Result.NOT_SELECTED)
        if was is Result.NOT_APPLICABLE and now.failing:
            newly_applicable.append(rule)
        if not was.passing or now.passing:
            continue
        if now.failing:
            broken.append(rule)
        elif now is Result.NOT_SELECTED:
            unchecked.append(rule)
        else:
            undecided.append(rule)
    return Regressions(tuple(broken), tuple(unchecked), tuple(undecided), tuple(newly_applicable))


def _describe(rules: tuple[str, ...], what: str) -> str:
    return f"{pluralize(len(rules), 'other rule')} {what}: {join_items([short_name(rule) for rule in rules])}"
