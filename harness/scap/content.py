"""The rules, values and fix scripts of an XCCDF Benchmark, in a data stream or inside results."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field

from lxml import etree
from msgspec import Struct

from harness.scap.xml import Element, local_name, namespace, text_of

XCCDF = ("http://checklists.nist.gov/xccdf/1.1", "http://checklists.nist.gov/xccdf/1.2")
SHELL_FIX = "urn:xccdf:fix:script:sh"

# A CCI is shared by many rules, so it names none of them.
_NAMING_IDENT = re.compile(r"(?!CCI-)\S+")
_STIG_ID = re.compile(r"SV-\d+(r\d+)?(_rule)?|V-\d+|(?!SRG-|CCI-)[A-Z][A-Z0-9]+-[A-Z0-9]{2}-\d{6}")
_STIG_REFERENCES = etree.XPath("*[contains(@href, 'stig')]/text()", smart_strings=False)


def xccdf_tags(*names: str) -> list[str]:
    return [f"{{{version}}}{name}" for version in XCCDF for name in names]


class Substitution(Struct, frozen=True):
    """A `<sub>` in a fix script."""

    idref: str
    use_title: bool


class Rule(Struct, frozen=True):
    id: str
    title: str
    description: str
    severity: str
    role: str
    aliases: tuple[str, ...]
    """Its CCE and STIG ids."""
    platforms: tuple[str, ...]
    """Its own `<platform>` references, of which one must hold."""
    groups: tuple[str, ...]
    """The ids of the groups around it, innermost first."""
    check_systems: tuple[str, ...]
    check_names: tuple[str, ...]
    """What its checks name, such as an OVAL definition."""
    fix: tuple[str | Substitution, ...]
    fix_needs_reboot: bool


class Value(Struct, frozen=True):
    title: str
    default: str | None


@dataclass
class Content:
    """What a file tells of its benchmark. A bare TestResult tells nothing."""

    rules: dict[str, Rule] = field(default_factory=dict)
    values: dict[str, Value] = field(default_factory=dict)
    platforms: dict[str, tuple[str, ...]] = field(default_factory=dict)
    """The `<platform>` references of each Group and Benchmark, by its id."""
    benchmarks: list[Element] = field(default_factory=list)
    """The Benchmark elements, emptied of rules, values and profiles."""

    TAGS = tuple(xccdf_tags("Rule", "Value", "plain-text", "Group", "Profile", "Benchmark"))

    def take(self, element: Element) -> None:
        """Keep what matters of a finished element named in `TAGS`, and free the rest."""
        name, id_ = local_name(element), element.get("id", "")
        if name == "Rule":
            self.rules[id_] = _rule(element)
        elif name == "Value":
            self.values[id_] = _value(element)
        elif name == "plain-text":
            self.values[id_] = Value(element.text or "", element.text or "")
        elif name in ("Group", "Benchmark"):
            self.platforms[id_] = _platforms(element)
        if name == "Benchmark":
            self.benchmarks.append(element)
        else:
            element.clear()

    def fix_script(self, rule_id: str, set_values: Mapping[str, str]) -> str | None:
        """The rule's own shell fix with its variables filled in. None without one, or if one has no value."""
        rule = self.rules.get(rule_id)
        if rule is None:
            return None
        parts = [part if isinstance(part, str) else self._substitute(part, set_values) for part in rule.fix]
        if None in parts:
            return None
        script = "".join(filter(None, parts))
        return script if script.strip() else None

    def _substitute(self, sub: Substitution, set_values: Mapping[str, str]) -> str | None:
        value = self.values.get(sub.idref)
        if sub.use_title:
            return value.title if value else None
        return set_values.get(sub.idref, value.default if value else None)


def aliases_of(element: Element) -> list[str]:
    """The CCE and STIG ids that a Rule or a rule-result carries."""
    ns = namespace(element)
    idents = (text_of(ident) for ident in element.iterchildren(f"{{{ns}}}ident"))
    versions = (element.get("version", ""), *map(text_of, element.iterchildren(f"{{{ns}}}version")))
    return [*filter(_NAMING_IDENT.fullmatch, idents), *filter(_STIG_ID.fullmatch, versions)]


def _rule(element: Element) -> Rule:
    ns = f"{{{namespace(element)}}}"
    groups = tuple(group.get("id", "") for group in element.iterancestors(f"{ns}Group"))
    stig_ids = [*map(str.strip, _STIG_REFERENCES(element)), *(id_.rpartition("_")[2] for id_ in groups[:1])]
    fix = next((fix for fix in element.iterchildren(f"{ns}fix") if fix.get("system") == SHELL_FIX), None)
    return Rule(
        id=element.get("id", ""),
        title=text_of(next(element.iterchildren(f"{ns}title"), None)),
        description=_description(next(element.iterchildren(f"{ns}description"), None)),
        severity=element.get("severity", "unknown"),
        role=element.get("role", "full"),
        aliases=(*aliases_of(element), *filter(_STIG_ID.fullmatch, stig_ids)),
        platforms=_platforms(element),
        groups=groups,
        check_systems=tuple(check.get("system", "") for check in element.iter(f"{ns}check")),
        check_names=tuple(ref.get("name", "") for ref in element.iter(f"{ns}check-content-ref")),
        fix=() if fix is None else _fix_parts(fix),
        fix_needs_reboot=fix is not None and fix.get("reboot") in ("true", "1"),
    )


def _description(element: Element | None) -> str:
    if element is None:
        return ""
    return etree.tostring(element, method="text", encoding="unicode", with_tail=False).strip()


def _platforms(element: Element) -> tuple[str, ...]:
    return tuple(item.get("idref", "") for item in element.iterchildren(f"{{{namespace(element)}}}platform"))


def _fix_parts(fix: Element) -> tuple[str | Substitution, ...]:
    """A fix is mixed content: the script goes on in the tail of each `<sub>`."""
    parts: list[str | Substitution] = [fix.text or ""]
    for child in fix:
        if local_name(child) == "sub":
            parts.append(Substitution(child.get("idref", ""), child.get("use") == "title"))
        parts.append(child.tail or "")
    return tuple(parts)


def _value(element: Element) -> Value:
    ns = f"{{{namespace(element)}}}"
    choices = list(element.iterchildren(f"{ns}value"))
    defaults = [choice for choice in choices if not choice.get("selector")] or choices
    return Value(text_of(element.find(f"{ns}title")), (defaults[0].text or "") if defaults else None)
