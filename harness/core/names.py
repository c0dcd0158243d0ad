"""A rule's names and how they are matched, and the order of XCCDF's severities."""

import re
from collections.abc import Iterable, Mapping
from fnmatch import fnmatchcase

from harness.errors import HarnessError, RuleNotFound

_FULL_ID = re.compile(r"xccdf_[^_]+_rule_(.+)", re.DOTALL)
_DISA_ID = re.compile(r"(SV-\d+)(?:r\d+)?(?:_rule)?", re.IGNORECASE)
_CIS_NUMBER = re.compile(r"(?:cis[\s:_-]*)?(\d+(?:\.[\d*?]+)+)|cis[\s:-]+([\d*?]+)", re.IGNORECASE)
_CHOICES_SHOWN = 6
_SUGGESTIONS = 3
_LONGEST_NAME = 200  # difflib takes quadratic time.


SEVERITIES = ("info", "low", "medium", "high")


def short_name(rule: str) -> str:
    """Return a rule id without its `xccdf_<namespace>_rule_` prefix."""
    full = _FULL_ID.fullmatch(rule)
    if full:
        return full[1]
    return rule


def short_value_id(value: str) -> str:
    """Return a Value's id without its `xccdf_<namespace>_value_` prefix."""
    return re.sub(r"^xccdf_[^_]+_value_", "", value)


def key_of(name: str) -> str:
    """Return the form in which names are compared: lower case, and without DISA's `r…` revision."""
    disa = _DISA_ID.fullmatch(short_name(name))
    if disa:
        return disa[1].casefold()
    return name.casefold()


def keys_of(rule: str, aliases: Iterable[str] = ()) -> set[str]:
    """Return every key that a user might type for this rule."""
    return {key_of(name) for name in (rule, short_name(rule), *aliases)}


def matches(pattern: str, rule: str, aliases: Iterable[str] = ()) -> bool:
    """Return whether a name, or a shell pattern such as `sshd_*`, fits one of a rule's names."""
    return any(fnmatchcase(key, key_of(pattern)) for key in keys_of(rule, aliases))


def is_pattern(name: str) -> bool:
    return any(sign in name for sign in "*?[")


def is_cis_number(name: str) -> bool:
    return _CIS_NUMBER.fullmatch(name) is not None


def with_cis_prefix(name: str) -> str:
    """Return a CIS number as a rule's references spell it, and any other name as it is."""
    if cis := _CIS_NUMBER.fullmatch(name):  # People write CIS 5.1.20, CIS-5.1.20 and 5.1.20.
        return f"CIS {cis[1] or cis[2]}"
    return name


def find_matching(name: str, rules: Mapping[str, Iterable[str]]) -> list[str]:
    """Return the ids among `rules` (ids and their aliases) that a name, reference or pattern stands for."""
    if name in rules:
        return [name]
    # A rule's own name outranks an id that another rule merely cites.
    if own := [rule for rule in rules if key_of(name) in keys_of(rule)]:
        return own
    name = with_cis_prefix(name)
    return [rule for rule, aliases in rules.items() if matches(name, rule, aliases)]


def select(name: str, rules: Mapping[str, Iterable[str]], where: str) -> list[str]:
    """Return the ids that `find_matching` does, and raise if there is none."""
    found = find_matching(name, rules)
    if not found:
        raise RuleNotFound(f"no rule {name} in {where}{suggestions(name, rules)}")
    return found


def resolve(name: str, rules: Mapping[str, Iterable[str]], where: str) -> str:
    """Find the one id among `rules` (ids and their aliases) that `name` stands for."""
    found = select(name, rules, where)
    if len(found) == 1:
        return found[0]

    choices = [short_name(rule) for rule in found]
    if len(set(choices)) < len(choices):  # Only their full ids tell them apart.
        choices = found
    shown = ", ".join(choices[:_CHOICES_SHOWN])
    raise HarnessError("rule_ambiguous", f"{name} names {len(found)} rules in {where}; pick one: {shown}")


def suggestions(name: str, rules: Mapping[str, Iterable[str]]) -> str:
    """Return the end of a "no such rule" message: the closest names, if any is close."""
    import difflib

    spellings = {}
    for rule, aliases in rules.items():
        for spelling in (short_name(rule), *aliases):
            spellings[spelling.casefold()] = spelling
    typed = short_name(name).casefold()[:_LONGEST_NAME]
    close = difflib.get_close_matches(typed, spellings, n=_SUGGESTIONS)
    if not close:
        close = [key for key in spellings if typed in key][:_SUGGESTIONS]
    if not close:
        return ""
    return f"; closest: {', '.join(spellings[key] for key in close)}"


def severity_rank(severity: str) -> int:
    """Return a number that is higher for a worse severity. An unknown one is medium, as in a checklist."""
    if severity not in SEVERITIES:
        return SEVERITIES.index("medium")
    return SEVERITIES.index(severity)
