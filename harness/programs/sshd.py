"""sshd: the first value wins, `Include` is read in place, and a `Match` block runs to its file's end."""

import fnmatch
import posixpath
import re
import shlex
from collections.abc import Iterable, Iterator, Mapping, Sequence

from msgspec import Struct

from harness.config.answers import Answers
from harness.core.fix import CONTENT_ACTIONS, Change
from harness.core.login import Login
from harness.core.survey import Ability, Setting
from harness.core.text import closest_hint, join_items
from harness.oval.line_matcher import LineMatcher
from harness.oval.readings import ProgramAnswer, Reading, SettingQuery
from harness.oval.samples import Sample
from harness.programs import strictness
from harness.programs.answers import Place, Topic
from harness.programs.base import Decision, Program, removes
from harness.programs.edits import (
    Edit,
    Glob,
    Stage,
    command,
    if_booted,
    literal,
)
from harness.programs.formats import (
    WantedLine,
    first_accepted,
    first_word_pattern,
)
from harness.programs.reader import HostReader, on_failure
from harness.programs.ssh_login import login_abilities
from harness.programs.users import ACCOUNT_FILES, real_accounts

POLICY = "/etc/crypto-policies/back-ends/opensshserver.config"
"""RHEL 9 includes it. RHEL 8 has options in it, for the command line."""
_MAIN = "/etc/ssh/sshd_config"
_UNITS = [
    f"{folder}/systemd/system/{unit}.service{drop_ins}"
    for drop_ins in ("", ".d/*.conf")
    for folder in ("/usr/lib", "/etc")
    for unit in ("sshd", "ssh")
]
_VARIABLES = (POLICY, "/etc/default/ssh", "/etc/sysconfig/sshd")
# An image may get its host keys at its first boot, and then needs one on loan. /run/sshd may exist only while
# the service runs, and is then made where nobody else sees it.
_PREPARE = r"""
need sshd
booted || [ -n "$(find /etc/ssh -name 'ssh_host_*_key')" ] ||
    { ssh-keygen -q -t ed25519 -N '' -f /run/key && set -- "$@" -h /run/key; }
[ -d /run/sshd ] || sshd() {
    unshare --mount sh -ec 'mount -n -t tmpfs tmpfs /run; mkdir -m 755 /run/sshd; exec sshd "$@"' - "$@"
}
"""
_SETTING = re.compile(r"\s*(\w+)(?:\s*=\s*|\s+)(.*?)\s*(?:\s#.*)?$")
_MOST_INCLUDES = 16  # As deep as sshd goes.
_MOST_ACCOUNTS_SHOWN = 12
_SYNONYMS = (("prohibit-password", "without-password"), ("delayed", "yes"))
_SECONDS = {"": 1, "s": 1, "m": 60, "h": 3600, "d": 86400, "w": 604800}
_BYTES = {"": 1, "K": 1 << 10, "M": 1 << 20, "G": 1 << 30}
_TIMES = ("clientaliveinterval", "logingracetime")
_MAY_REPEAT = ("include", "acceptenv", "hostkey", "subsystem")
_OUTDATED = re.compile("-cbc|arcfour|ripemd|md5")
_PACKAGES_AND_UNITS = (
    "openssh-server",
    "openssh",
    "ssh",
    "sshd",
    "ssh.service",
    "sshd.service",
    "ssh.socket",
    "sshd.socket",
)
_LISTS = ("allowusers", "allowgroups", "denyusers", "denygroups")
_LISTS_BY_SWITCH = {
    "gssapikeyexchange": "gssapikexalgorithms",
    "hostbasedauthentication": "hostbasedacceptedalgorithms",
}
"""With the switch off, the list permits nothing."""
_NO_IS_STRICTER = """
    passwordauthentication kbdinteractiveauthentication permitemptypasswords hostbasedauthentication
    gssapiauthentication kerberosauthentication x11forwarding allowagentforwarding permituserenvironment
"""


class _AlgorithmOrder(strictness.Order, frozen=True):
    """A list of outdated algorithms alone is not a stricter one: sound ones may take their place."""

    def is_looser(self, new: str, old: str) -> bool:
        if all(map(_OUTDATED.search, old.split(","))):
            return any(_OUTDATED.search(name) for name in set(new.split(",")) - set(old.split(",")))
        return super().is_looser(new, old)


class _AllowOrder(strictness.Order, frozen=True):
    def is_looser(self, new: str, old: str) -> bool:
        return not _covers(old, new)


class _DenyOrder(strictness.Order, frozen=True):
    def is_looser(self, new: str, old: str) -> bool:
        return not _covers(new, old)


_ORDERS = {
    **dict.fromkeys(_NO_IS_STRICTER.split(), strictness.NO_IS_STRICTER),
    **dict.fromkeys(("ignorerhosts", "strictmodes", "disableforwarding"), strictness.YES_IS_STRICTER),
    **dict.fromkeys(("ciphers", "macs", "*algorithms"), _AlgorithmOrder(strictness.items)),
    **dict.fromkeys(("maxauthtries", "maxsessions"), strictness.at_most()),
    **dict.fromkeys(("logingracetime", "clientaliveinterval"), strictness.TIMEOUT),
    **dict.fromkeys(
        ("allowtcpforwarding", "permittunnel", "gatewayports"), strictness.ranked("no", "yes|all")
    ),
    # 0 was the strictest count until OpenSSH 8.2, and has turned the limit off since.
    "clientalivecountmax": strictness.Order(
        lambda count: float(count) if count.isdecimal() and int(count) else None
    ),
    "maxstartups": strictness.Order(lambda limits: _connections_allowed(limits)),
    "requiredrsasize": strictness.at_least(),
    "permitrootlogin": strictness.ranked(
        "no", "forced-commands-only", "prohibit-password|without-password", "yes"
    ),
    "loglevel": strictness.ranked("verbose", "info", "error", "fatal", "quiet"),
    "allow[ug]*s": _AllowOrder(strictness.items, unset="*"),
    "deny[ug]*s": _DenyOrder(strictness.items, unset="nobody"),
}


class Directive(Struct, frozen=True):
    name: str
    """The keyword, as it is written."""
    value: str
    path: str = ""
    match: str | None = None
    """The criteria of the `Match` block that it is in."""

    @property
    def keyword(self) -> str:
        return self.name.lower()

    def applies_to(self, login: Login) -> bool | None:
        """Return whether its block holds for this login, or None if that depends on more than the account."""
        words = (self.match or "").replace("=", " ").split()
        applies: bool | None = True
        for criterion, patterns in zip(words[::2], words[1::2], strict=False):
            names = {"user": (login.user,), "group": login.groups}.get(criterion.lower())
            if names is None:
                applies = None
            elif not _matches_list(names, patterns):
                return False
        return applies


class Sshd(Program):
    name = "sshd"
    files = ("/etc/ssh/*", *_VARIABLES)
    editable_files = (f"{_MAIN}*",)
    override_globs = (_MAIN, f"{_MAIN}.d/*.conf")
    services = ("sshd.service", "ssh.service")
    depends_on = (
        *ACCOUNT_FILES,
        "/etc/profile*",
        "/etc/*bashrc",
        "/etc/crypto-policies/*",
        "*/openssh/*",
        "/etc/hosts.*",
    )
    plain_load_script = _PREPARE + on_failure('sshd -t "$@"')
    orders = _ORDERS
    decisions = (
        Decision(f"{_MAIN}*", r"(?:allow|deny)(?:users|groups)", "who may log in by SSH"),
        Decision(f"{_MAIN}*", r"listenaddress|port\b", "where sshd listens"),
    )

    def load_errors(self, host: HostReader) -> list[str]:
        return host.lines(self.plain_load_script, *(word for word, _ in _startup_options(host)))

    def effective(self, query: SettingQuery, host: HostReader) -> ProgramAnswer | None:
        asked = _SETTING.match(query.last_line)
        if not query.path.startswith(_MAIN) or not asked or not asked[2]:
            return None
        name, wanted = asked.groups()  # With its quotes, since other values are to take its place.
        keyword = name.lower()
        printed = _printed_settings(host)
        said = [line for line in printed if line.split()[0].lower() == keyword]
        directives = [each for each in _read_config(host, _MAIN, None, 0) if each.keyword == keyword]
        # sshd prints no line for an empty list, nor for a keyword that it no longer has.
        if not said and not keyword.startswith(("allow", "deny")):
            return None

        def reading(value: str | None, source: str | None, when: str | None = None) -> Reading:
            return Reading(value, source, when, query.with_value(wanted, *_spellings(keyword, value, wanted)))

        in_force = " ".join(line.partition(" ")[2] for line in said) or None
        if keyword.startswith("allow") and keyword in _LISTS and _admits_all(in_force):
            unlimited = Reading(None, directives[0].path if directives else None, "that keeps anybody out")
            return ProgramAnswer(self.name, name, "a limit", [unlimited], "sshd -T", "\n".join(said))
        readings = [reading(in_force, value_and_source(host, keyword)[1])]
        for each in {each.match: each for each in reversed(directives) if each.match}.values():
            readings.append(reading(each.value, each.path, f"for Match {each.match}"))
        return ProgramAnswer(self.name, name, wanted, readings, "sshd -T", "\n".join(said))

    def abilities(self, host: HostReader) -> list[Ability]:
        return login_abilities(host, [word for word, _ in _startup_options(host) if word != "-D"])

    def settings(self, host: HostReader) -> list[Setting]:
        values: dict[tuple[str, str], list[str]] = {}
        printed = _printed_settings(host)
        for each in [*parse(printed), *(each for each in _read_config(host, _MAIN, None, 0) if each.match)]:
            if self.order_of(each.keyword):
                scope = f"for Match {each.match}" if each.match else ""
                values.setdefault((each.keyword, scope), []).append(_normalized(each.keyword, each.value))
        if values.get(("clientaliveinterval", "")) == ["0"]:  # The count then limits nothing.
            values.pop(("clientalivecountmax", ""), None)
        for switch, name in _LISTS_BY_SWITCH.items():
            if f"{switch} no" in printed:
                values.pop((name, ""), None)
        return [
            Setting(name, " ".join(found) if name in _LISTS else found[0], scope)
            for (name, scope), found in values.items()
        ]

    def setting_in(self, path: str, line: str) -> Setting | None:
        return next((Setting(each.keyword, each.value) for each in parse(line.splitlines())), None)

    def locks_out(self, change: Change, script: str, login: Login) -> str | None:
        if removes(change, _PACKAGES_AND_UNITS):
            return f"takes away {change.subject}"
        if change.action not in CONTENT_ACTIONS or not self.edits(change.subject or ""):
            return None
        certain = [each for each in parse(change.lines) if each.applies_to(login)]
        possible = [each for each in parse(change.lines) if each.applies_to(login) is not False]
        for directives in (certain, possible):
            for each in directives:
                if _refuses(each.keyword, directives, login):
                    return f"sets `{each.name} {each.value}`, and we log in as {login.user}, with a key"
        return None

    def complete_line(self, sample: Sample, matcher: LineMatcher) -> Sample | None:
        """Leave out the algorithms that a check allows, but that sshd has dropped or would not offer."""
        name, _, value = sample.text.partition(" ")
        if name.lower() not in ("ciphers", "macs") or sample.has_placeholder:
            return super().complete_line(sample, matcher)
        kept = [algorithm for algorithm in value.split(",") if not _OUTDATED.search(algorithm)]
        return (first_accepted(matcher, f"{name} {','.join(kept)}") if kept else None) or sample

    def setting_pattern(self, line: str) -> str | None:
        return None if line.lower().split()[0] in _MAY_REPEAT else first_word_pattern(line)

    def replace_existing(self, wanted: WantedLine) -> list[str]:
        """Also add the line at the top level, since the wrong one may be in a `Match` block."""
        return [*super().replace_existing(wanted), *(self.add_missing(wanted) if wanted.found else ())]

    def add_missing(self, wanted: WantedLine) -> list[str]:
        return [command("add_above", r"^\s*Match\s", wanted.path, wanted.text)]

    def reload(self, line: str) -> list[Edit]:
        check = Edit("Check sshd's files.", (if_booted("/usr/sbin/sshd", "-t"),), Stage.LOAD)
        return [check, *super().reload(line)]


class AllowedLogins(Topic):
    program = "sshd"
    keys = ("ssh_allowed_groups", "ssh_allowed_users")
    question = "Who may log in by SSH?"
    globs = (f"{_MAIN}*",)
    line_start = r"allow(?:users|groups)\b"

    def wanted(self, answers: Answers) -> Mapping[str, str]:
        lists = {"AllowGroups": answers.ssh_allowed_groups, "AllowUsers": answers.ssh_allowed_users}
        # A list that the answer lacks is to be empty, since a user has to be in both.
        return {name: _as_list(names or ()) for name, names in lists.items()} if any(lists.values()) else {}

    def current(self, place: Place, answers: Answers, host: HostReader) -> Mapping[str, str]:
        return {name: _as_list(values_in_force(host, name)) for name in ("AllowGroups", "AllowUsers")}

    def describe_host(self, place: Place, host: HostReader) -> str:
        accounts = [
            f"{each.name} (in {', '.join(each.groups)})" if each.groups else each.name
            for each in real_accounts(host)
            if each.keys or each.has_password
        ]
        who = join_items(accounts, _MOST_ACCOUNTS_SHOWN) or "no local account"
        return f"{super().describe_host(place, host)}; a key or a password is set for {who}"

    def doubts(self, answers: Answers, host: HostReader) -> list[str]:
        """A name may belong to a directory or to the first boot, so an unknown one is no error."""
        found = []
        for database, names in (("group", answers.ssh_allowed_groups), ("passwd", answers.ssh_allowed_users)):
            known = [line.partition(":")[0] for line in host.lines('getent "$1"', database)] if names else []
            for name in names or ():
                if not fnmatch.filter(known, name.partition("@")[0]):
                    found.append(
                        f"{name} may log in by SSH, but the host has no such name{closest_hint(name, known)}"
                    )
        return found

    def edits(self, place: Place, answers: Answers) -> list[Edit]:
        """Comment out the other lists, since they would add up. Those in `Match` blocks stay."""
        edits = []
        for name, names in self.wanted(answers).items():
            line = f"{name} {names}"
            comment_out = rf"/^\s*Match\s/I,$b; /^\s*{name}(\s|=)/I s/^/# /"
            commands = [
                command("edit", comment_out, Glob(f"{_MAIN}.d/*.conf")),
                command("edit", f"/^{literal(line)}$/b; {comment_out}", _MAIN),
            ]
            if names:
                commands.append(command("add_above", r"^\s*Match\s", _MAIN, line))
            edits.append(Edit(f"Set {name} to {names or 'nothing'}.", tuple(commands)))
        return [*edits, *Sshd().reload("")]


def values_in_force(host: HostReader, keyword: str) -> list[str]:
    return [each.value for each in parse(_printed_settings(host)) if each.keyword == keyword.lower()]


def value_and_source(host: HostReader, keyword: str) -> tuple[str | None, str | None]:
    """Return what holds outside `Match` blocks, and the file that sets it, if any does."""
    keyword = keyword.lower()
    options, directives = _startup_options(host), _read_config(host, _MAIN, None, 0)
    sources = [path for word, path in options if re.match(rf"(-o)?{keyword}\b", word, re.IGNORECASE)]
    sources += [
        each.path for each in directives if each.keyword == keyword and (each.match or "all").lower() == "all"
    ]
    return " ".join(values_in_force(host, keyword)) or None, sources[0] if sources else None


def _printed_settings(host: HostReader) -> list[str]:
    return host.lines(_PREPARE + 'sshd -T "$@"', *(word for word, _ in _startup_options(host)))


def _as_list(names: Iterable[str]) -> str:
    return " ".join(f'"{name}"' if " " in name else name for name in sorted(set(names)))


def parse(lines: Iterable[str], path: str = "", match: str | None = None) -> Iterator[Directive]:
    """Yield the directives of one file. `match` is the block from which the file is included."""
    for setting in filter(None, map(_SETTING.match, lines)):
        name, value = setting[1], setting[2].replace('"', "")
        if name.lower() == "match":
            match = value
        else:
            yield Directive(name, value, path, match)


def _read_config(host: HostReader, glob: str, match: str | None, depth: int) -> Iterator[Directive]:
    """Yield the directives of the files, with each `Include` read in place."""
    for path, text in host.files(glob).items():
        for directive in parse(text.splitlines(), path, match):
            if directive.keyword != "include" or depth >= _MOST_INCLUDES:
                yield directive
                continue
            for name in directive.value.split():
                yield from _read_config(host, posixpath.join("/etc/ssh", name), directive.match, depth + 1)


def _refuses(keyword: str, directives: Sequence[Directive], login: Login) -> bool:
    """Return whether the directives with this keyword keep the account from logging in with a key."""
    own = [each for each in directives if each.keyword == keyword]
    own = [each for each in own if each.match] or own  # A block overrides what is outside it.
    first = own[0].value.lower().split()
    # Lists add up. A user's pattern may end in the hosts from which they come.
    patterns = [word.partition("@")[0] for each in own for word in each.value.split()]
    names = login.groups if keyword.endswith("groups") else (login.user,)
    is_listed = any(fnmatch.filter(names, pattern) for pattern in patterns)
    match keyword:
        case "permitrootlogin":
            return login.user == "root" and first in (["no"], ["forced-commands-only"])
        case "pubkeyauthentication":
            return first == ["no"]
        case "authenticationmethods":
            return "publickey" not in first and "any" not in first
        case "allowusers" | "allowgroups":
            return not is_listed
        case "denyusers" | "denygroups":
            return is_listed
    return False


def _covers(patterns: str, others: str) -> bool:
    """Return whether a list of users or groups takes in all of another. `ann` takes in `ann@host`."""
    return all(
        any(fnmatch.filter([other, other.partition("@")[0]], pattern) for pattern in patterns.split())
        for other in others.split()
    )


def _admits_all(patterns: str | None) -> bool:
    return any(
        re.fullmatch(r"[*?]*\*[*?]*(?:@\*+|@0\.0\.0\.0/0)?", each) for each in (patterns or "").split()
    )


def _connections_allowed(limits: str) -> frozenset[object] | None:
    """Read `start:rate:full`, the counts at which sshd begins to drop connections and drops them all."""
    counts = limits.split(":")
    if not all(count.isdecimal() and len(count) < 5 for count in counts):
        return None
    return frozenset((end, count) for end in (0, -1) for count in range(int(counts[end])))


def _matches_list(names: Sequence[str], patterns: str) -> bool:
    """Return whether a name matches one of the comma-separated patterns, and none matches a negated one."""
    matching = [each for each in patterns.split(",") if fnmatch.filter(names, each.removeprefix("!"))]
    return bool(matching) and not any(each.startswith("!") for each in matching)


def _startup_options(host: HostReader) -> list[tuple[str, str]]:
    """Return the arguments that its unit starts it with, each with its file. They win over sshd_config."""
    variables: dict[str, list[tuple[str, str]]] = {}
    start = [("$SSHD_OPTS", ""), ("$OPTIONS", "")]
    for path, text in host.files(*_VARIABLES, *_UNITS).items():
        for name, value in re.findall(r"^\s*(\w+)\s*=(.*)", text.replace("\\\n", " "), re.MULTILINE):
            if path in _VARIABLES:
                variables[name] = [(word, path) for word in _words(" ".join(_words(value)))]
            elif name == "ExecStart" and re.match(r"\s*\S*/sshd\s", f"{value} "):
                start = [(word, path) for word in _words(value)[1:]]
    options = []
    for word, path in start:
        options += variables.get(word.strip("${}"), []) if word.startswith("$") else [(word, path)]
    # `-E FILE` would have a mere check write to that log.
    before = ["", *(word for word, _ in options)]
    return [each for each, last in zip(options, before, strict=False) if "-E" not in (last, each[0][:2])]


def _words(text: str) -> list[str]:
    try:
        return shlex.split(text, comments=True)
    except ValueError:
        return []


def _spellings(keyword: str, value: str | None, wanted: str) -> list[str]:
    if value is None:
        return []
    if _normalized(keyword, value) == _normalized(keyword, wanted) or _lacks_all(value, wanted):
        return [value, wanted]
    return [value, _normalized(keyword, value)]


def _lacks_all(algorithms: str, wanted: str) -> bool:
    """Return whether `wanted` takes algorithms away, as `-a,b*` does, and the list has none of those."""
    if not wanted.startswith("-") or algorithms.startswith(("-", "+", "^")):
        return False
    return not any(fnmatch.filter(algorithms.split(","), glob) for glob in wanted[1:].split(","))


def _normalized(keyword: str, value: str) -> str:
    """Return the value as `sshd -T` would print it."""
    if keyword in _TIMES:
        return _in_units(value.lower(), _SECONDS)
    if keyword == "rekeylimit":
        size, _, time = value.replace("default", "0").replace("none", "0").partition(" ")
        return f"{_in_units(size.upper(), _BYTES)} {_in_units(time.strip().lower(), _SECONDS) or 0}"
    if value.startswith("/"):
        return value
    return dict(_SYNONYMS).get(value.lower(), value.lower())


def _in_units(text: str, units: dict[str, int]) -> str:
    terms = re.findall(r"(\d{1,18})([A-Za-z]?)", text)
    if not terms or any(unit not in units for _, unit in terms):
        return text
    return str(sum(int(number) * units[unit] for number, unit in terms))
