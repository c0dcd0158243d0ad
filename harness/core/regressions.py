"""What a fix did to the other rules."""

from collections.abc import Mapping

from msgspec import Struct

from harness.core.evidence import Check, Notice, Result
from harness.core.names import key_of, short_name
from harness.core.policy import Policy
from harness.core.text import counted, listed

CHECK = "regressions"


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

    def checks(self, policy: Policy) -> list[Check]:
        """The built-in health check. It is required only when it fails, so it never makes health `ok`."""
        if not self.broken:
            return [Check(CHECK, ok=True, detail="no passing rule now fails", required=False)]
        detail = _describe(self.broken, "passed before and now failing")
        return [Check(CHECK, ok=False, detail=detail, required=policy.on_regression == "revert")]

    def notices(self, policy: Policy) -> list[Notice]:
        kinds = (
            (
                "regressions",
                self.broken if policy.on_regression == "warn" else (),
                "passed before and now failing",
            ),
            ("regressions_unchecked", self.unchecked, "passed before and not scanned again"),
            ("no_longer_checked", self.undecided, "passed before and now neither passing nor failing"),
            ("newly_applicable", self.newly_applicable, "not applicable before and now failing"),
        )
        return [Notice(code, _describe(rules, what)) for code, rules, what in kinds if rules]


def compare(before: Mapping[str, Result], after: Mapping[str, Result], rule: str) -> Regressions:
    """Compare two scans, leaving out `rule`, which the fix was for."""
    latest = {key_of(id_): result for id_, result in after.items()}
    pairs = [
        (id_, was, latest.get(key_of(id_), Result.NOT_SELECTED))
        for id_, was in before.items()
        if key_of(id_) != key_of(rule)
    ]
    lost = [(id_, now) for id_, was, now in pairs if was.passing and not now.passing]
    return Regressions(
        broken=tuple(id_ for id_, now in lost if now.failing),
        unchecked=tuple(id_ for id_, now in lost if now is Result.NOT_SELECTED),
        undecided=tuple(id_ for id_, now in lost if not now.failing and now is not Result.NOT_SELECTED),
        newly_applicable=tuple(
            id_ for id_, was, now in pairs if was is Result.NOT_APPLICABLE and now.failing
        ),
    )


def _describe(rules: tuple[str, ...], what: str) -> str:
    return f"{counted(len(rules), 'other rule')} {what}: {listed([short_name(rule) for rule in rules])}"
