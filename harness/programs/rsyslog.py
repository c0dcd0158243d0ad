"""rsyslog: a `$Directive` holds for the rules below it, and a statement may take several lines."""

import re
from collections.abc import Iterator, Sequence

from msgspec.structs import replace

from harness.core.survey import Ability, Setting
from harness.oval.line_matcher import LineMatcher
from harness.oval.paths import FoundLine
from harness.oval.readings import ProgramAnswer, Reading, SettingQuery
from harness.programs import strictness
from harness.programs.base import Decision, Program, without_comments
from harness.programs.edits import (
    Edit,
    Glob,
    command,
    literal,
)
from harness.programs.formats import (
    WantedLine,
    first_word_pattern,
    pattern_for,
)
from harness.programs.reader import HostReader
from harness.programs.users import (
    run_trials,
)

_MAIN = "/etc/rsyslog.conf"
# A parameter on a line of its own, such as `queue.type=`, is no selector.
_SELECTOR = r"[a-z0-9*,]+\.[!=]*[a-z*]+(;|\s+[^=[:space:]])"
_FIRST_RULE = rf"^\s*(\$IncludeConfig|(include|ruleset|action)\s*\(|if\s|:\w+,|{_SELECTOR})"
_LOADS_INPUT = re.compile(r'(?:\$ModLoad\s+|load=")im(\w+)', re.IGNORECASE)
_LISTENERS = ("udp", "tcp", "ptcp", "relp")
# The marks are: 1 where reading goes on, 2 and 3 round a statement, 4 at the start of one that is to go.
_COMMENT_OUT = r"""# comment_out PATTERN FILE...: each `name(...)` statement that starts like this.
# In the pattern, @ stands for any parameters.
comment_out() {
    local own="$1" start='\s*(action|global|include|input|main_queue|module|parser|template|timezone)\s*\('
    local body='("([^"\\]|\\.)*"|#[^\n]*\n|\/\*([^*]|\*+[^*\/])*\*+\/|[^"#\/)])*'; shift
    edit '/^'"$start"'/I! b; s/^/\x01/
        :next; /\x01'"$start"'/I { s/\x01('"$start$body"'\))/\x02\1\x03\x01/I; t next; $! { N; b next } }
        s/\x02('"${own%%@*}$body${own#*@}"')/\x04\1/Ig; s/\x04(\s*)/\1\x04/g
        :line; s/\x04([^\x03\n]*\n)/# \1\x04/; t line
        s/\x04([^\x03]*\x03\x01\s*(#.*)?)$/# \1/; s/\x04([^\x03]*)\x03/# \1\n/g; s/[\x01-\x04]//g' "$@"
}"""
_MODE = re.compile(r"^\s*\$FileCreateMode\s+(\d+)", re.IGNORECASE)
_INCLUDE = re.compile(r'\s*(?:\$IncludeConfig\s+(\S+)|include\(.*?file="([^"]+)")', re.IGNORECASE)
_WRITES_FILE = re.compile(r"[^$\s].*\s-?(/[^\s;]+)(?:;\w+)?$")
_FORWARDS_TO = re.compile(r'(?:\s@@?(?:\(.*?\))?|\btarget=")([\w-]+\.[\w.-]+)', re.IGNORECASE)
_DEFAULT_MODE = "0644"
_MOST_INCLUDES = 8
_FACILITIES = ("auth", "authpriv", "cron", "daemon", "mail", "user")
# Once it is told to end, rsyslogd writes what it has queued.
_TRY_LOGGING = rf"""
need rsyslogd; need logger
rm -f /dev/log; word=probe$$-$(date +%N); touch /run/before
rsyslogd -n -iNONE >/dev/null 2>&1 & daemon=$!
wait_for() {{
    tries=0
    until "$@" || [ $tries -ge $most ] || ! kill -0 $daemon 2>/dev/null; do
        sleep 0.1; tries=$((tries + 1))
    done
}}
is_logged() {{ find /var/log -type f -newer /run/before -exec grep -l "$word $1 " {{}} + | grep .; }}
most=100; wait_for test -S /dev/log
for facility in {" ".join(_FACILITIES)}; do logger -p $facility.warning "$word $facility ." 2>/dev/null; done
most=30; wait_for is_logged user >/dev/null; kill $daemon 2>/dev/null; wait $daemon
for facility in {" ".join(_FACILITIES)}; do try $facility is_logged $facility; done
"""


class Rsyslog(Program):
    name = "rsyslog"
    files = (_MAIN, "/etc/rsyslog.d/*")
    override_globs = (_MAIN, "/etc/rsyslog.d/*.conf")
    depends_on = ("/var/log*", "/var/spool/rsyslog", "/etc/passwd", "/etc/group", "*/system/*rsyslog*")
    orders = {"FileCreateMode": strictness.MODE}  # noqa: RUF012
    services = ("rsyslog.service",)
    decisions = (
        Decision(
            "/etc/rsyslog*", r".*(?:@|omfwd|omrelp)", "which log server gets the logs", names_server=True
        ),
    )
    load_script = """
need rsyslogd
said=$(rsyslogd -N1 2>&1) || echo "$said" | grep -v 'config validation run'
"""

    def effective(self, query: SettingQuery, host: HostReader) -> ProgramAnswer | None:
        asked = _MODE.match(query.last_line)
        if asked is None:
            return None
        readings = [
            Reading(mode, source, f"for {log}", query.with_value(asked[1], mode))
            for log, mode, source in _modes_of_logs(host)
        ]
        return ProgramAnswer(self.name, "FileCreateMode", asked[1], readings) if readings else None

    def abilities(self, host: HostReader) -> list[Ability]:
        abilities = []
        for facility, trial in run_trials(host, _TRY_LOGGING).items():
            name, loss = (
                f"{facility} messages reach a log file",
                f"keep {facility} messages from any log file",
            )
            abilities.append(Ability(name, loss, trial.ok))
            for log in trial.output.split() if facility.startswith("auth") else ():
                loss = f"keep {facility} messages from {log}"
                abilities.append(Ability(f"{facility} messages reach {log}", loss, trial.ok))
        for line in config_lines(host):
            for server in _FORWARDS_TO.findall(line):
                abilities.append(Ability(f"logs are sent to {server}", f"stop sending logs to {server}"))
        return abilities

    def settings(self, host: HostReader) -> list[Setting]:
        modes = list(_modes_of_logs(host))
        settings = [
            Setting("FileCreateMode", mode, f"for {log}", source is None) for log, mode, source in modes
        ]
        strictest = min(
            (each for each in settings if not each.is_default), key=lambda each: each.value, default=None
        )
        return [*settings, replace(strictest, scope="")] if strictest else settings

    def setting_in(self, path: str, line: str) -> Setting | None:
        found = _MODE.match(line)
        return Setting("FileCreateMode", found[1]) if found else None

    def setting_pattern(self, line: str) -> str | None:
        return first_word_pattern(line) if line.startswith("$") else None

    def set_line(self, wanted: WantedLine) -> list[Edit]:
        """Put a directive in the main file, since only there does it come before every rule."""
        if self.setting_pattern(wanted.text) and wanted.matcher.files.covers(_MAIN):
            wanted = replace(wanted, path=_MAIN, found=None)
        return super().set_line(wanted)

    def add_missing(self, wanted: WantedLine) -> list[str]:
        if self.setting_pattern(wanted.text):
            return [command("add_above", _FIRST_RULE, wanted.path, wanted.text)]
        return super().add_missing(wanted)

    def remove_repeats(self, matcher: LineMatcher, lines: Sequence[FoundLine]) -> list[Edit]:
        return super().remove_repeats(
            matcher, sorted(lines, key=lambda line: (line.path != _MAIN, line.path))
        )

    def remove_line(self, matcher: LineMatcher, found: FoundLine) -> list[Edit]:
        """With an input's module, also remove what sets that input up, which rsyslog would then refuse."""
        text = found.text.strip()
        # A check may report only one line of each file, so all that it forbids go at once.
        inputs = [
            name
            for name in dict.fromkeys([*_LISTENERS, *_LOADS_INPUT.findall(text)])
            if _is_forbidden(name, matcher)
        ]
        if any(name.lower() in text.lower() for name in inputs):
            paths = [found.path, *map(Glob, self.override_globs)]
            return [_remove_inputs(inputs, list(dict.fromkeys(paths))), *self.reload("")]
        statement = re.match(r"(\w+\s*\()\s*([^)]*)", text)
        if statement is None:
            return super().remove_line(matcher, found)
        pattern_for(found)  # It refuses a line with a secret.
        pattern = rf"\s*{literal(statement[1])}@{literal(statement[2])}"
        commands = (command("comment_out", pattern, found.path),)
        purpose = f"Comment out `{text}` in {found.path}."
        return [Edit(purpose, commands, functions=(_COMMENT_OUT,)), *self.reload("")]


def _is_forbidden(name: str, matcher: LineMatcher) -> bool:
    return matcher.matches(f'module(load="im{name}")') or matcher.matches(f"$ModLoad im{name}")


def _remove_inputs(names: Sequence[str], paths: Sequence[str]) -> Edit:
    """Return the edit that takes out input modules and their settings, in both of rsyslog's syntaxes."""
    name = f"({'|'.join(names)})"
    module = rf"(\S*\/)?im{name}(\.so)?"
    commands = (
        command("comment_out", rf'\s*(module|input)\s*\(@\b(load|type)\s*=\s*"{module}"', *paths),
        command("edit", rf"/^\s*\$(ModLoad\s+{module}\b|(Input|IM)?{name})/I s/^/# /", *paths),
    )
    purpose = f"Comment out rsyslog's inputs {', '.join(f'im{name}' for name in names)}."
    return Edit(purpose, commands, functions=(_COMMENT_OUT,))


def config_lines(host: HostReader) -> list[str]:
    return [line for _, line in _read_config(host, _MAIN, 0)]


def _modes_of_logs(host: HostReader) -> Iterator[tuple[str, str, str | None]]:
    """Yield each log that a rule writes, with its mode when new and the file that sets that."""
    mode, source = _DEFAULT_MODE, None
    for path, line in _read_config(host, _MAIN, 0):
        if found := _MODE.match(line):
            mode, source = found[1], path
        elif (log := _WRITES_FILE.match(line)) and not log[1].startswith("/dev/"):
            yield log[1], mode, source


def _read_config(host: HostReader, glob: str, depth: int) -> Iterator[tuple[str, str]]:
    for path, text in host.files(glob).items():
        for line in without_comments(text):
            if (include := _INCLUDE.match(line)) and depth < _MOST_INCLUDES:
                yield from _read_config(host, include[1] or include[2], depth + 1)
            else:
                yield path, line
