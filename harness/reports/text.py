"""Building blocks for every report: figures, times, tables, and rules grouped across targets."""

import csv
import io
import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Protocol, Self, TypeVar

from msgspec import Struct

from harness.core.evidence import Result
from harness.core.names import severity_rank
from harness.core.text import escape_controls, one_line

NOT_RECORDED = "not recorded"
NO_ATTEMPTS = "No attempts are recorded."

Cell = str | int | float | None

_MARKDOWN_SYNTAX = re.compile(
    r"[\\`*\[\]<>|&~$#!@]"
    # An underscore inside a word is no emphasis, and rules' names are full of them.
    r"|(?<![^\W_])_|_(?![^\W_])"
    # GitHub makes a link of a bare URL, and of whatever starts with `www.`.
    r"|:(?=//)|(?<=www)\."
)
# A spreadsheet runs a cell that starts with one of these, even in quotes.
_FORMULA_STARTS = ("=", "+", "-", "@")


class Table(Struct, frozen=True):
    """A table for a terminal, a spreadsheet or Markdown. No cell can act as markup or as a formula."""

    columns: Sequence[str]
    rows: Sequence[Sequence[Cell]]

    def as_text(self) -> str:
        """Return aligned columns that are never wrapped, so that each row is one line for grep."""
        rows = [[column.upper() for column in self.columns]]
        for row in self.rows:
            rows.append([_cell_text(cell) for cell in row])
        widths = [len(max(column, key=len)) for column in zip(*rows, strict=True)]
        lines = []
        for texts in rows:
            padded = [text.ljust(width) for text, width in zip(texts, widths, strict=True)]
            lines.append("  ".join(padded).rstrip())
        return "\n".join(lines)

    def as_csv(self) -> str:
        out = io.StringIO()
        writer = csv.writer(out, lineterminator="\n")
        writer.writerow(self.columns)
        for row in self.rows:
            writer.writerow([_escape_formula(cell) for cell in row])
        return out.getvalue().removesuffix("\n")

    def as_markdown(self) -> str:
        lines = [_markdown_row(self.columns), _markdown_row(["---"] * len(self.columns))]
        for row in self.rows:
            lines.append(_markdown_row([markdown_text(_cell_text(cell)) for cell in row]))
        return "\n".join(lines)


class Labelled(Protocol):
    """A rule that has a severity and references."""

    @property
    def severity(self) -> str: ...

    @property
    def references(self) -> tuple[str, ...]: ...


class NamedRule(Labelled, Protocol):
    """A rule as any report has it."""

    @property
    def rule(self) -> str: ...

    @property
    def title(self) -> str: ...


Rule = TypeVar("Rule", bound=Labelled)


class Compliance(Struct, frozen=True):
    """The rules that pass, out of those that pass, fail or could not be judged."""

    passing: int
    failing: int

    @classmethod
    def of(cls, counts: Mapping[Result, int]) -> Self:
        passing = sum(count for result, count in counts.items() if result.passing)
        failing = sum(count for result, count in counts.items() if result.is_open)
        return cls(passing, failing)

    @property
    def total(self) -> int:
        return self.passing + self.failing

    @property
    def percent(self) -> str | None:
        """The percentage, rounded down so that 100% means all. It is None if `total` is 0."""
        if not self.total:
            return None
        return f"{100 * self.passing // self.total}%"


class RuleDetail(Struct, frozen=True):
    """A rule's result on one target, with the notes and the explanation that go with it."""

    result: Result | None
    notes: tuple[str, ...]
    explanation: str | None


class FleetRule(Struct, frozen=True):
    """One rule across several targets. Targets that have the same detail are listed together."""

    rule: str
    title: str
    severity: str
    references: tuple[str, ...]
    details: dict[RuleDetail, list[str]]
    """The targets that have each detail."""

    @property
    def targets(self) -> list[str]:
        names = []
        for targets in self.details.values():
            names += targets
        return names

    @property
    def result(self) -> Result | None:
        """An open result if any target has one, or else the first."""
        results = [detail.result for detail in self.details]
        for result in results:
            if result and result.is_open:
                return result
        return results[0]


def duration(seconds: float | None) -> str:
    """Format seconds as `12 s`, `3 min 05 s` or `2 h 07 min`."""
    if seconds is None:
        return NOT_RECORDED
    minutes, rest = divmod(round(seconds), 60)
    hours, minutes = divmod(minutes, 60)
    if hours:
        return f"{hours:,} h {minutes:02} min"
    if minutes:
        return f"{minutes} min {rest:02} s"
    return f"{rest} s"


def number(count: int | None) -> str:
    if count is None:
        return NOT_RECORDED
    return f"{count:,}"


def counts(results: Mapping[Result, int]) -> str:
    """Format counts of results as `91 pass, 89 fail`."""
    return ", ".join(f"{count} {result}" for result, count in results.items())


def day(time: str) -> str:
    """Return the date of an ISO 8601 time. Slicing keeps its zone, which for a waiver is its author's."""
    return time[: len("2030-01-31")]


def to_minute(time: str) -> str:
    return time[: len("2030-01-31T06:30")].replace("T", " ")


def to_second(time: str) -> str:
    return time[: len("2030-01-31T06:30:00")].replace("T", " ")


def markdown_text(text: str) -> str:
    """Return the text on one line, with Markdown's syntax escaped."""
    return _MARKDOWN_SYNTAX.sub(r"\\\g<0>", one_line(text))


def markdown_block(text: str, language: str = "text") -> str:
    """Return a code block with a fence that the text cannot close."""
    fence = "```"
    for backticks in re.findall("`+", text):
        if len(backticks) >= len(fence):
            fence = backticks + "`"
    return f"{fence}{language}\n{escape_controls(text).rstrip()}\n{fence}"


def worst_first(rules: Iterable[Rule]) -> list[Rule]:
    return sorted(rules, key=lambda rule: -severity_rank(rule.severity))


def cited(rule: Labelled) -> str:
    """Return a rule's references. A STIG's long `SV-` id is left out if there are others."""
    short = [reference for reference in rule.references if not reference.startswith("SV-")]
    return ", ".join(short or rule.references)


def labels_of(rule: Labelled) -> str:
    """Return a rule's severity and references, as `high, CIS 5.1.20`, as far as they are known."""
    labels = [cited(rule)]
    if rule.severity != "unknown":
        labels.insert(0, rule.severity)
    return ", ".join(label for label in labels if label)


def with_labels(text: str, rule: Labelled) -> str:
    if labels := labels_of(rule):
        return f"{text} [{labels}]"
    return text


def group_by_rule(found: Iterable[tuple[str, NamedRule, RuleDetail]]) -> list[FleetRule]:
    """Group (target, rule, detail) triples by rule: the most severe first, then the most widespread."""
    shared: dict[tuple[object, ...], FleetRule] = {}
    for target, rule, detail in found:
        # Two benchmarks may have one rule, under other numbers.
        key = (rule.rule, rule.severity, rule.references)
        if key not in shared:
            shared[key] = FleetRule(rule.rule, rule.title, rule.severity, rule.references, {})
        shared[key].details.setdefault(detail, []).append(target)
    return worst_first(sorted(shared.values(), key=lambda rule: -len(rule.targets)))


def _markdown_row(texts: Sequence[str]) -> str:
    return f"| {' | '.join(texts)} |"


def _cell_text(cell: Cell) -> str:
    if cell is None:
        return "-"
    return one_line(str(cell))


def _escape_formula(cell: Cell) -> Cell:
    if not isinstance(cell, str):
        return cell
    if cell.lstrip().startswith(_FORMULA_STARTS):
        return "'" + escape_controls(cell)
    return escape_controls(cell)
