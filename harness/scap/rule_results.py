"""The rule-results of one TestResult."""

import re
from collections.abc import Mapping, Sequence
from itertools import pairwise

from msgspec import Struct

from harness.core.evidence import AfterBoot, Result
from harness.core.severity import LEVELS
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
    fault: str | None = None
    """Why its result could not be read. That is then `unknown`, and the other rules are still of use."""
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


def rule_results(scan: Element, content: Content) -> dict[str, RuleResult]:
    """By rule id."""
    rules: dict[str, RuleResult] = {}
    for element in scan.iterchildren(f"{tag_prefix(scan)}rule-result"):
        found = _rule_result(element, content)
        # A rule with `multi-check` has a rule-result for each of its OVAL definitions.
        if found.rule in rules:
            found = _combined(rules[found.rule], found)
        rules[found.rule] = found
    return rules


def _rule_result(element: Element, content: Content) -> RuleResult:
    ns = tag_prefix(element)
    id_ = element.get("idref", "")
    messages = tuple(_child_texts(element, "message"))
    fix_exit = _fix_exit(messages)
    overrides = list(element.iterchildren(f"{ns}override"))
    fault = None
    try:
        result = _standing_result(element, overrides)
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
        override=_override(overrides),
        fix_exit=fix_exit,
        fault=fault,
        severity=_known_severity(element.get("severity", severity)),
        references=tuple(dict.fromkeys(references)),
    )


def _known_severity(stated: str) -> str:
    severity = stated.strip().casefold()
    if severity in LEVELS:
        return severity
    return "unknown"


def _standing_result(element: Element, overrides: Sequence[Element]) -> Result:
    """XCCDF wants `result` to follow the last override, and not every tool sees to it.

    Where the two disagree, the override stands unless it would make a pass.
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
    """oscap records a fix's exit code only in a message."""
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


def _override(overrides: Sequence[Element]) -> str | None:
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
        fault=first.fault or second.fault,
        severity=first.severity,
        references=first.references,
    )
