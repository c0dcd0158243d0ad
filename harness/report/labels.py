"""A rule's severity and references, beside its name."""

from collections.abc import Iterable
from typing import Protocol, TypeVar

from harness.core.severity import rank


class Labelled(Protocol):
    @property
    def severity(self) -> str: ...

    @property
    def references(self) -> tuple[str, ...]: ...


Rule = TypeVar("Rule", bound=Labelled)


def worst_first(rules: Iterable[Rule]) -> list[Rule]:
    return sorted(rules, key=lambda rule: -rank(rule.severity))


def cited(rule: Labelled) -> str:
    """The references by which people speak of it. A STIG's long `SV-` id says the same as its others."""
    short = [reference for reference in rule.references if not reference.startswith("SV-")]
    return ", ".join(short or rule.references)


def labels_of(rule: Labelled) -> str:
    """`high, CIS 5.1.20`, or as much of that as is known."""
    labels = [cited(rule)]
    if rule.severity != "unknown":
        labels.insert(0, rule.severity)
    return ", ".join(label for label in labels if label)


def with_labels(text: str, rule: Labelled) -> str:
    if labels := labels_of(rule):
        return f"{text} [{labels}]"
    return text
