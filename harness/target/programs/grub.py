"""GRUB and the kernel's command line. grub.cfg is generated, so a line written into it does not last."""

import re
from collections.abc import Iterator, Mapping

from harness.oval.readings import ProgramAnswer, Reading, SettingQuery
from harness.target.programs.base import NOW, Asker, NoAnswer, Program, on_failure, without_comments

_MENUS = ("/boot/grub/grub.cfg", "/boot/grub2/grub.cfg")
_ENTRIES = "/boot/loader/entries/*.conf"
_DEFAULTS = ("/etc/default/grub", "/etc/default/grub.d/*.cfg")
_KEPT_BY_GENERATING = ("/etc/grub.d/*", "/boot/grub*/custom.cfg")
_IS_INSTALLED = "command -v grub-mkconfig grub2-mkconfig || command -v grub2-mkconfig || true"
_VERIFY = f"""
for file in {" ".join(_DEFAULTS)}; do [ ! -f "$file" ] || {{ {on_failure('sh -n "$file"')} }}; done
check=$(command -v grub-script-check || command -v grub2-script-check) || exit 0
for file in {" ".join(_MENUS)}; do [ ! -f "$file" ] || {{ {on_failure('"$check" "$file"')} }}; done
"""
# Only once a boot has read the menu as it is.
_RUNNING = """
[ -z "$(find "$@" -newermt "@$(sed -n 's/^btime //p' /proc/stat)")" ] && cat /proc/cmdline || true
"""
_ASSIGNMENT = re.compile(
    r"""^[ \t]*(?:export\s+)?(\w+)=(?:"([^"]*)"|'([^']*)'|([^\s"']*))[ \t]*(?:#.*)?$""", re.M
)
_VARIABLE = re.compile(r"\$\{(\w+)\}|\$(\w+)")
_LINE_VARIABLES = ("GRUB_CMDLINE_LINUX", "GRUB_CMDLINE_LINUX_DEFAULT")
_KERNEL_LINE = re.compile(r"^\s*(?:linux(?:16|efi)?\s+\S+|options)\s(.*)", re.MULTILINE)
_HAS_ARGUMENTS = re.compile(r"\s*(?:linux|options|GRUB_CMDLINE_LINUX|kernelopts)")
_ARGUMENT = re.compile(r"(?<![\w./=-])([a-z][\w.-]*)(?:=([^\s\"']*))?(?=[\s\"']|$)")
_GENERATED = "once grub.cfg is generated again"


class Grub(Program):
    name = "grub"
    files = (*_DEFAULTS, "/boot/grub*/grub.cfg", "/boot/grub*/user.cfg", _ENTRIES)
    kinds = ("file",)
    load_script = _VERIFY

    def answer(self, query: SettingQuery, host: Asker) -> ProgramAnswer | None:
        if not self.reads(query.path):
            return None
        if not host.lines(_IS_INSTALLED) and not host.files(_ENTRIES):
            if query.kind == "file" and not host.files(query.path):
                return None
            void = Reading(None, when=f"to read {query.path}", is_void=True)
            return ProgramAnswer("the host", "GRUB", None, [void], "command -v grub-mkconfig", "")
        if _HAS_ARGUMENTS.match(query.last_line):
            return self._of_argument(query, host)
        if query.kind == "text" and query.path in _MENUS:
            return self._of_command(query, host)
        return None

    def _of_argument(self, query: SettingQuery, host: Asker) -> ProgramAnswer | None:
        # The line may be the host's own, with other arguments. The test needs the one that it is about.
        for asked in reversed(list(_ARGUMENT.finditer(query.line))[-40:]):
            without = query.line[: asked.start()] + query.line[asked.end() :]
            if not query.accepts(without) and not _HAS_ARGUMENTS.match(asked[0]):
                break
        else:
            return None
        readings = []
        for arguments, source, when in _command_lines(host):
            found = [each for each in _ARGUMENT.finditer(arguments) if each[1] == asked[1]][-1:]
            value = (found[0][2] or "set") if found else None
            written = found[0][0] if found else ""
            line = query.line[: asked.start()] + written + query.line[asked.end() :]
            readings.append(Reading(value, source, when, [line]))
        if not readings:
            return None
        return ProgramAnswer("kernel", asked[1], asked[2] or "it set", readings)

    def _of_command(self, query: SettingQuery, host: Asker) -> ProgramAnswer | None:
        asked = re.match(r"(?:set\s+)?(\w+)", query.last_line)
        if asked is None:
            return None
        pattern = re.compile(rf"^[^#\n]*?((?:set\s+)?\b{asked[1]}\b.*)", re.MULTILINE)
        in_menu = _first_match(pattern, host.files(query.path))
        if in_menu is None:
            return ProgramAnswer(self.name, asked[1], None, [Reading(None)])
        generated_from = _first_match(pattern, host.files(*_KEPT_BY_GENERATING))
        if generated_from is None:
            return ProgramAnswer(self.name, asked[1], "it in /etc/grub.d", [Reading(None, when=_GENERATED)])
        lines = pattern.findall(host.files(query.path)[query.path])
        return ProgramAnswer(self.name, asked[1], None, [Reading("set", generated_from, lines=lines)])


def _first_match(pattern: re.Pattern[str], files: Mapping[str, str]) -> str | None:
    return next((path for path, text in files.items() if pattern.search(text)), None)


def _command_lines(host: Asker) -> Iterator[tuple[str, str | None, str]]:
    """Each with its source, and when it holds."""
    menus = host.files(_ENTRIES, *_MENUS)
    for path, text in menus.items():
        kernel = _KERNEL_LINE.search(text)
        if kernel and "$" not in kernel[1]:
            yield kernel[1], path, "at the next boot"
            break

    if host.lines(_IS_INSTALLED):
        yield *_from_defaults(host.files(*_DEFAULTS)), _GENERATED

    if host.boots and menus and (running := host.output(_RUNNING, *menus).strip()):
        yield running, None, NOW


def _from_defaults(files: Mapping[str, str]) -> tuple[str, str | None]:
    """They are shell scripts. A probe may not run them, and so follows only plain assignments."""
    variables = dict.fromkeys(_LINE_VARIABLES, "")
    source = None
    for path, text in files.items():
        joined = text.replace("\\\n", "")
        commands = without_comments(_ASSIGNMENT.sub("", joined))
        if commands and re.search(r"GRUB_CMDLINE_LINUX|^\s*(?:\.|source)\s", joined, re.MULTILINE):
            raise NoAnswer(f"{path} has the command `{commands[0]}`")
        for name, *spellings in _ASSIGNMENT.findall(joined):
            value = "".join(spellings)
            variables[name] = _VARIABLE.sub(lambda used: variables.get(used[1] or used[2], ""), value)
            if name in _LINE_VARIABLES:
                source = path
    arguments = " ".join(variables[name] for name in _LINE_VARIABLES)
    if "$" in arguments or "`" in arguments:
        raise NoAnswer(f"{source} works out the command line")
    return arguments, source
