"""`export checklist`: a status and its grounds for each rule of one target."""

import re
from collections.abc import Iterator, Sequence

from msgspec import Struct
from msgspec.structs import replace

from harness import explain
from harness.config import DEFAULT_TARGET
from harness.core.attempt import Attempts
from harness.core.evidence import Result
from harness.core.names import key_of, short_name
from harness.core.text import counted
from harness.report import trails
from harness.report.morning import RuleReport, TargetReport, moment
from harness.report.waivers import Waivers
from harness.scap.catalogue import Catalogue, RuleDetails
from harness.scap.checklist import Checklist, ChecklistEntry, ChecklistStatus
from harness.scap.results import Results
from harness.store.history import History

# CKL has three severities, and its readers refuse any other.
_SEVERITIES = {"high": "high", "medium": "medium", "low": "low", "info": "low"}
_RULE_ID = re.compile(r"SV-\d+r\d+_rule|SV-\d+")
_VULN_NUMBER = re.compile(r"V-\d+")
_STIG_ID = re.compile(r"(?!CCE-)[A-Z][A-Z0-9]+-[A-Z0-9]{2}-\d{6}")


class _Source(Struct, frozen=True):
    """Where the results came from."""

    host: str
    benchmark: str | None
    version: str | None
    profile: str | None
    sentence: str


def from_history(history: History, report: TargetReport, catalogue: Catalogue) -> Checklist:
    found = trails.by_target(history, report.target).get(report.target, {})
    rules = [
        _with_later_doubt(rule, found.get(history.rules.lookup(rule.rule).id, []), report.ended)
        for rule in report.rules
    ]
    basis = (
        "the closing scan" if report.confirmed else "the first scan and the attempts, with no closing scan,"
    )
    origin = f"{basis} of run {report.run}" if report.run else "the recorded attempts"
    sentence = f"From {origin}, as of {moment(report.ended)} UTC."
    source = _Source(_host_of(report), report.benchmark, report.benchmark_version, report.profile, sentence)
    return _checklist(history, source, rules, catalogue)


def from_results(
    history: History,
    now: str,
    target: str,
    results: Results,
    report: TargetReport | None,
    catalogue: Catalogue,
) -> Checklist:
    """The results decide each status. The history adds attempts, outcomes and waivers."""
    found, waivers = trails.by_target(history, target).get(target, {}), Waivers(history, now)
    of_run = {rule.rule: rule for rule in report.rules} if report else {}
    rules = []
    for id_, scanned in results.rules.items():
        if scanned.result is Result.NOT_SELECTED:
            continue
        trail = found.get(history.rules.lookup(id_).id, [])
        rule = trails.report_of(id_, trail, scanned.result, trail[-1].run if trail else None)
        if (left := of_run.get(id_)) and left.after is scanned.result:
            rule = left
        else:
            rule = replace(rule, outcome=None, reason="")
        override = scanned.override and f"this is not the scanner's finding: {scanned.override}"
        doubts = filter(None, (override, explain.hollow_pass(results, scanned), *rule.doubts))
        explanation = explain.explain(results, scanned)
        rules.append(
            replace(
                rule,
                title=scanned.title or rule.title,
                explanation=explanation.text if explanation else None,
                doubts=tuple(dict.fromkeys(doubts)),
                waiver=waivers.of(target, id_, scanned.aliases),
            )
        )
    sentence = (
        f"From the scan of {results.time or 'unknown date'}, whose results have SHA-256 {results.digest}."
    )
    source = _Source(
        results.host or target, results.benchmark, results.benchmark_version, results.profile, sentence
    )
    return _checklist(history, source, rules, catalogue)


def _host_of(report: TargetReport) -> str:
    """A target that nobody named would be "default" to an assessor."""
    scanned = [attempt for attempt in report.attempts if attempt.scan.host]
    if report.target != DEFAULT_TARGET or not scanned:
        return report.target
    return str(max(scanned, key=lambda attempt: attempt.time).scan.host)


def _with_later_doubt(rule: RuleReport, trail: Attempts, ended: str) -> RuleReport:
    later = [attempt for attempt in trail if attempt.time > ended]
    result = trails.result_of(later) if later else None
    if result is None or result is rule.after:
        return rule
    return replace(
        rule, doubts=(*rule.doubts, f"since the run, attempt {later[-1].number} has left it at {result}")
    )


def _checklist(
    history: History, source: _Source, rules: Sequence[RuleReport], catalogue: Catalogue
) -> Checklist:
    sharing: dict[str, list[ChecklistEntry]] = {}
    for rule in rules:
        # Without the content, the names that the history has learnt are all there is.
        requirement = catalogue.rules.get(rule.rule) or RuleDetails(
            aliases=tuple(key.upper() for key in history.rules.lookup(rule.rule).keys)
        )
        item = _item(rule, requirement)
        sharing.setdefault(key_of(item.rule_id), []).append(item)
    benchmark = (source.benchmark or "unknown").rpartition("_benchmark_")[2]
    return Checklist(
        host=source.host,
        comment=source.sentence + (f" Profile {source.profile}." if source.profile else ""),
        benchmark=benchmark,
        version=source.version or "",
        title=catalogue.title or benchmark,
        release=catalogue.release,
        items=[_merged(items) for items in sharing.values()],
    )


def _item(rule: RuleReport, requirement: RuleDetails) -> ChecklistEntry:
    name = short_name(rule.rule)
    # A rule's own ids outrank those that it cites, which in DISA's content are of older releases.
    names = list(dict.fromkeys((name, requirement.group.rpartition("_")[2], *requirement.aliases)))
    rule_ids, numbers, stig_ids = (
        list(filter(form.fullmatch, names)) for form in (_RULE_ID, _VULN_NUMBER, _STIG_ID)
    )
    if _RULE_ID.fullmatch(name) and not requirement.group:
        numbers, rule_ids = [], [*rule_ids, *numbers]
    comments = [rule.waiver.sentence] if rule.waiver else []
    if requirement.severity not in _SEVERITIES:
        comments.append("No severity is known for this rule. A checklist must have one, so it says medium.")
    return ChecklistEntry(
        number=next(iter([*numbers, *rule_ids]), name),
        rule_id=next(iter(rule_ids), rule.rule),
        stig_id=next(iter(stig_ids), name),
        legacy_ids=(*numbers[1:], *rule_ids[1:]),
        title=rule.title or name,
        rule=replace(requirement, severity=_SEVERITIES.get(requirement.severity, "medium")),
        status=_status(rule),
        details="\n".join(_details(rule)),
        comments="\n".join(comments),
    )


def _status(rule: RuleReport) -> ChecklistStatus:
    """A waiver has no say in it."""
    if rule.after and rule.after.failing:
        return ChecklistStatus.OPEN
    if rule.after is None or rule.doubts:
        return ChecklistStatus.NOT_REVIEWED
    if rule.after is Result.NOT_APPLICABLE:
        return ChecklistStatus.NOT_APPLICABLE
    return ChecklistStatus.NOT_A_FINDING if rule.after.passing else ChecklistStatus.NOT_REVIEWED


def _details(rule: RuleReport) -> Iterator[str]:
    before = f" Before the run: {rule.before}." if rule.before and rule.before is not rule.after else ""
    yield f"Result of {short_name(rule.rule)}: {rule.after or 'not scanned as the host was left'}.{before}"
    yield from (f"To review: {doubt}" for doubt in rule.doubts)
    if rule.outcome and rule.reason:
        yield f"Outcome: {rule.outcome}: {rule.reason}"
    if rule.gap:
        approaches = counted(rule.gap.distinct_approaches, "distinct approach", "distinct approaches")
        yield f"Scanner gap: the scanner rejected {approaches} on a healthy host."
    if rule.explanation:
        yield rule.explanation
    for attempt in rule.attempts:
        approach = f" Approach: {attempt.approach.summary}" if attempt.approach else ""
        withdrawn = f" Withdrawn: {attempt.withdrawn.reason}" if attempt.withdrawn else ""
        heading = f"Attempt {attempt.number}, {moment(attempt.time)} UTC, {attempt.verdict}"
        yield f"{heading}: {attempt.reason}{withdrawn}{approach}"


def _merged(items: Sequence[ChecklistEntry]) -> ChecklistEntry:
    """Several rules may each check a part of one STIG requirement. It is met only if all of them are."""
    worst = min(items, key=lambda item: list(ChecklistStatus).index(item.status))
    ccis = dict.fromkeys(cci for item in items for cci in item.rule.ccis)
    severity = min((item.rule.severity for item in items), key=list(_SEVERITIES).index)
    return replace(
        worst,
        rule=replace(worst.rule, ccis=tuple(ccis), severity=severity),
        details="\n\n".join(item.details for item in items),
        comments="\n".join(dict.fromkeys(item.comments for item in items if item.comments)),
    )
