"""modprobe: the first `install` line wins, and none counts for a module that is built in."""

from harness.oval.readings import ProgramAnswer, Reading, SettingQuery
from harness.target.programs.base import Asker, Program, without_comments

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

    def answer(self, query: SettingQuery, host: Asker) -> ProgramAnswer | None:
        directive, module, wanted = _parts(query.last_line)
        if directive not in ("install", "blacklist"):
            return None
        setting = f"{directive} {module}"
        said = [line for line in host.lines(_CONFIG) if _parts(line)[:2] == (directive, module)]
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
            value = _parts(said[0].partition(" #")[0])[2]  # A shell runs it.
            # All of these keep the module from loading.
            is_idle = value.removeprefix("/usr").removeprefix("/bin/") in ("true", "false")
            same = ("/bin/true", "/bin/false") if is_idle else ()
            reading = Reading(value, source, lines=query.respelt(wanted, value, *same))
        command = "modprobe --showconfig"
        return ProgramAnswer(self.name, setting, wanted or "it set", [reading], command, "\n".join(said))


def _parts(line: str) -> tuple[str, str, str]:
    directive, module, rest = [*line.split(maxsplit=2), "", "", ""][:3]
    return directive, module.replace("-", "_"), rest.strip()


def _source(directive: str, module: str, host: Asker) -> str | None:
    files = host.files(*(f"{folder}/modprobe.d/*.conf" for folder in _FOLDERS))
    # One in /run counts only if no other has the line, since a boot empties that.
    for path in sorted(files, key=lambda path: (path.startswith("/run/"), path.rpartition("/")[2])):
        if any(_parts(line)[:2] == (directive, module) for line in without_comments(files[path])):
            return path
    return None
