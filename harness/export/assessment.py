"""What a checklist is made from: one target's rules, as its history or a scan has them."""

from collections.abc import Callable, Sequence
from pathlib import Path

from msgspec import Struct
from msgspec.structs import replace

from harness import explain
from harness.config import DEFAULT_TARGET
from harness.core.evidence import Notice, Result
from harness.core.scans import Tailoring
from harness.export.citations import CitingRule
from harness.queries import scans
from harness.queries.attempts import on_target
from harness.queries.rules import RuleReport
from harness.queries.state import state_of_target
from harness.queries.target_report import Progress, TargetReport
from harness.report.figures import to_minute
from harness.report.scans import tailoring_sentence
from harness.scap.catalogue import Catalogue, RuleDetails, read_catalogue
from harness.scap.checklist import StigRelease, benchmark_name
from harness.scap.results import Results
from harness.store.history import History

ContentOf = Callable[[str], Path | None]
"""Gives the content with which a target is scanned, if there is any."""


class Assessment(Struct, frozen=True):
    host: str
    comment: str
    content: StigRelease
    rules: Sequence[CitingRule]
    left_out: Sequence[CitingRule]
    """The rules of the profile that a tailoring kept from the scan."""


class _Provenance(Struct, frozen=True):
    """Where the results came from."""

    host: str
    benchmark: str | None
    version: str | None
    profile: str | None
    tailoring: Tailoring | None
    sentence: str


def of_report(
    history: History, report: TargetReport, content_of: ContentOf
) -> tuple[Assessment, list[Notice]]:
    """With its warnings. The scan that the history kept outranks the content of today's config."""
    catalogue = Catalogue()
    if scan := report.scan:
        catalogue = read_catalogue(history.scans.packed_file(scan))
    if not catalogue.title and (content := content_of(report.target)):
        catalogue = read_catalogue(content)

    warnings = []
    if any(rule.rule not in catalogue.rules for rule in report.rules):
        message = "some severities, CCIs and STIG ids are missing; give --results, or set scan.content"
        warnings.append(Notice("content_missing", message))
    if scan and report.progress is Progress.SCANNED and report.confirmed and not scan.completed_from:
        results = scans.read_file(history, scan)
        return replace(from_results(history, report, results, catalogue), host=_host_of(report)), warnings
    return _from_history(history, report, catalogue), warnings


def _from_history(history: History, report: TargetReport, catalogue: Catalogue) -> Assessment:
    summaries = scans.of_target(history, report.target)
    now = state_of_target(history, report.target, summaries, on_target(history, report.target))
    failing = {state.rule for state in now.rules if state.is_open and state.time > report.ended}
    rules = []
    for rule in report.rules:
        # The report of a named run leaves out what came later, but an assessor must not be kept from it.
        if rule.rule in failing and not (rule.after and rule.after.is_open):
            rule = replace(rule, doubts=(*rule.doubts, "it has failed since the run"))
        rules.append(rule)
    provenance = _Provenance(
        host=_host_of(report),
        benchmark=report.benchmark,
        version=report.benchmark_version,
        profile=report.profile,
        tailoring=report.tailoring,
        sentence=f"From {_basis(report)}, as of {to_minute(report.ended)} UTC.",
    )
    return _assessment(history, provenance, rules, catalogue)


def from_results(
    history: History, report: TargetReport, results: Results, catalogue: Catalogue
) -> Assessment:
    """`results` are those of the report's scan. Only they tell why a rule was not checked."""
    rules = []
    for rule in report.rules:
        scanned = results.rules.get(rule.rule)
        if scanned and scanned.result is rule.after and not (rule.explanation or rule.after_boot):
            explanation = explain.explain(results, scanned)
            rule = replace(rule, explanation=explanation and explanation.text)
        rules.append(rule)
    date = results.time or "unknown date"
    provenance = _Provenance(
        host=results.host or report.target,
        benchmark=results.benchmark,
        version=results.benchmark_version,
        profile=results.profile,
        tailoring=report.tailoring,
        sentence=f"From the scan of {date}, whose results have SHA-256 {results.digest}.",
    )
    return _assessment(history, provenance, rules, catalogue)


def _basis(report: TargetReport) -> str:
    if report.progress is Progress.SCANNED:
        return "a scan and the attempts made since"
    if not report.run:
        return "the recorded attempts"
    if report.confirmed:
        return f"the closing scan of run {report.run}"
    return f"the first scan and the attempts, with no closing scan, of run {report.run}"


def _host_of(report: TargetReport) -> str:
    """A target that nobody named would be "default" to an assessor."""
    if report.target != DEFAULT_TARGET:
        return report.target
    scan = report.scan
    if scan and scan.host:
        return scan.host
    scanned = [attempt for attempt in report.attempts if attempt.scan.host]
    if not scanned:
        return report.target
    latest = max(scanned, key=lambda attempt: attempt.time)
    return str(latest.scan.host)


def _assessment(
    history: History, provenance: _Provenance, rules: Sequence[RuleReport], catalogue: Catalogue
) -> Assessment:
    citing = []
    for rule in rules:
        details = catalogue.rules.get(rule.rule) or _details_from_history(history, rule.rule)
        citing.append(CitingRule(rule, details))

    comment = provenance.sentence
    if provenance.profile:
        comment += f" Profile {provenance.profile}."
    left_out = []
    if provenance.tailoring:
        comment += f" {tailoring_sentence(provenance.tailoring)}"
        for id_ in sorted(set(provenance.tailoring.deselected) - {rule.rule for rule in rules}):
            unscanned = RuleReport(rule=id_, title="", after=Result.NOT_SELECTED)
            left_out.append(CitingRule(unscanned, catalogue.rules.get(id_, RuleDetails())))
    benchmark = benchmark_name(provenance.benchmark or "unknown")
    content = StigRelease(
        benchmark=benchmark,
        title=catalogue.title or benchmark,
        version=provenance.version or "",
        release=catalogue.release,
    )
    return Assessment(provenance.host, comment, content, citing, left_out)


def _details_from_history(history: History, rule: str) -> RuleDetails:
    """Without the content, the names that the history has learnt are all there is."""
    # It keeps them in lower case, and DISA's ids are in upper.
    return RuleDetails(aliases=tuple(key.upper() for key in sorted(history.rules.lookup(rule).keys)))
