"""modprobe: the first `install` line wins, and none counts for a module that is built in."""

from harness.core.survey import Setting
from harness.oval.line_matcher import LineMatcher
from harness.oval.readings import ProgramAnswer, Reading, SettingQuery
from harness.programs import strictness
from harness.programs.base import Program, without_comments
from harness.programs.edits import literal
from harness.programs.formats import if_scanned
from harness.programs.reader import HostReader

_FOLDERS = ("/etc", "/run", "/usr/local/lib", "/usr/lib")
# It goes on to print every alias, and fails at that without the running kernel's modules.
_CONFIG = "need modprobe; modprobe --showconfig 2>/dev/null | grep -E '^(install|blacklist) ' || true"
_BUILT_IN = """
booted && kernel=$(uname -r) || kernel='*'
sed 's,.*/,,; s,[.]ko$,,; y,-,_,' /lib/modules/$kernel/modules.builtin 2>/dev/null || true
"""


class Modprobe(Program):
    name = "modprobe"
    files = ("/etc/modprobe.conf", "*/modprobe.d/*", "*/modules-load.d/*")
    orders = {"module *": strictness.ranked("disabled", "loadable", unset="loadable")}  # noqa: RUF012
    override_globs = ("/etc/modprobe.d/*.conf",)

    def effective(self, query: SettingQuery, host: HostReader) -> ProgramAnswer | None:
        directive, module, wanted = _parse(query.last_line)
        if directive not in ("install", "blacklist"):
            return None
        setting = f"{directive} {module}"
        said = [line for line in host.lines(_CONFIG) if _parse(line)[:2] == (directive, module)]
        source = _source(directive, module, host)
        if module in host.lines(_BUILT_IN):
            reading = Reading(None, when="that counts, since that module is built into the kernel")
        elif not said:
            reading = Reading(None)
        elif (source or "").startswith("/run/"):
            reading = Reading(None, when="after boot, which empties /run")
        elif directive == "blacklist":
            reading = Reading("set", source, lines=[query.line])
        else:
            value = _parse(said[0].partition(" #")[0])[2]  # A shell runs it.
            same = ("/bin/true", "/bin/false") if _does_nothing(value) else ()
            reading = Reading(value, source, lines=query.with_value(wanted, value, *same))
        command = "modprobe --showconfig"
        return ProgramAnswer(self.name, setting, wanted or "it set", [reading], command, "\n".join(said))

    def settings(self, host: HostReader) -> list[Setting]:
        first = {
            module: rest
            for directive, module, rest in map(_parse, host.lines(_CONFIG)[::-1])
            if directive == "install"
        }
        return [
            Setting(f"module {module}", "disabled") for module, rest in first.items() if _does_nothing(rest)
        ]

    def setting_pattern(self, line: str) -> str | None:
        directive, module, _ = _parse(line)
        if directive != "install" or not module:
            return None
        return rf"^\s*install\s+{literal(module).replace('_', '[-_]')}\s"

    def file_for(self, matcher: LineMatcher, line: str) -> str | None:
        module = [*line.split(), "modules"][1]
        return if_scanned(f"/etc/modprobe.d/{module.replace('/', '')}.conf", matcher)


def _parse(line: str) -> tuple[str, str, str]:
    """Return a line's directive, its module as the kernel spells it, and the rest."""
    directive, module, rest = [*line.split(maxsplit=2), "", "", ""][:3]
    return directive, module.replace("-", "_"), rest.strip()


def _does_nothing(install_command: str) -> bool:
    return install_command.removeprefix("/usr").removeprefix("/bin/") in ("true", "false")


def _source(directive: str, module: str, host: HostReader) -> str | None:
    files = host.files(*(f"{folder}/modprobe.d/*.conf" for folder in _FOLDERS))
    # One in /run counts only if no other has the line, since a boot empties that.
    for path in sorted(files, key=lambda path: (path.startswith("/run/"), path.rpartition("/")[2])):
        if any(_parse(line)[:2] == (directive, module) for line in without_comments(files[path])):
            return path
    return None
