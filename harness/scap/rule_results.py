"""The rule-results of one TestResult, and the findings that the harness adds to an exported copy."""

import re
from collections.abc import Mapping, Sequence
from itertools import pairwise

import msgspec
from lxml import etree
from msgspec import Struct
from msgspec.structs import replace

from harness.core.effective import Effective
from harness.core.evidence import AfterBoot, Result
from harness.core.masking import masked
from harness.core.names import SEVERITIES
from harness.core.scans import ScanRecord
from harness.core.text import to_json
from harness.errors import HarnessError
from harness.scap.content import Content, aliases_of, stig_ids_among
from harness.scap.xml import Element, child_attribute, is_true, tag_prefix, text_of

# XCCDF's AND table, strongest first. `fixed` is not in it; it outranks `pass` so that it is not lost.
_STRENGTH = (
    Result.FAIL,
    Result.UNKNOWN,
    Result.ERROR,
    Result.FIXED,
    Result.PASS,
    Result.NOT_APPLICABLE,
    Result.NOT_CHECKED,
    Result.NOT_SELECTED,
    Result.INFORMATIONAL,
)
_FIX_RAN = re.compile(r"Fix execution completed and returned: (-?\d{1,9})")
_CHECKED_AGAIN = "Failed to verify applied fix"

FINDINGS_FACT = "urn:remediation-harness:fact:findings"


class CheckRef(Struct, frozen=True):
    """The check behind one rule-result."""

    system: str
    href: str
    name: str | None
    """The OVAL definition."""
    negate: bool
    exports: Mapping[str, str]
    """The XCCDF Value that feeds each OVAL variable."""
    output: str
    """What a script check printed."""
    result: Result
    """The result of the rule-result that this check belongs to."""


class RuleResult(Struct, frozen=True):
    """All that one scan says of one rule. Repeated rule-results are combined by AND."""

    rule: str
    title: str
    result: Result
    aliases: tuple[str, ...]
    checks: tuple[CheckRef, ...]
    messages: tuple[str, ...]
    override: str | None
    """Who changed the result and why, if a person did."""
    fix_exit: int | None
    """The exit code of the fix that `oscap --remediate` ran. The OVAL evidence predates that fix."""
    parse_error: str | None = None
    """Why its result could not be read. The result is then `unknown`, and the other rules stay usable."""
    after_boot: AfterBoot | None = None
    severity: str = "unknown"
    """As the profile has refined it: `high`, `medium`, `low`, `info` or `unknown`."""
    references: tuple[str, ...] = ()
    """Its CIS numbers and STIG ids."""

    @property
    def fix_output(self) -> str:
        """What the fix printed under `oscap --remediate`: the message after that of its exit code."""
        for message, following in pairwise(self.messages):
            if _FIX_RAN.match(message) and not following.startswith(_CHECKED_AGAIN):
                return following
        return ""


class OnDisk(Struct, frozen=True):
    """A rule's result in a root folder, with running state set aside."""

    scanner_result: Result
    result: Result
    after_boot: AfterBoot | None


class Findings(Struct, frozen=True, kw_only=True):
    """What the harness knows beyond the scanner's results, kept as a fact in exported copies.

    A root folder's scan shows the running state of the machine that scanned, and no scan shows a pass that is
    not in force. With this fact, the file alone is judged as the stored scan is. Other tools ignore it.
    """

    target: str
    container: bool
    probed: bool
    effective: Mapping[str, Effective]
    """The values in force, for passes that are not in force and for rules whose program gave no answer."""
    on_disk: Mapping[str, OnDisk]

    def applied_to(self, rules: Mapping[str, RuleResult]) -> dict[str, RuleResult]:
        """Return the results as the harness had them. One that a person has changed since is kept."""
        applied = dict(rules)
        for id_, noted in self.on_disk.items():
            if id_ in rules and rules[id_].result is noted.scanner_result:
                applied[id_] = replace(rules[id_], result=noted.result, after_boot=noted.after_boot)
        return applied


def rule_results(scan: Element, content: Content) -> dict[str, RuleResult]:
    """Return the results of a TestResult, by rule id."""
    rules: dict[str, RuleResult] = {}
    for element in scan.iterchildren(f"{tag_prefix(scan)}rule-result"):
        found = _rule_result(element, content)
        # A rule with `multi-check` has a rule-result for each of its OVAL definitions.
        if found.rule in rules:
            found = _combined(rules[found.rule], found)
        rules[found.rule] = found
    return rules


def read_findings(test_result: Element, name: str) -> Findings | None:
    fact = _findings_fact(test_result)
    if fact is None:
        return None
    try:
        return msgspec.json.decode(fact.text or "", type=Findings)
    except msgspec.DecodeError as error:
        raise HarnessError(
            "results_unreadable", f"cannot read {name}: {FINDINGS_FACT} is damaged: {error}"
        ) from None


def add_findings(test_result: Element, scan: ScanRecord) -> None:
    """Add to a TestResult what the stored scan knows beyond it."""
    on_disk = {}
    for id_, stated in rule_results(test_result, Content()).items():
        rule = scan.rules.get(id_)
        if rule and (rule.after_boot or rule.result is not stated.result):
            on_disk[id_] = OnDisk(stated.result, rule.result, rule.after_boot)
    findings = Findings(
        target=scan.summary.target,
        container=scan.summary.container,
        probed=scan.summary.probed,
        effective={
            id_: rule.effective
            for id_, rule in scan.rules.items()
            if rule.effective and (rule.is_false_pass or rule.is_unanswered)
        },
        on_disk=on_disk,
    )
    ns = tag_prefix(test_result)
    facts = test_result.find(f"{ns}target-facts")
    assert facts is not None  # oscap always names itself there.
    fact = etree.SubElement(facts, f"{ns}fact", name=FINDINGS_FACT, type="string")
    fact.text = to_json(masked(findings))


def _rule_result(element: Element, content: Content) -> RuleResult:
    ns = tag_prefix(element)
    id_ = element.get("idref", "")
    messages = tuple(_child_texts(element, "message"))
    fix_exit = _fix_exit(messages)
    overrides = list(element.iterchildren(f"{ns}override"))
    fault = None
    try:
        result = _effective_result(element, overrides)
    except ValueError as error:
        result = Result.UNKNOWN
        fault = f"the result of {id_} is {error}, and not one of XCCDF's nine values"
    if result is Result.ERROR and fix_exit is not None:
        result = Result.FAIL  # `error` is oscap's word for a fix that ran and did not help.

    title = ""
    severity = "unknown"
    aliases = aliases_of(element)
    references = stig_ids_among(aliases)
    if rule := content.rules.get(id_):
        title = rule.title
        severity = rule.severity
        aliases += rule.aliases
        references = [*rule.references, *references]
    return RuleResult(
        rule=id_,
        title=title,
        result=result,
        aliases=tuple(dict.fromkeys(aliases)),
        checks=tuple(_check(check, result) for check in element.iter(f"{ns}check")),
        messages=messages,
        override=_describe_overrides(overrides),
        fix_exit=fix_exit,
        parse_error=fault,
        severity=_known_severity(element.get("severity", severity)),
        references=tuple(dict.fromkeys(references)),
    )


def _known_severity(stated: str) -> str:
    severity = stated.strip().casefold()
    if severity in SEVERITIES:
        return severity
    return "unknown"


def _effective_result(element: Element, overrides: Sequence[Element]) -> Result:
    """Return the result after overrides.

    XCCDF wants `result` to follow the last override, and not every tool sees to it. Where the two disagree,
    the override wins unless it would make a pass.
    """
    stated = _one_result(element, "result")
    if not overrides:
        return stated
    overridden = _one_result(overrides[-1], "new-result")
    if overridden.passing:
        return stated
    return overridden


def _one_result(parent: Element, name: str) -> Result:
    values = [text.strip() for text in _child_texts(parent, name)]
    if len(values) != 1 or values[0] not in _STRENGTH:
        raise ValueError(repr(", ".join(values)[:40]))
    return Result(values[0])


def _fix_exit(messages: Sequence[str]) -> int | None:
    """Return the fix's exit code, which oscap records only in a message."""
    for message in messages:
        if ran := _FIX_RAN.match(message):
            return int(ran[1])
    return None


def _check(check: Element, result: Result) -> CheckRef:
    ns = tag_prefix(check)
    exports = {}
    for export in check.iterchildren(f"{ns}check-export"):
        exports[export.get("export-name", "")] = export.get("value-id", "")
    return CheckRef(
        system=check.get("system", ""),
        href=child_attribute(check, f"{ns}check-content-ref", "href") or "",
        name=child_attribute(check, f"{ns}check-content-ref", "name"),
        negate=is_true(check, "negate"),
        exports=exports,
        output="\n".join(_child_texts(check, "check-import")),
        result=result,
    )


def _child_texts(parent: Element, name: str) -> list[str]:
    return [child.text or "" for child in parent.iterchildren(tag_prefix(parent) + name)]


def _describe_overrides(overrides: Sequence[Element]) -> str | None:
    """Describe the overrides, unless they leave the scanner's own answer standing."""
    if not overrides:
        return None
    first, last = overrides[0], overrides[-1]
    old = text_of(first.find("{*}old-result"))
    new = text_of(last.find("{*}new-result"))
    if old == new:
        return None
    change = f"{last.get('authority') or 'someone'} changed {old} to {new}"
    if remark := text_of(last.find("{*}remark")):
        return f"{change}: {remark}"
    return change


def _combined(first: RuleResult, second: RuleResult) -> RuleResult:
    strongest = min(first, second, key=lambda item: _STRENGTH.index(item.result))
    return RuleResult(
        rule=first.rule,
        title=first.title,
        result=strongest.result,
        aliases=tuple(dict.fromkeys(first.aliases + second.aliases)),
        checks=first.checks + second.checks,
        messages=first.messages + second.messages,
        override=first.override or second.override,
        fix_exit=strongest.fix_exit,
        parse_error=first.parse_error or second.parse_error,
        severity=first.severity,
        references=first.references,
    )


def _findings_fact(test_result: Element) -> Element | None:
    ns = tag_prefix(test_result)
    return test_result.find(f"{ns}target-facts/{ns}fact[@name='{FINDINGS_FACT}']")
