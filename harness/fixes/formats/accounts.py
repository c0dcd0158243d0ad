"""passwd, shadow and group. Only their own tools change them, and here only the ageing of passwords."""

import re

from harness.fixes.edits import Edit, NeedsPerson, command
from harness.fixes.formats.base import Format
from harness.oval.compare import is_number
from harness.oval.items import FoundLine
from harness.oval.line_matcher import LineMatcher
from harness.oval.patterns.samples import Sample

AGEING = {
    "chg_allow": "--mindays",
    "chg_req": "--maxdays",
    "exp_warn": "--warndays",
    "exp_inact": "--inactive",
}
DEADLINES = ("chg_req", "exp_inact")
_FIRST_AGEING_FIELD = 3


class AccountFile(Format):
    files = ("/etc/passwd", "/etc/shadow", "/etc/group", "/etc/gshadow")

    def whole(self, sample: Sample, matcher: LineMatcher) -> Sample | None:
        return None

    def advice(self, matcher: LineMatcher, line: str) -> str | None:
        if matcher.failing.starved:
            return "The check only looks that account or group up. Do not make one for the scanner's sake."
        return "Change accounts and groups with usermod, chage or groupmod, and not by hand."


def of_account_line(matcher: LineMatcher, found: FoundLine | None) -> list[Edit]:
    if found is None:
        return [_new_group(matcher)]
    name = found.text.partition(":")[0]
    span = matcher.value_span(found.text)
    field = found.text[: span[0]].count(":") - _FIRST_AGEING_FIELD if span else -1
    values = [*matcher.failing.expected.candidates("subexpression"), *matcher.failing.hints]
    days = next(filter(is_number, values), None)
    if found.path == "/etc/shadow" and field in range(len(AGEING)) and days:
        return [ageing(name, list(AGEING)[field], days)]
    raise NeedsPerson(f"Decide what should become of {name}, whose entry in {found.path} the rule rejects.")


def ageing(account: str, attribute: str, days: str) -> Edit:
    chage = command("chage", AGEING[attribute], days, "--", account)
    return Edit(f"Set the ageing of the password of {account}.", (chage,))


def _new_group(matcher: LineMatcher) -> Edit:
    """One with no members gives nobody a right."""
    named = re.match(r"\^([a-z_][\w-]*):", matcher.pattern)
    if matcher.path != "/etc/group" or named is None or matcher.failing.starved:
        wanted = named[1] if named else "an entry"
        raise NeedsPerson(
            f"The check looks for {wanted} in {matcher.path}. Decide whether this host needs that."
        )
    return Edit(f"Make the group {named[1]}.", (command("groupadd", "--force", named[1]),))
