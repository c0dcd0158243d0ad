"""What a checklist is made from: one target's rules, as its history or a scan has them."""

from collections.abc import Sequence

from msgspec import Struct
from msgspec.structs import replace

from harness import explain
from harness.config import DEFAULT_TARGET
from harness.core.attempt import Attempts
from harness.core.evidence import Result
from harness.export.citations import CitingRule
from harness.queries.attempts import made_after, of_rule, on_target
from harness.queries.rules import RuleReport, from_attempts, result_after
from harness.queries.target_report import TargetReport
from harness.queries.waivers import Waivers
from harness.report.figures import to_minute
from harness.scap.catalogue import Catalogue, RuleDetails
from harness.scap.checklist import StigRelease, benchmark_name
from harness.scap.results import Results
from harness.scap.rule_results import RuleResult
from harness.store.history import History


class Assessment(Struct, frozen=True):
    host: str
    comment: str
    content: StigRelease
    rules: Sequence[CitingRule]


class _Provenance(Struct, frozen=True):
    """Where the results came from."""

    host: str
    benchmark: str | None
    version: str | None
    profile: str | None
    sentence: str


def from_history(history: History, report: TargetReport, catalogue: Catalogue) -> Assessment:
    by_rule = on_target(history, report.target)
    rules = []
    for rule in report.rules:
        later = made_after(report.ended, of_rule(history, by_rule, rule.rule))
        rules.append(_doubted_if_contradicted(rule, later))
    provenance = _Provenance(
        host=_host_of(report),
        benchmark=report.benchmark,
        version=report.benchmark_version,
        profile=report.profile,
        sentence=f"From {_basis(report)}, as of {to_minute(report.ended)} UTC.",
    )
    return _assessment(history, provenance, rules, catalogue)


def from_results(
    history: History,
    now: str,
    target: str,
    results: Results,
    report: TargetReport | None,
    catalogue: Catalogue,
) -> Assessment:
    """The results decide each status. The history adds attempts, outcomes and waivers."""
    by_rule = on_target(history, target)
    waivers = Waivers(history, now)
    reported = {}
    if report:
        reported = {rule.rule: rule for rule in report.rules}

    rules = []
    for name, scanned in results.rules.items():
        if scanned.result is Result.NOT_SELECTED:
            continue
        rule = reported.get(name)
        # An outcome would mislead beside a result other than the one that the run left.
        if rule is None or rule.after is not scanned.result:
            rule = _without_outcome(name, of_rule(history, by_rule, name), scanned.result)
        rule = _with_scan(rule, results, scanned)
        rules.append(replace(rule, waiver=waivers.of(target, name, scanned.aliases)))

    date = results.time or "unknown date"
    provenance = _Provenance(
        host=results.host or target,
        benchmark=results.benchmark,
        version=results.benchmark_version,
        profile=results.profile,
        sentence=f"From the scan of {date}, whose results have SHA-256 {results.digest}.",
    )
    return _assessment(history, provenance, rules, catalogue)


def _doubted_if_contradicted(rule: RuleReport, later: Attempts) -> RuleReport:
    """A report leaves out the attempts made after its run, but an assessor must not be kept from them."""
    if not later:
        return rule
    result = result_after(later)
    if result is None or result is rule.after:
        return rule
    doubt = f"since the run, attempt {later[-1].number} has left it at {result}"
    return replace(rule, doubts=(*rule.doubts, doubt))


def _basis(report: TargetReport) -> str:
    if not report.run:
        return "the recorded attempts"
    if report.confirmed:
        return f"the closing scan of run {report.run}"
    return f"the first scan and the attempts, with no closing scan, of run {report.run}"


def _host_of(report: TargetReport) -> str:
    """A target that nobody named would be "default" to an assessor."""
    scanned = [attempt for attempt in report.attempts if attempt.scan.host]
    if report.target != DEFAULT_TARGET or not scanned:
        return report.target
    latest = max(scanned, key=lambda attempt: attempt.time)
    return str(latest.scan.host)


def _without_outcome(name: str, attempts: Attempts, result: Result) -> RuleReport:
    latest_run = attempts[-1].run if attempts else None
    return from_attempts(name, attempts, result, latest_run)


def _with_scan(rule: RuleReport, results: Results, scanned: RuleResult) -> RuleReport:
    """Only a scan has the evidence for a rule that was never attempted."""
    doubts = []
    if scanned.override:
        doubts.append(f"this is not the scanner's finding: {scanned.override}")
    if hollow := explain.hollow_pass(results, scanned):
        doubts.append(hollow)
    doubts += rule.doubts

    explanation = explain.explain(results, scanned)
    return replace(
        rule,
        title=scanned.title or rule.title,
        explanation=explanation.text if explanation else None,
        # The accepted attempt may have had the very same doubt.
        doubts=tuple(dict.fromkeys(doubts)),
    )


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
    benchmark = benchmark_name(provenance.benchmark or "unknown")
    content = StigRelease(
        benchmark=benchmark,
        title=catalogue.title or benchmark,
        version=provenance.version or "",
        release=catalogue.release,
    )
    return Assessment(provenance.host, comment, content, citing)


def _details_from_history(history: History, rule: str) -> RuleDetails:
    """Without the content, the names that the history has learnt are all there is."""
    # It keeps them in lower case, and DISA's ids are in upper.
    return RuleDetails(aliases=tuple(key.upper() for key in sorted(history.rules.lookup(rule).keys)))
