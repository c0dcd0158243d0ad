"""`report html`: one page, with nothing to fetch and no script or style but its own."""

import base64
import hashlib
from collections.abc import Iterable, Sequence
from importlib.resources import files

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from harness.core import severity
from harness.core.host_change import in_text
from harness.core.names import short_name
from harness.core.secrets import mask
from harness.core.text import clip_middle, counted, inert
from harness.core.verdict import Mode
from harness.queries.drift import Drift
from harness.queries.target_report import TargetReport, drifts_in
from harness.report import drift, figures, fleet, labels, matrix, phases, scans, sections, waivers
from harness.report.across import SharedRule
from harness.report.chart import Chart
from harness.report.compliance import Compliance
from harness.report.sections import RuleSection
from harness.report.timeline import Timeline

_LONGEST_EXCERPT = 20_000
_ANCHOR_DIGITS = 12


def as_html(reports: Sequence[TargetReport], now: str) -> str:
    style = _asset("page.css")
    script = _asset("page.js")
    template = _environment().get_template("page.html")
    drifts = drifts_in(reports)
    sections_by_target = {report.target: fleet.sections_in(report, reports) for report in reports}
    open_rules = fleet.open_rules(reports)
    return template.render(
        reports=reports,
        sections_by_target=sections_by_target,
        drifts=drifts if any(found.previous for found in drifts) else [],
        open_rules=open_rules,
        linked={_anchor("open", rule.rule, rule.severity, *rule.references) for rule in open_rules},
        matrix=matrix.rows_of(reports) if len(reports) > 1 else [],
        severities=_severities_in(reports),
        overview=fleet.overview(reports),
        headings=_headings_in(drifts, sections_by_target.values(), open_rules),
        modes=_modes_in(reports),
        now=now,
        policy=_security_policy(style, script),
        # Escaping would break both, and change their hashes.
        style=Markup(style),
        script=Markup(script),
    )


def _environment() -> Environment:
    environment = Environment(
        loader=PackageLoader("harness.report"),
        autoescape=True,
        undefined=StrictUndefined,  # A mistyped name must fail, and not leave a fact off the page.
        finalize=_harmless,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.globals.update(
        anchor=_anchor,
        compliance_of=Compliance.of,
        chart_of=Chart,
        marks=matrix.MARKS,
        other_changes=drift.other_changes,
        phases_table=phases.table_of,
        regressions=drift.regressions,
        scan_changes=drift.scan_changes,
        timeline_of=Timeline,
    )
    environment.filters.update(
        cells=_cells,
        changes_in_text=in_text,
        cited=labels.cited,
        counted=counted,
        counts=figures.counts,
        day=figures.day,
        duration=figures.duration,
        excerpt=_excerpt,
        labels_of=labels.labels_of,
        profile_name=scans.profile_name,
        section_name=sections.section_name,
        short_name=short_name,
        tailoring_details=scans.tailoring_details,
        tailoring_label=scans.tailoring_label,
        tailoring_sentence=scans.tailoring_sentence,
        to_minute=figures.to_minute,
        waiver_label=waivers.label,
        waiver_sentence=waivers.sentence,
        words=_words,
    )
    return environment


def _headings_in(
    drifts: Sequence[Drift], of_targets: Iterable[list[RuleSection]], open_rules: list[SharedRule]
) -> dict[str, str]:
    """The sections that the filter offers, by name."""
    used = {"open"} if open_rules else set()
    for of_target in of_targets:
        used.update(section.name for section in of_target)
    headings = {section.name: section.heading for section in drift.regressions(drifts)}
    return headings | {name: heading for name, heading in sections.HEADINGS.items() if name in used}


def _severities_in(reports: Sequence[TargetReport]) -> list[str]:
    used: set[str] = set()
    for report in reports:
        used.update(rule.severity for rule in report.rules)
    return [level for level in reversed(severity.LEVELS) if level in used]


def _cells(marks: Sequence[str]) -> Markup:
    """The template would take seconds over a fleet's. Each mark is one of our own letters."""
    return Markup("".join(f'<td class="{mark}"></td>' for mark in marks))


def _modes_in(reports: Sequence[TargetReport]) -> list[Mode]:
    used = set()
    for report in reports:
        for spent in report.modes:
            used.add(spent.mode)
    return sorted(used)


def _security_policy(style: str, script: str) -> str:
    """A second guard behind the escaping: the browser runs only the style and script with these hashes."""
    # default-src does not cover the last two.
    return (
        f"default-src 'none'; style-src {_hash(style)}; script-src {_hash(script)}; "
        "base-uri 'none'; form-action 'none'"
    )


def _hash(source: str) -> str:
    digest = hashlib.sha256(source.encode()).digest()
    return f"'sha256-{base64.b64encode(digest).decode()}'"


def _asset(name: str) -> str:
    return (files("harness.report") / "templates" / name).read_text(encoding="utf-8")


def _harmless(value: object) -> object:
    """Escaping leaves in the control characters that reorder text, or that UTF-8 cannot encode."""
    if isinstance(value, str) and not isinstance(value, Markup):
        return inert(value)
    return value


def _excerpt(text: str) -> str:
    # Masked first, since a secret that has been cut in two may no longer look like one.
    return clip_middle(mask(text), _LONGEST_EXCERPT).strip("\n")


def _words(name: str) -> str:
    return name.replace("_", " ")


def _anchor(*names: str) -> str:
    """An element id that no name from a host can choose."""
    # `ascii` keeps the names apart, and spells out what UTF-8 cannot encode.
    digest = hashlib.sha256(ascii(names).encode()).hexdigest()
    return "r" + digest[:_ANCHOR_DIGITS]
