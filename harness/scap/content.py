"""The rules, values, fix scripts and platforms of an XCCDF Benchmark, in a data stream or in results."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property

from msgspec import Struct

from harness.scap.xml import (
    Element,
    block_text_of,
    first_child,
    is_true,
    local_name,
    tag_prefix,
    text_of,
    xccdf_tags,
)

SHELL_FIX = "urn:xccdf:fix:script:sh"
SCRIPT_CHECK = "http://open-scap.org/page/SCE"

# A CCI is shared by many rules, so it names none of them.
_NAMING_IDENT = re.compile(r"(?!CCI-)\S+")
_STIG_ID = re.compile(
    r"SV-\d+(r\d+)?(_rule)?"  # The rule, as in SV-230223r1_rule.
    r"|V-\d+"  # Its group, as in V-230223.
    r"|(?!SRG-|CCI-)[A-Z][A-Z0-9]+-[A-Z0-9]{2}-\d{6}"  # Its version, as in RHEL-08-010020.
)

_LANGUAGE = "{http://cpe.mitre.org/language/2.0}"
_DICTIONARY = "{http://cpe.mitre.org/dictionary/2.0}"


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
    references: tuple[str, ...]
    """What the benchmarks behind it call it: `CIS 5.1.20`, and its STIG ids. Rules may share one."""
    platforms: tuple[str, ...]
    """Its own `<platform>` references, of which one must hold."""
    groups: tuple[str, ...]
    """The ids of the groups around it, innermost first."""
    depends_on_others: bool
    """Whether it requires another rule, or conflicts with one."""
    check_systems: tuple[str, ...]
    check_names: tuple[str, ...]
    """What its checks name, such as an OVAL definition."""
    fix: tuple[str | Substitution, ...]
    fix_needs_reboot: bool


class Value(Struct, frozen=True):
    title: str
    default: str | None
    choices: tuple[str, ...] = ()


@dataclass
class Content:
    """What a file contains of its benchmark. A bare TestResult contains nothing of it."""

    rules: dict[str, Rule] = field(default_factory=dict)
    values: dict[str, Value] = field(default_factory=dict)
    platforms: dict[str, tuple[str, ...]] = field(default_factory=dict)
    """The `<platform>` references of each Group and Benchmark, by its id."""
    benchmarks: list[Element] = field(default_factory=list)
    """The Benchmark elements, emptied of rules and values."""
    profiles: list[Element] = field(default_factory=list)
    """The Profile elements, a tailoring's too. Few commands need them, so they are read on demand."""
    unselected: set[str] = field(default_factory=set)
    """The rules and groups that are left out unless a profile selects them."""

    TAGS = tuple(xccdf_tags("Rule", "Value", "plain-text", "Group", "Profile", "Benchmark"))

    def add_element(self, element: Element) -> None:
        """Keep what is needed of a finished element named in `TAGS`, and free the rest."""
        id_ = element.get("id", "")
        if element.get("selected") in ("false", "0"):
            self.unselected.add(id_)
        match local_name(element):
            case "Rule":
                self.rules[id_] = read_rule(element)
            case "Value":
                self.values[id_] = _read_value(element)
            case "plain-text":  # A `<sub>` may name one of these in place of a Value.
                text = element.text or ""
                self.values[id_] = Value(title=text, default=text)
            case "Group":
                self.platforms[id_] = _platforms(element)
            case "Profile":
                self.profiles.append(element)
                return
            case "Benchmark":
                self.platforms[id_] = _platforms(element)
                self.benchmarks.append(element)
                return  # It may hold the TestResult, so it is not cleared.
        element.clear()

    def names_by_rule(self) -> dict[str, tuple[str, ...]]:
        """Return each rule's aliases and references."""
        return {id_: tuple(dict.fromkeys(rule.aliases + rule.references)) for id_, rule in self.rules.items()}

    def fix_script(self, rule_id: str, set_values: Mapping[str, str]) -> str | None:
        """Return the rule's shell fix with its variables filled in, or None if it or a value is missing."""
        rule = self.rules.get(rule_id)
        if rule is None:
            return None
        script = ""
        for part in rule.fix:
            text = self._text_of_part(part, set_values)
            if text is None:
                return None
            script += text
        if not script.strip():
            return None
        return script

    def values_in_fix(self, rule_id: str, set_values: Mapping[str, str]) -> dict[str, str]:
        """Return the profile's values that the rule's own fix uses, by id."""
        rule = self.rules.get(rule_id)
        ids = [part.idref for part in (rule.fix if rule else ()) if isinstance(part, Substitution)]
        return {id_: set_values[id_] for id_ in ids if id_ in set_values}

    def _text_of_part(self, part: str | Substitution, set_values: Mapping[str, str]) -> str | None:
        if isinstance(part, str):
            return part
        if not part.use_title and part.idref in set_values:
            return set_values[part.idref]
        value = self.values.get(part.idref)
        if value is None:
            return None
        if part.use_title:
            return value.title
        return value.default


class Platform(Struct, frozen=True):
    """A named fact that an OVAL `definition` decides, or a combination of `parts`."""

    title: str
    definition: str | None = None
    parts: tuple["Platform", ...] = ()
    needs_all: bool = True
    negate: bool = False


def aliases_of(element: Element) -> list[str]:
    """Return the CCE and STIG ids of a Rule or a rule-result."""
    ns = tag_prefix(element)
    aliases = []
    for ident in element.iterchildren(f"{ns}ident"):
        name = text_of(ident)
        if _NAMING_IDENT.fullmatch(name):
            aliases.append(name)
    # DISA puts the STIG id in the version: an attribute of a rule-result, and a child of a Rule.
    versions = [element.get("version", "")]
    versions += [text_of(version) for version in element.iterchildren(f"{ns}version")]
    return aliases + stig_ids_among(versions)


def read_rule(element: Element) -> Rule:
    ns = tag_prefix(element)
    groups = tuple(group.get("id", "") for group in element.iterancestors(f"{ns}Group"))
    fix = _shell_fix(element)
    stig_ids, cis_numbers = _citations(element, groups)
    aliases = (*aliases_of(element), *stig_ids)
    return Rule(
        id=element.get("id", ""),
        title=text_of(first_child(element, f"{ns}title")),
        description=block_text_of(first_child(element, f"{ns}description")),
        severity=element.get("severity", "unknown"),
        role=element.get("role", "full"),
        aliases=aliases,
        references=(*cis_numbers, *stig_ids_among(aliases)),
        platforms=_platforms(element),
        groups=groups,
        depends_on_others=any(True for _ in element.iterchildren(f"{ns}requires", f"{ns}conflicts")),
        check_systems=tuple(check.get("system", "") for check in element.iter(f"{ns}check")),
        check_names=tuple(ref.get("name", "") for ref in element.iter(f"{ns}check-content-ref")),
        fix=_fix_parts(fix),
        fix_needs_reboot=fix is not None and is_true(fix, "reboot"),
    )


def stig_ids_among(names: Iterable[str]) -> list[str]:
    return [name for name in names if _STIG_ID.fullmatch(name)]


class Platforms:
    """The platform specification and the CPE dictionary of a document, indexed on first use."""

    def __init__(self, root: Element) -> None:
        self._root = root

    def resolve(self, reference: str) -> Platform:
        """Return the platform that a `<platform idref>` refers to. An unknown one has only its name."""
        element = self._index.get(reference)
        name = reference.removeprefix("#")
        if element is None:
            return Platform(name)
        if local_name(element) == "cpe-item":
            title = text_of(element.find(f"{_DICTIONARY}title"))
            definition = text_of(element.find(f"{_DICTIONARY}check"))
            return Platform(title or reference, definition or None)
        tests = element.iterchildren(f"{_LANGUAGE}logical-test")
        return Platform(name, parts=tuple(self._condition(test) for test in tests))

    def _condition(self, element: Element) -> Platform:
        if local_name(element) == "fact-ref":
            return self.resolve(element.get("name", "").removeprefix("#"))
        if local_name(element) == "check-fact-ref":
            return Platform(element.get("description", ""), element.get("id-ref"))
        return Platform(
            "",
            parts=tuple(self._condition(child) for child in element),
            needs_all=element.get("operator") != "OR",
            negate=is_true(element, "negate"),
        )

    @cached_property
    def _index(self) -> Mapping[str, Element]:
        index = {}
        for element in self._root.iter(f"{_LANGUAGE}platform", f"{_DICTIONARY}cpe-item"):
            # XCCDF refers to an item of the dictionary by its CPE name, and to a platform by `#id`.
            reference = element.get("name") or f"#{element.get('id')}"
            index[reference] = element
        return index


def _citations(rule: Element, groups: tuple[str, ...]) -> tuple[list[str], list[str]]:
    """Return the rule's STIG ids, and its numbers in CIS Benchmarks."""
    stig_names = []
    cis_numbers = []
    # The SCAP Security Guide cites both as references. It has fifty to a rule, and XPath is twice as slow.
    for child in rule:
        href = child.get("href", "")
        if "stig" in href and child.text:
            stig_names.append(child.text.strip())
        # Not the CIS Controls, which are the same for every system.
        if "cisecurity.org" in href and "benchmark" in href and child.text:
            cis_numbers.append(f"CIS {child.text.strip()}")
    if groups:  # DISA ends the id of a rule's group with a STIG id.
        stig_names.append(groups[0].rpartition("_")[2])
    return stig_ids_among(stig_names), cis_numbers


def _platforms(element: Element) -> tuple[str, ...]:
    platforms = element.iterchildren(f"{tag_prefix(element)}platform")
    return tuple(platform.get("idref", "") for platform in platforms)


def _shell_fix(rule: Element) -> Element | None:
    for fix in rule.iterchildren(f"{tag_prefix(rule)}fix"):
        if fix.get("system") == SHELL_FIX:
            return fix
    return None


def _fix_parts(fix: Element | None) -> tuple[str | Substitution, ...]:
    """Split a fix into text and substitutions. The script continues in the tail of each `<sub>`."""
    if fix is None:
        return ()
    parts: list[str | Substitution] = [fix.text or ""]
    for child in fix:
        if local_name(child) == "sub":
            parts.append(Substitution(child.get("idref", ""), use_title=child.get("use") == "title"))
        parts.append(child.tail or "")
    return tuple(parts)


def _read_value(element: Element) -> Value:
    ns = tag_prefix(element)
    title = text_of(element.find(f"{ns}title"))
    choices = list(element.iterchildren(f"{ns}value"))
    if not choices:
        return Value(title, default=None)
    # XCCDF's default is the choice with no selector, or else the first.
    defaults = [choice for choice in choices if not choice.get("selector")] or choices
    return Value(title, default=defaults[0].text or "", choices=tuple(each.text or "" for each in choices))
