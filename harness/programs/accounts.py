"""The account files: passwd, shadow, group and gshadow.

Only their own tools may change them, and derived fixes change only the ageing of passwords, and make homes.
"""

import re
import shlex
from collections.abc import Iterator, Mapping, Sequence

from harness.core.effective import Effective
from harness.core.explanation import Subject
from harness.core.survey import GROUP_MEMBERS, Ability, Setting, Stake
from harness.oval.compare import is_number
from harness.oval.line_matcher import LineMatcher
from harness.oval.paths import FoundLine
from harness.oval.readings import ProgramAnswer, Reading, SettingQuery
from harness.oval.requirements import AttributeValue, Present, ResourceRequirement
from harness.oval.samples import Sample
from harness.programs import strictness
from harness.programs.base import Program, without_comments
from harness.programs.edits import (
    Edit,
    NeedsPerson,
    command,
)
from harness.programs.reader import HostReader
from harness.programs.users import (
    ACCOUNT_FILES,
    PROBE_USER,
    Account,
    accounts_to_try,
    real_accounts,
    run_trials,
)

_CHAGE_FLAGS = {
    "chg_allow": "--mindays",
    "chg_req": "--maxdays",
    "exp_warn": "--warndays",
    "exp_inact": "--inactive",
}
"""By OVAL's names for the fields, in their order in a line of shadow."""
_DEADLINES = ("chg_req", "exp_inact")
_FIRST_AGEING_FIELD = 3
_MOST_DAYS = 400
_AGEING = {"minimum age": "0", "maximum age": "99999", "warning period": "0", "inactive period": "99999"}
"""The same fields in words, each with a number that means what an empty field does."""
_RIGHTS = {
    "the uid 0": r"sed -En 's/^([^:]*):[^:]*:0+:.*/\1/p' /etc/passwd",
    "an empty password": r"sed -En 's/^([^:]*)::.*/\1/p' /etc/shadow",
}
"""Each with a script that prints the accounts that have it."""
_NO_HOMES = ("/nonexist", "/dev/", "/proc/", "/sys/", "/run/", "/var/run/", "/tmp/", "/bin/", "/sbin/")
_MAKE_HOME = r"""# make_home USER FOLDER: with the files that a new account gets, and closed to others.
make_home() {
    [ ! -e "$2" ] || return 0
    [ "$(getent passwd -- "$1" | cut -d : -f 6)" = "$2" ] || stop "$2 is not the home folder of $1"
    mkhomedir_helper "$1" 0077
    chmod 700 "$2"
    ! command -v restorecon >/dev/null || restorecon -R "$2"
}"""
_DATE_TODAY = r"""# date_today USER: if the last change of their password is dated later.
date_today() {
    local day today; today=$(($(date +%s) / 86400)) day=$(getent shadow -- "$1" | cut -d : -f 3)
    [ "${day:-0}" -le "$today" ] || chage --lastday "$today" -- "$1"
}"""
_TRY_AS_EACH = rf"""
need setpriv; add_probe_user
look_up='id -un && getent group root && for file in /etc/hosts /etc/resolv.conf; do
    [ ! -e $file ] || cat $file || exit; done'
for user in {PROBE_USER} "$@"; do
    try "names $user" as_user "$user" sh -c "$look_up"
done
try tmp as_user {PROBE_USER} mktemp -p /tmp
for user; do try "home $user" as_user "$user" sh -c 'cd && mktemp -p .'; done
"""


class Accounts(Program):
    name = "accounts"
    files = ("/etc/passwd", "/etc/shadow", "/etc/group", "/etc/gshadow")
    depends_on = (*ACCOUNT_FILES, "/etc/hosts", "/etc/resolv.conf")
    orders = {  # noqa: RUF012
        "password's minimum age": strictness.at_least(),
        "password's maximum age": strictness.at_most(),
        "password's warning period": strictness.at_least(),
        "password's inactive period": strictness.at_most(),
        **dict.fromkeys(_RIGHTS, strictness.NO_IS_STRICTER),
    }
    # Only entries that cannot be read: a missing home or shell harms nobody else. Both programs go on to
    # quote the line, which may have a hash.
    load_script = """
need pwck
{ pwck --read-only --quiet; grpck --read-only; } 2>&1 | grep -E '^(invalid|duplicate|no matching) ' || true
"""

    def effective(self, query: SettingQuery, host: HostReader) -> ProgramAnswer | None:
        """Report an empty field of ageing, which means "never". A pattern for a number passes over it."""
        if query.path != "/etc/shadow":
            return None
        for account in real_accounts(host):
            fields = _ageing_of(account)
            for place, name in enumerate(_AGEING):
                is_empty = account.has_password and not account.ageing[place + 1]
                if is_empty and (days := _accepted_days(query, account, fields, name)):
                    reading = Reading(
                        f"never for {account.name}", query.path, lines=[_shadow_line(account, fields)]
                    )
                    return ProgramAnswer(self.name, name, days, [reading])
        return None

    def enforce(self, effective: Effective) -> list[Edit] | None:
        if effective.setting not in _AGEING or not effective.wanted:
            return None
        days = effective.wanted.split()[-1]
        place = list(_AGEING).index(effective.setting)
        # Each account with a password whose field is empty.
        pattern = rf"^([^:]*):[^!*:][^:]+(:[^:]*){{{place + 1}}}::.*"
        names = "LC_ALL=C " + shlex.join(["sed", "-En", rf"s/{pattern}/\1/p", "/etc/shadow"])
        chage = command("chage", list(_CHAGE_FLAGS.values())[place], days, "--")
        return [
            Edit(f"Set the {effective.setting} where it is empty.", (f"{names} | xargs -r -n 1 {chage}",))
        ]

    def abilities(self, host: HostReader) -> list[Ability]:
        abilities = []
        for account in real_accounts(host):
            name, shell = account.name, account.shell
            has_shell = not shell.endswith(("/nologin", "/false"))
            if account.has_password and not account.is_root:  # Root's counts only as a way to become root.
                loss = f"take away the password of {name}"
                abilities.append(Ability(f"{name} has a password", loss, is_reported=False))
            abilities += [
                Ability(
                    f"{name} is not expired",
                    f"expire the password of {account.with_use}",
                    not account.is_expired,
                ),
                Ability(f"{name} has a shell", f"take the shell from {account.with_use}", has_shell),
            ]
            for group in account.groups:
                loss = f"take {name} out of the group {group}"
                abilities.append(
                    Ability(f"{name} is in {group}", loss, stake=Stake.AVAILABLE, subjects=(GROUP_MEMBERS,))
                )
        abilities += _name_sources(host)
        names = [account.name for account in accounts_to_try(host) if not account.is_root]
        trials = run_trials(host, _TRY_AS_EACH, *names)
        abilities.append(trials["tmp"].as_ability("a user", "write to /tmp", Stake.SIDE_EFFECT))
        abilities.append(
            trials[f"names {PROBE_USER}"].as_ability("a user", "look up names", Stake.SIDE_EFFECT)
        )
        for name in names:
            abilities.append(trials[f"names {name}"].as_ability(name, "look up names", Stake.SIDE_EFFECT))
            abilities.append(trials[f"home {name}"].as_ability(name, "write to their home folder"))
        return abilities

    def settings(self, host: HostReader) -> list[Setting]:
        settings = [Setting(right, "no") for right in _RIGHTS]
        for right, script in _RIGHTS.items():
            settings += [Setting(right, "yes", f"for {name}") for name in host.lines(script)]
        for account in real_accounts(host):
            for name, days in _ageing_of(account).items() if account.has_password else ():
                settings.append(Setting(f"password's {name}", days, f"for {account.name}"))
        return settings

    def complete_line(self, sample: Sample, matcher: LineMatcher) -> Sample | None:
        return None

    def advice(self, matcher: LineMatcher, line: str) -> str | None:
        if matcher.failing.lacks_input:
            return "The check only looks that account or group up. Do not make one for the scanner's sake."
        return "Change accounts and groups with usermod, chage or groupmod, and not by hand."

    def resource_edits(self, requirement: ResourceRequirement, name: str) -> list[Edit] | None:
        if requirement.resource.subject is not Subject.ACCOUNT:
            return None
        match requirement:
            case (
                Present(attribute=field, value=str(value)) | AttributeValue(attribute=field, value=str(value))
            ):
                if value and field in _CHAGE_FLAGS:
                    return [_set_ageing(name, field, _mildest_days(requirement, field, value))]
        raise NeedsPerson(f"Decide what to do with the account {name}.")

    def line_edits(self, matcher: LineMatcher, found: FoundLine | None) -> list[Edit]:
        """Return the fix for an entry that a check rejects, or for one that it does not find."""
        if found is None:
            return [_new_group(matcher)]
        name = found.text.partition(":")[0]
        span = matcher.value_span(found.text)
        field = found.text[: span[0]].count(":") - _FIRST_AGEING_FIELD if span else -1
        values = [*matcher.failing.expected.candidates("subexpression"), *matcher.failing.suggested_values]
        days = next(filter(is_number, values), None)
        if found.path == "/etc/shadow" and field in range(len(_CHAGE_FLAGS)) and days:
            return [_set_ageing(name, list(_CHAGE_FLAGS)[field], days)]
        raise NeedsPerson(f"Decide what to do with {name}, whose entry in {found.path} the rule rejects.")


def make_home(path: str, entries: Sequence[FoundLine]) -> Edit:
    """Return the edit that makes the absent folder which these lines of passwd name."""
    name, *fields = entries[0].text.split(":")
    if entries[0].path != "/etc/passwd" or fields[4:5] != [path]:
        raise NeedsPerson(f"Decide what {path} should hold. It is absent, and {entries[0].path} names it.")
    if len(entries) > 1 or not path.startswith("/") or path.startswith(_NO_HOMES):
        raise NeedsPerson(f"Decide where the home folder of {name} should be, since {path} cannot be that.")
    return Edit(
        f"Make the home folder of {name}.", (command("make_home", name, path),), functions=(_MAKE_HOME,)
    )


def date_password_today(name: str) -> Edit:
    purpose = f"Date the last change of the password of {name} today."
    return Edit(purpose, (command("date_today", name),), functions=(_DATE_TODAY,))


def _name_sources(host: HostReader) -> Iterator[Ability]:
    """The copy has no network to ask DNS or a directory over, so these are read from nsswitch.conf."""
    for line in without_comments("".join(host.files("/etc/nsswitch.conf").values())):
        database, _, sources = line.partition(":")
        for source in re.findall(r"\b(?:dns|resolve|sss|ldap|winbind)\b", sources):
            name, loss = f"{database} are looked up in {source}", f"stop looking {database} up in {source}"
            yield Ability(name, loss, is_reported=False)


def _ageing_of(account: Account) -> dict[str, str]:
    fields = zip(_AGEING.items(), account.ageing[1:], strict=False)
    return {name: days if days.isdecimal() else never for (name, never), days in fields}


def _shadow_line(account: Account, fields: Mapping[str, str]) -> str:
    return ":".join(
        [account.name, "$6$salt$hash", account.ageing[0], *fields.values(), account.ageing[-1], ""]
    )


def _accepted_days(query: SettingQuery, account: Account, fields: Mapping[str, str], name: str) -> str | None:
    """Return a number for this field with which the check would pass, if it rejects "never" there."""
    if query.accepts(_shadow_line(account, fields)):
        return None
    for days in map(str, range(_MOST_DAYS, -1, -1) if _AGEING[name] != "0" else range(_MOST_DAYS)):
        if query.accepts(_shadow_line(account, {**fields, name: days})):
            return days
    return None


def _set_ageing(account: str, field: str, days: str) -> Edit:
    chage = command("chage", _CHAGE_FLAGS[field], days, "--", account)
    return Edit(f"Set the ageing of the password of {account}.", (chage,))


def _mildest_days(requirement: ResourceRequirement, field: str, value: str) -> str:
    """Return the mildest of the profile's bounds. By the other, a password would expire after a day."""
    expected = requirement.failing.expected
    bounds = expected.restricted_to([entity for entity in expected.entities if entity.name == field])
    choices = [value, *requirement.failing.suggested_values]
    allowed = [each for each in choices if is_number(each) and bounds.met_by({field: (each,)})]
    mildest = max if field in _DEADLINES else min
    return mildest(allowed, key=int, default=value)


def _new_group(matcher: LineMatcher) -> Edit:
    """Create the group that a check looks for. It has no members, so it gives nobody a right."""
    named = re.match(r"\^([a-z_][\w-]*):", matcher.pattern)
    if matcher.path != "/etc/group" or named is None or matcher.failing.lacks_input:
        wanted = named[1] if named else "an entry"
        raise NeedsPerson(
            f"The check looks for {wanted} in {matcher.path}. Decide whether this host needs that."
        )
    return Edit(f"Make the group {named[1]}.", (command("groupadd", "--force", named[1]),))
