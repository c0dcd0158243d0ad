"""sudo: the last of the `Defaults` wins, and a drop-in with a dot in its name is never read.

A derived fix never takes away a line that grants a right.
"""

import logging
import re

from harness.core.fix import CONTENT_ACTIONS, Action, Change
from harness.core.login import Login
from harness.core.survey import Ability, Setting, Stake
from harness.oval.readings import ProgramAnswer, Reading, SettingQuery
from harness.programs import strictness
from harness.programs.base import Decision, Program, removes
from harness.programs.reader import HostReader, NoAnswer
from harness.programs.sudoers import OPTION, Sudoers, parse_defaults
from harness.programs.users import (
    ACCOUNT_FILES,
    Trial,
    accounts_to_try,
    run_trials,
)

logger = logging.getLogger(__name__)

_PARSED = "need cvtsudoers; cvtsudoers --output-format=sudoers --suppress=aliases,privileges /etc/sudoers"
_PRIVILEGES = "need cvtsudoers; cvtsudoers --output-format=sudoers --suppress=aliases,defaults /etc/sudoers"
_FILES_READ = "need visudo; visudo --check --file=/etc/sudoers 2>&1 | sed -n 's/: parsed OK$//p'"
# Without --file, visudo also wants the mode 0440, which sudo does not. Only sudo tells what it skips.
_VERIFY = """
need visudo
visudo --check --file=/etc/sudoers 2>&1 | grep -vE ': parsed OK$|^Warning:.* unused ' || true
"""
_SKIPPED = "sudo --non-interactive --validate 2>&1 | grep -E 'writable|is owned by' || true"
# Each account is followed by `1` if it has a password. `noexec` shows only in a command that starts another.
_TRY_SUDO = """
need sudo
while [ $# -gt 0 ]; do
    [ "$2" != 1 ] || give_password "$1"
    try "run $1" typing "$PASSWORD" as_user "$1" sudo -k -S -p '' sh -c 'env true && echo "PATH=$PATH"'
    try "list $1" typing "$PASSWORD" as_user "$1" sudo -k -S -p '' -l
    shift 2
done
"""
# How `sudo -V` tells of a flag that is on without being set.
_BUILT_IN = {"use_pty": "Always run commands in a pseudo-tty", "env_reset": "Reset the environment"}
_PASSWORDLESS = ("NOPASSWD", "!authenticate")


class Sudo(Sudoers, Program):
    name = "sudo"
    files = ("/etc/sudoers", "/etc/sudoers.d/*")
    editable_files = ("/etc/sudoers*",)
    override_globs = files
    depends_on = (*ACCOUNT_FILES, "/etc/sudo.conf", "/etc/sudoers.d", "*/libexec/sudo/*")
    orders = {  # noqa: RUF012
        "timestamp_timeout": strictness.at_most("15", off=lambda minutes: minutes < 0),
        "passwd_tries": strictness.at_most("3"),
        "passwd_timeout": strictness.TIMEOUT,
        "umask": strictness.UMASK,
        **dict.fromkeys(("rights", "NOPASSWD"), strictness.NO_IS_STRICTER),
        "authenticate": strictness.ranked("on", "off", unset="on"),
        **dict.fromkeys(("noexec", "requiretty", "log_output", "log_input"), strictness.YES_IS_STRICTER),
        **dict.fromkeys(("use_pty", "env_reset"), strictness.ranked("on", "off")),
    }
    plain_load_script = _VERIFY
    decisions = (Decision("/etc/sudoers*", r"(?!defaults)", "who may run what with sudo"),)

    def load_errors(self, host: HostReader) -> list[str]:
        found = host.lines(_VERIFY)
        try:  # sudo writes to its log, and mails its complaints to root.
            return found + host.output_in_a_copy(_SKIPPED).splitlines()
        except NoAnswer as error:
            logger.warning("sudo did not say which files it skips: %s", error)
            return found

    def effective(self, query: SettingQuery, host: HostReader) -> ProgramAnswer | None:
        asked = _asked(query)
        if asked is None:
            return None
        name = asked[2]
        # One line for each group of users, hosts or commands. Those for all come first.
        by_scope: dict[str | None, re.Match[str] | None] = {None: None}
        said = []
        for line in host.lines(_PARSED):
            for scope, option in parse_defaults(line):
                if option[2] == name:
                    by_scope[scope] = option
                    said.append(line)
        if by_scope[None] is None and name in _BUILT_IN and _BUILT_IN[name] in host.output("sudo -V"):
            by_scope[None] = OPTION.match(name)

        readings = []
        for scope, found in by_scope.items():
            if found is None:
                readings.append(Reading(None))
                continue
            source = _source(name, scope, host)
            lines = [f"Defaults {found[0]}", f"Defaults {found[0]}".replace('"', "")]
            if _value(found) == _value(asked):  # cvtsudoers has its own way with quotes and spaces.
                lines.append(query.line)
            when = scope and f"for Defaults{scope}"
            readings.append(Reading(_value(found), source, when, lines, is_exception=bool(scope)))
        return ProgramAnswer(self.name, name, _value(asked), readings, "cvtsudoers", "\n".join(said))

    def abilities(self, host: HostReader) -> list[Ability]:
        accounts = [account for account in accounts_to_try(host) if account.in_sudoers]
        if not accounts:
            return []
        words = [word for each in accounts for word in (each.name, str(int(each.has_password)))]
        trials = run_trials(host, _TRY_SUDO, *words)
        abilities = []
        for name in (account.name for account in accounts):
            abilities.append(trials[f"list {name}"].as_ability(name, "use sudo"))
            abilities.append(
                trials[f"run {name}"].as_ability(name, "run a command under sudo that starts another")
            )
            finds_tools = Trial("/usr/sbin" in trials[f"run {name}"].output, "")
            abilities.append(
                finds_tools.as_ability(name, "run what is in /usr/sbin under sudo", Stake.SIDE_EFFECT)
            )
        return abilities

    def settings(self, host: HostReader) -> list[Setting]:
        found = {}
        for line in host.lines(_PARSED):
            for scope, option in parse_defaults(line):
                if option[2] in self.orders:
                    found[option[2], scope] = Setting(
                        option[2], _value(option), f"for Defaults{scope}" if scope else ""
                    )
        settings = [Setting("rights", "no"), Setting("NOPASSWD", "no"), *found.values()]
        for line in host.lines(_PRIVILEGES):
            scope = f"for {line.split()[0]}"
            settings.append(Setting("rights", "yes", scope))
            if "NOPASSWD" in line:
                settings.append(Setting("NOPASSWD", "yes", scope))
        return settings

    def setting_in(self, path: str, line: str) -> Setting | None:
        return next(
            (Setting(option[2], _value(option)) for _, option in parse_defaults(line) if option[4]), None
        )

    def locks_out(self, change: Change, script: str, login: Login) -> str | None:
        if not login.uses_sudo:
            return None
        if removes(change, ["sudo"]):
            return "takes away sudo"
        if change.action not in CONTENT_ACTIONS or not self.edits(change.subject or ""):
            return None
        for line in change.lines:
            for scope, option in parse_defaults(line):
                is_ours = scope is None or login.user in scope.removeprefix(":").split(",")
                if is_ours and option[2] in ("requiretty", "noexec") and _value(option) == "on":
                    return f"sets `Defaults {option[2]}`, under which our commands cannot run"
        if change.action is not Action.EDIT or change.lines or login.has_sudo_password:
            return None
        ours = [word for word in _PASSWORDLESS if word in login.sudo_rights] or ["NOPASSWD"]
        unescaped = script.replace("\\", "")  # The words may stand in a pattern.
        if all(word in unescaped for word in ours):
            return f"takes {' and '.join(ours)} out of sudoers, and we have no password for sudo (see -K)"
        return None


def _asked(query: SettingQuery) -> re.Match[str] | None:
    """Return the option in the query's line that the check is about."""
    options = [option for _, option in parse_defaults(query.last_line)]
    if len(options) > 1:
        options = [option for option in options if query.accepts(f"Defaults {option[0]}")]
    return options[0] if options and options[0][3] in (None, "=") else None


def _value(option: re.Match[str]) -> str:
    if option[4] is not None:
        return option[4].strip('"')
    return "off" if option[1] else "on"


def _source(name: str, scope: str | None, host: HostReader) -> str | None:
    source = None
    for path, text in host.files(*host.lines(_FILES_READ)).items():
        for line in text.replace("\\\n", " ").splitlines():
            if any((found_in, option[2]) == (scope, name) for found_in, option in parse_defaults(line)):
                source = path
    return source
