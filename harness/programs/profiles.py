"""The files that a shell reads at login. They are run only in a throwaway copy of the host."""

import re
from collections.abc import Mapping

from msgspec import Struct
from msgspec.structs import replace

from harness.core.survey import Ability, Setting
from harness.oval.line_matcher import LineMatcher
from harness.oval.readings import ProgramAnswer, Reading, SettingQuery
from harness.oval.samples import Sample
from harness.programs import strictness
from harness.programs.base import Program
from harness.programs.edits import (
    Glob,
    command,
    grep,
    literal,
)
from harness.programs.formats import (
    DROP_IN_NAME,
    WantedLine,
    first_accepted,
    if_scanned,
)
from harness.programs.reader import HostReader, NoAnswer, on_failure
from harness.programs.users import (
    ACCOUNT_FILES,
    PROBE_USER,
    Trial,
    accounts_to_try,
    run_trials,
)

_SYSTEM_FILES = ("/etc/profile", "/etc/profile.d/*.sh", "/etc/bash.bashrc", "/etc/bashrc")
_USER_FILES = (".profile", ".bash_profile", ".bashrc")
_DECLARING = r"((typeset|declare|readonly|export)\s+(-\w+\s+)*)?"
_VARIABLE = re.compile(rf"\s*{_DECLARING}(?P<name>\w+)=")
_NUMBER_SET = re.compile(r"(^umask |\b\w+=)(\d+)\b")
_WORD = r"[^ \t;&|]*"
_END = r"\s*;?(\s+#.*)?\s*$"
_ON_NEW_LINE = r"\n%s\n"
# `login` is how a person's session starts. `command` is not interactive, and `shell` is no login.
# dash has no idle timeout, whatever TMOUT says.
_TRY_SESSIONS = rf"""
need su; add_probe_user
report='case ${{BASH_VERSION-}}${{KSH_VERSION-}}${{ZSH_VERSION-}} in
    "") echo "@ $(umask) 0" ;; *) echo "@ $(umask) ${{TMOUT:-0}}" ;; esac'
start() {{ # Into files, since a job that a profile leaves running would hold a pipe open.
    rm -f /run/said /run/errors; timeout 60 su "$@" -c "$report" </dev/null >>/run/said 2>>/run/errors
    tr -d '\0' </run/errors; echo; grep -a '^@ ' /run/said
}}
for shell in /bin/sh /bin/bash; do
    sed -i "/^{PROBE_USER}:/ s,[^:]*\$,$shell," /etc/passwd # With `su -s`, bash would take itself for sh.
    [ ! -x $shell ] || try "login $shell" start - {PROBE_USER} -- -i
done
try command start - {PROBE_USER} --
try shell start {PROBE_USER} -- -i
for user; do try "login $user" start - "$user" -- -i; done
"""
_REPORT = re.compile(r"^@ 0?([0-7]{3}) (\S+)$", re.MULTILINE)
_NO_TERMINAL = re.compile(r"job control|terminal process group|^logout$|^exit$|ioctl|^mesg:")
_SETTING = re.compile(r"\b(umask|TMOUT)[ =]\s*(\d+)", re.IGNORECASE)


class Session(Struct, frozen=True):
    """A shell that was started."""

    values: Mapping[str, str]
    """Its `umask` and `TMOUT`. Empty if it did not start."""
    errors: tuple[str, ...]


class ShellProfiles(Program):
    name = "profiles"
    files = (
        *_SYSTEM_FILES,
        *(f"{home}/{name}" for home in ("/root", "/etc/skel", "/home/*") for name in _USER_FILES),
    )
    editable_files = ("/etc/profile*", "/etc/*bashrc", "/etc/csh.*", "/root/.*", "/etc/skel/.*")
    comment = ": # "  # A line may be the only one in a block, which must not become empty.
    depends_on = (*ACCOUNT_FILES, "/etc/profile*", "/etc/skel*", "/etc/default/locale", "/etc/zsh/*")
    orders = {"umask": strictness.UMASK, "TMOUT": strictness.TIMEOUT}  # noqa: RUF012
    load_script = f"""
for file in {" ".join(files)}; do
    [ -f "$file" ] || continue
    {on_failure('bash -O extglob -n "$file"')}
done
"""

    def effective(self, query: SettingQuery, host: HostReader) -> ProgramAnswer | None:
        """Report the umask or TMOUT in a real session of an ordinary user."""
        asked = _SETTING.search(query.line)
        if asked is None or not query.path.startswith(("/etc/profile", "/etc/bash")):
            return None
        name = _name_in(asked)
        value = session_value(host, "shell" if "bashrc" in query.path else "login /bin/bash", name)
        lines = [
            query.line[: asked.start(2)] + each + query.line[asked.end(2) :] for each in (value, f"0{value}")
        ]
        reading = Reading(value, when="in a user's session", lines=lines)
        if (name, value) == ("TMOUT", "0"):
            reading = Reading(None, when=reading.when)
        return ProgramAnswer(self.name, name, asked[2], [reading], "su - USER", f"{name} {value}")

    def abilities(self, host: HostReader) -> list[Ability]:
        abilities = []
        for name, session in _sessions(host).items():
            who = name.removeprefix("login ")
            if who != name:
                who, shell = ("a user", who) if who.startswith("/") else (who, "their shell")
                cause = " ".join(session.errors[-1:])
                ability = Trial(bool(session.values), cause).as_ability(who, f"start {shell}")
                abilities.append(replace(ability, errors=session.errors))
        su = Trial(bool(_sessions(host)["login /bin/sh"].values), "").as_ability("root", "su to a user")
        return [*abilities, su]

    def settings(self, host: HostReader) -> list[Setting]:
        settings = []
        for name, session in _sessions(host).items():
            if name.startswith("login "):
                scope = "" if name == "login /bin/bash" else f"for {name.removeprefix('login ')}"
                settings += [Setting(key, value, scope) for key, value in session.values.items()]
        return settings

    def setting_in(self, path: str, line: str) -> Setting | None:
        found = _SETTING.search(line)
        return Setting(_name_in(found), found[2]) if found else None

    def complete_line(self, sample: Sample, matcher: LineMatcher) -> Sample | None:
        """Make the text valid shell. A pattern may ignore case, or take a space between two commands."""
        text = re.sub(r"(?i)^umask\b", "umask", sample.text)
        text = re.sub(r"(?<=\w) (?=(readonly|export) \w+( |$))", "\n", text)
        if "\n" not in text and not re.match(
            self.setting_pattern(text) or "$", text
        ):  # It has other commands.
            settings = (each[0] for each in re.finditer(rf"\b{_DECLARING}\w+=\d+\b|\bumask \d+", text))
            text = next(filter(matcher.accepts, settings), text)
        if re.fullmatch(r"(typeset|declare) .*=\w+", text):
            text += " 2>/dev/null"  # dash reads these files too, and has no such command.
        corrected = (
            first_accepted(matcher, text) if text != sample.text and not sample.has_placeholder else None
        )
        return corrected or super().complete_line(sample, matcher)

    def setting_pattern(self, line: str) -> str | None:
        """Match only the lines that have no other command."""
        if variable := _VARIABLE.match(line):
            name = variable["name"]
            return rf"^\s*{_DECLARING}{name}={_WORD}(\s*;\s*(readonly|export)\s+{name})*{_END}"
        return rf"^\s*umask\s+{_WORD}{_END}" if line.startswith("umask") else None

    def file_for(self, matcher: LineMatcher, line: str) -> str | None:
        return if_scanned(f"/etc/profile.d/{DROP_IN_NAME}.sh", matcher)

    def replace_existing(self, wanted: WantedLine) -> list[str]:
        first, *marks = wanted.text.split("\n")
        setting = _NUMBER_SET.search(first)
        if setting is None:
            return super().replace_existing(wanted)
        is_replaced = wanted.found or not marks
        alone = super().replace_existing(replace(wanted, text=first, found=None)) if is_replaced else []
        # Beside other commands, only the number changes. A stricter one that stands alone is spared.
        number = rf"s/(^|[ \t;&|()])({literal(setting[1])})[0-9]+/\1\2{setting[2]}/g"
        script = rf"/^\s*(: )?#|{self.setting_pattern(first)}/! {number}"
        return [*alone, command("edit", script, *self.files_with_setting(wanted))]

    def add_missing(self, wanted: WantedLine) -> list[str]:
        """Add the line only if no file has it, since a read-only variable can be set only once."""
        if "\n" in wanted.text:
            return [self._add_together(wanted)]
        read = [Glob(glob) for glob in wanted.matcher.files.globs()]
        is_there = grep("-qsxF", "--", wanted.text, *read)
        return [f"{is_there} ||\n    {command('add_line', wanted.path, wanted.text)}"]

    def _add_together(self, wanted: WantedLine) -> str:
        """Add a variable with its `readonly` and `export` lines, and comment out any others for it."""
        old = "|".join(
            self.setting_pattern(line) or rf"^\s*{literal(line)}\s*$" for line in wanted.text.split("\n")
        )
        steps = [
            command("edit", f"/{old}/ s/^/{self.comment}/", *self.files_with_setting(wanted)),
            command("make_file", wanted.path),
            f"{command('printf', _ON_NEW_LINE, wanted.text)} >>{command(wanted.path)}",
        ]
        is_there = f"[[ $({grep('-s', '', wanted.path)}) == *$'\\n'{command(wanted.text)}* ]]"
        return "\n".join([f"{is_there} || {{", *(f"    {step}" for step in steps), "}"])


def session_value(host: HostReader, session: str, name: str) -> str:
    """Return the umask or TMOUT in one of the sessions of `_TRY_SESSIONS`."""
    found = _sessions(host).get(session)
    if found is None or not found.values:
        raise NoAnswer("a new user's shell does not start")
    return found.values[name]


def _name_in(setting: re.Match[str]) -> str:
    return "umask" if setting[1].lower() == "umask" else "TMOUT"


def _sessions(host: HostReader) -> dict[str, Session]:
    accounts = [each.name for each in accounts_to_try(host) if each.shell.endswith("sh")]
    sessions = {}
    for name, trial in run_trials(host, _TRY_SESSIONS, *accounts).items():
        report = _REPORT.search(trial.output)
        values = {"umask": report[1], "TMOUT": report[2]} if report else {}
        lines = [line for line in _REPORT.sub("", trial.output).splitlines() if line.strip()]
        # A line's number changes when another is added above it.
        errors = [re.sub(r"\b(?:line )?\d+: ", "", line) for line in lines if not _NO_TERMINAL.search(line)]
        sessions[name] = Session(values, tuple(errors))
    return sessions
