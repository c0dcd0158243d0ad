"""Gather what a checklist is made from: one target's rules, from its history or from a results file."""

from collections.abc import Sequence
from pathlib import Path

from msgspec import Struct
from msgspec.structs import replace

from harness import explain
from harness.config import DEFAULT_TARGET, Config
from harness.core.evidence import Notice, Result
from harness.core.names import key_of, short_name
from harness.core.scans import Tailoring
from harness.core.text import join_items
from harness.errors import HarnessError
from harness.export.checklist import Assessment, CitingRule
from harness.readers.source import Source, make_rereadable
from harness.reports import build, lookup, scans
from harness.reports.rules import RuleReport
from harness.reports.scans import tailoring_sentence
from harness.reports.target import Progress, TargetReport
from harness.reports.text import to_minute
from harness.reports.waivers import Waivers
from harness.scans.importing import scan_to_judge, target_in
from harness.scap.checklist import Catalogue, RuleDetails, StigRelease, benchmark_name, read_catalogue
from harness.scap.results import Results, read_results
from harness.scap.xml import SIZE_LIMIT
from harness.store.history import History

_MOST_TARGETS_LISTED = 20


class FileReport(Struct, frozen=True):
    """The report of a results file that is not stored."""

    report: TargetReport
    results: Results
    source: Source
    warnings: list[Notice]


class _Provenance(Struct, frozen=True):
    """Where the results came from."""

    host: str
    benchmark: str | None
    version: str | None
    profile: str | None
    tailoring: Tailoring | None
    sentence: str


def of_history(
    history: History, config: Config, now: str, target: str | None, run: str | None
) -> tuple[Assessment, list[Notice]]:
    """Return the assessment of a run, or of a target as it stands now, and any warnings."""
    reports = build.require(history, config, now, target, run)
    _require_one_target([report.target for report in reports])
    return of_report(history, config, reports[0], is_named_run=bool(run))


def of_file(
    history: History, config: Config, now: str, target: str | None, file: str, host: str | None
) -> tuple[Assessment, list[Notice]]:
    """Return the assessment of a results file, with its target's waivers and attempts, and any warnings."""
    judged = report_of_file(history, config, now, target, file, host)
    assessed = _from_results(history, judged.report, judged.results, read_catalogue(judged.source))
    if target and target != DEFAULT_TARGET:  # A scan may know its host only as localhost.
        assessed = replace(assessed, host=target)
    return assessed, judged.warnings


def report_of_file(
    history: History, config: Config, now: str, target: str | None, file: str, host: str | None
) -> FileReport:
    # The results and the catalogue each take a pass.
    source = make_rereadable(file, limit=SIZE_LIMIT, code="results_unreadable")
    results = read_results(source, host)
    known = lookup.known_targets(history)
    warnings = []
    if target and known and target not in [*known, *(each.name for each in config.targets)]:
        warnings.append(Notice("target_unknown", lookup.unknown_target_message(target, known)))
    scan = scan_to_judge(history, results, target or _target_of(history, results, known), config)
    report = build.of_file(history, scan, Waivers(history, config, now, results)).report
    return FileReport(report, results, source, warnings + _host_warnings(report, results.host))


def of_report(
    history: History, config: Config, report: TargetReport, *, is_named_run: bool
) -> tuple[Assessment, list[Notice]]:
    """Return a report's assessment, and any warnings."""
    _, catalogue = find_catalogue(history, config, report)
    scan = report.scan
    warnings = []
    if any(not (rule.only_attested or rule.rule in catalogue.rules) for rule in report.rules):
        message = "some severities, CCIs and STIG ids are missing; give --results, or set scan.content"
        warnings.append(Notice("content_missing", message))
    if scan and report.progress is Progress.SCANNED and report.confirmed and not scan.completed_from:
        results = scans.read_file(history, scan)
        return replace(_from_results(history, report, results, catalogue), host=_host_of(report)), warnings
    if is_named_run:
        report = build.with_later_failures(history, report)
    return of_catalogue(history, report, catalogue), warnings


def find_catalogue(
    history: History, config: Config, report: TargetReport, file: Source | None = None
) -> tuple[Source | None, Catalogue]:
    """Return a report's catalogue, and its source. The scan outranks the content in the config."""
    source = file
    if source is None and report.scan:
        source = history.scans.packed_file(report.scan)
    catalogue = read_catalogue(source) if source else Catalogue()
    if not catalogue.title and (content := _content_of(config, report.target)):
        return content, read_catalogue(content)
    return source, catalogue


def _require_one_target(targets: list[str]) -> None:
    if len(targets) > 1:
        choice = join_items(targets, _MOST_TARGETS_LISTED)
        raise HarnessError(
            "target_ambiguous", f"a checklist covers one target; pick one with --target: {choice}"
        )


def _target_of(history: History, results: Results, known: list[str]) -> str:
    """Return the target that has scans of this host, or else the only one, unless it has another host's."""
    target = target_in(history, results)
    if target in known or not known:
        return target
    _require_one_target(known)
    if any(scan.run is None for scan in history.scans.summaries(known[0])):
        return target  # The only target's waivers must not enter another host's checklist.
    return known[0]


def _from_results(
    history: History, report: TargetReport, results: Results, catalogue: Catalogue
) -> Assessment:
    """Assess a report with the results of its scan, since only they tell why a rule was not checked."""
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


def _assessment(
    history: History, provenance: _Provenance, rules: Sequence[RuleReport], catalogue: Catalogue
) -> Assessment:
    citing = []
    by_name = {key_of(short_name(id_)): id_ for id_ in catalogue.rules}
    for rule in rules:
        if rule.only_attested:  # It may be a rule of the content that was not scanned.
            rule = replace(rule, rule=by_name.get(key_of(rule.rule), rule.rule))
        details = catalogue.rules.get(rule.rule) or _details_from_history(history, rule.rule)
        citing.append(CitingRule(rule, details))

    comment = provenance.sentence
    if provenance.profile:
        comment += f" Profile {provenance.profile}."
    left_out = []
    if provenance.tailoring:
        comment += f" {tailoring_sentence(provenance.tailoring)}"
        for id_ in sorted(set(provenance.tailoring.deselected) - {rule.report.rule for rule in citing}):
            unscanned = RuleReport(rule=id_, title="", after=Result.NOT_SELECTED)
            left_out.append(CitingRule(unscanned, catalogue.rules.get(id_, RuleDetails())))
    benchmark = benchmark_name(provenance.benchmark or "unknown")
    content = StigRelease(
        benchmark=benchmark,
        title=catalogue.title or benchmark,
        version=provenance.version or "",
        release=catalogue.release,
    )
    profile = (provenance.tailoring and provenance.tailoring.extends) or provenance.profile or ""
    is_cis = "cis" in scans.profile_name(profile).casefold().split("_")
    return Assessment(provenance.host, comment, content, citing, left_out, is_cis)


def _details_from_history(history: History, rule: str) -> RuleDetails:
    """Return the names that the history has learnt for a rule, which is all there is without the content."""
    # It keeps them in lower case, and DISA's ids are in upper.
    return RuleDetails(aliases=tuple(key.upper() for key in sorted(history.rules.lookup(rule).keys)))


def _host_warnings(report: TargetReport, host: str | None) -> list[Notice]:
    scanned = {attempt.scan.host for rule in report.rules for attempt in rule.attempts} - {None}
    if not scanned or host in scanned:
        return []
    message = f"the results are from {host}, but the attempts on {report.target} are from another host"
    return [Notice("other_host", f"{message}; check --target")]


def _content_of(config: Config, name: str) -> Path | None:
    """Return the content with which a target is scanned, if that file exists."""
    scan = config.scan
    for target in config.targets:
        if target.name in (None, name):  # A target with no name answers to any.
            scan = target.scan or config.scan
            break
    if scan.content and scan.content.exists():
        return scan.content
    return None


def _host_of(report: TargetReport) -> str:
    """Return the name of the host. A target that nobody named would be "default" to an assessor."""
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


def of_catalogue(history: History, report: TargetReport, catalogue: Catalogue) -> Assessment:
    provenance = _Provenance(
        host=_host_of(report),
        benchmark=report.benchmark,
        version=report.benchmark_version,
        profile=report.profile,
        tailoring=report.tailoring,
        sentence=f"From {_describe_source(report)}, as of {to_minute(report.ended)} UTC.",
    )
    return _assessment(history, provenance, report.rules, catalogue)


def _describe_source(report: TargetReport) -> str:
    if report.progress is Progress.SCANNED:
        return "a scan and the attempts made since"
    if not report.run:
        return "the recorded attempts"
    if report.confirmed:
        return f"the closing scan of run {report.run}"
    return f"the first scan and the attempts, with no closing scan, of run {report.run}"
