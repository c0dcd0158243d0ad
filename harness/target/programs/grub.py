"""GRUB and the kernel's command line. grub.cfg is generated, so a line written into it does not last."""

import re
from collections.abc import Iterator, Mapping
from posixpath import basename

from harness.oval.readings import ProgramAnswer, Reading, SettingQuery
from harness.target.programs.base import NOW, Asker, NoAnswer, Program, on_failure, without_comments

_MENUS = ("/boot/grub/grub.cfg", "/boot/grub2/grub.cfg")
_ENTRIES = "/boot/loader/entries/*.conf"
_ENVIRONMENT = "/boot/grub*/grubenv"
_DEFAULTS = ("/etc/default/grub", "/etc/default/grub.d/*.cfg")
_KEPT_BY_GENERATING = ("/etc/grub.d/*", "/boot/grub*/custom.cfg")
_GENERATOR = "command -v grub-mkconfig || command -v grub2-mkconfig || true"
_READS_DROP_INS = 'grep -F default/grub.d "$1" || true'  # Debian has added that.
_VERIFY = f"""
for file in {" ".join(_DEFAULTS)}; do [ ! -f "$file" ] || {{ {on_failure('sh -n "$file"')} }}; done
check=$(command -v grub-script-check || command -v grub2-script-check) || exit 0
for file in {" ".join(_MENUS)}; do [ ! -f "$file" ] || {{ {on_failure('"$check" "$file"')} }}; done
"""
# A command in backquotes or in `$(...)` runs in a shell of its own, and so sets no variable of ours.
_COMMAND = r"`[^`]*`|\$\((?:[^()]|\([^()]*\))*\)"
_WORD_PART = re.compile(rf""""(?>{_COMMAND}|\\.|[^"])*+"|'[^']*'|{_COMMAND}|[^\s"'`;&|]""")
_ASSIGNMENT = re.compile(
    rf"^[ \t]*(?:export\s+)?(\w+)=((?:{_WORD_PART.pattern})*+)[ \t]*;?[ \t]*(?:#.*)?$", re.MULTILINE
)
_SHELL_VARIABLE = re.compile(r"(\\)?\$(?:(\w+)|\{(\w+)(?::([+-])([^{}]*))?\})")
_GRUB_VARIABLE = re.compile(r"\$\{?(\w+)\}?")
_LINE_VARIABLES = ("GRUB_CMDLINE_LINUX", "GRUB_CMDLINE_LINUX_DEFAULT")
_KERNEL_LINE = re.compile(r"^[ \t]*linux(?:16|efi)?[ \t]+\S+(.*)", re.MULTILINE)
_READS_ENTRIES = re.compile(r"^[ \t]*(?:blscfg|bls_import)\b", re.MULTILINE)
_SET_IN_MENU = re.compile(r"""^[ \t]*set[ \t]+(\w+)=["']?([^"'\n]*)""", re.MULTILINE)
_HAS_ARGUMENTS = re.compile(r"\s*(?:linux|options|GRUB_CMDLINE_LINUX|kernelopts)")
_ARGUMENT = re.compile(r"(?<![\w./=${-])([a-z][\w.-]*)(?:=([^\s\"']*))?(?=[\s\"']|$)")
_GENERATED = "once grub.cfg is generated again"


class Grub(Program):
    name = "grub"
    files = (*_DEFAULTS, "/boot/grub*/grub.cfg", "/boot/grub*/user.cfg", _ENVIRONMENT, _ENTRIES)
    load_script = _VERIFY

    def answer(self, query: SettingQuery, host: Asker) -> ProgramAnswer | None:
        if not host.lines(_GENERATOR) and not host.files(_ENTRIES):
            unread = Reading(None, when=f"to read {query.path}")
            return ProgramAnswer("the host", "GRUB", None, [unread], "command -v grub-mkconfig", "")
        if _HAS_ARGUMENTS.match(query.last_line):
            return self._of_argument(query, host)
        if query.path in _MENUS:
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
        for arguments, source, when in _command_lines(query, host):
            found = [each for each in _ARGUMENT.finditer(arguments) if each[1] == asked[1]][-1:]
            value = (found[0][2] or "set") if found else None
            written = found[0][0] if found else ""
            line = query.line[: asked.start()] + written + query.line[asked.end() :]
            readings.append(Reading(value, source, when, [line]))
        if not readings:
            return None
        return ProgramAnswer("kernel", asked[1], asked[2] or "it set", readings)

    def _of_command(self, query: SettingQuery, host: Asker) -> ProgramAnswer | None:
        asked = re.match(r"\s*(?:set\s+)?(\w+)", query.line)
        if asked is None:
            return None
        pattern = re.compile(rf"^[^#\n]*?((?:set\s+)?\b{asked[1]}\b.*)", re.MULTILINE)
        in_menu = _first_match(pattern, host.files(query.path))
        if in_menu is None:
            return ProgramAnswer(self.name, asked[1], None, [Reading(None)])
        generated_from = _first_match(pattern, host.files(*_KEPT_BY_GENERATING))
        if generated_from is None:
            return ProgramAnswer(self.name, asked[1], "it in /etc/grub.d", [Reading(None, when=_GENERATED)])
        menu = host.files(query.path)[query.path]
        lines = [menu] if "\n" in query.line.strip() else pattern.findall(menu)
        return ProgramAnswer(self.name, asked[1], None, [Reading("set", generated_from, lines=lines)])


def _first_match(pattern: re.Pattern[str], files: Mapping[str, str]) -> str | None:
    return next((path for path, text in files.items() if pattern.search(text)), None)


def _command_lines(query: SettingQuery, host: Asker) -> Iterator[tuple[str, str | None, str]]:
    """Each with its source, and when it holds."""
    menus = host.files(*_MENUS)
    menu = "".join(menus.values())
    # With no kernel in the menu, the entries are read by a menu elsewhere, or by another boot loader.
    entries = host.files(_ENTRIES) if _READS_ENTRIES.search(menu) or not _KERNEL_LINE.search(menu) else {}
    environment = host.files(_ENVIRONMENT) if entries else {}
    if entries:
        yield *_from_entries(entries, _variables(menu, "".join(environment.values()))), "at the next boot"
    else:
        for path, text in menus.items():
            kernel = _KERNEL_LINE.search(text)
            if kernel and "$" not in kernel[1]:
                yield kernel[1], path, "at the next boot"
                break

    # Entries keep their arguments when the menu is generated again, unless one asks for new ones.
    generator = host.lines(_GENERATOR)
    if generator and (not entries or query.path.startswith(_DEFAULTS[0])):
        defaults = _DEFAULTS if host.lines(_READS_DROP_INS, generator[0]) else _DEFAULTS[:1]
        yield *_from_defaults(host.files(*defaults)), _GENERATED

    if (menus or entries) and host.has_booted_with(*menus, *entries, *environment):
        yield host.output("cat /proc/cmdline").strip(), None, NOW


def _variables(menu: str, environment: str) -> dict[str, str]:
    """Return GRUB's variables. The menu sets those that grubenv lacks."""
    variables = dict(re.findall(r"^(\w+)=(.+)", environment, re.MULTILINE))
    # Of `default`, the first is for a single boot and the last is the lasting one.
    return dict(_SET_IN_MENU.findall(menu)) | variables


def _from_entries(entries: Mapping[str, str], variables: Mapping[str, str]) -> tuple[str, str]:
    """Return the arguments and the file of the Boot Loader Specification entry that boots by default."""

    def expanded(text: str) -> str:
        if "$kernelopts" in text and "kernelopts" not in variables:
            raise NoAnswer("the grubenv that has `kernelopts` was not found")
        return _GRUB_VARIABLE.sub(lambda used: variables.get(used[1], ""), text)

    def values(path: str, key: str) -> list[str]:
        return re.findall(rf"^[ \t]*{key}[ \t]+(.*\S)", entries[path], re.MULTILINE)

    # The newest comes first, and so the rescue entry, whose version is 0, comes last.
    ordered = sorted((path for path in entries if values(path, "linux")), key=_version, reverse=True)
    if not ordered:
        raise NoAnswer("no boot entry has a kernel")
    default = expanded(variables.get("default", "$saved_entry"))
    chosen = ordered[0]
    for index, path in enumerate(ordered):
        if default in (str(index), basename(path).removesuffix(".conf"), *values(path, "title")):
            chosen = path
            break
    options = values(chosen, "options") or [variables.get("default_kernelopts", "")]
    if len(options) > 1:
        raise NoAnswer(f"{chosen} has several `options`, and not every boot loader reads them all")
    return expanded(options[0]), chosen


def _version(path: str) -> list[str]:
    parts = re.findall(r"\d+|[A-Za-z]+", basename(path).removesuffix(".conf"))
    # As in rpm, a number is newer than a word.
    return [f"1{part:0>40}" if part.isdecimal() else f"0{part}" for part in parts]


def _from_defaults(files: Mapping[str, str]) -> tuple[str, str | None]:
    """They are shell scripts. A probe may not run them, and so follows only plain assignments."""
    variables = dict.fromkeys(_LINE_VARIABLES, "")
    source = None
    for path, text in files.items():
        joined = text.replace("\\\n", "")
        commands = without_comments(_ASSIGNMENT.sub("", joined))
        if commands and re.search(r"GRUB_CMDLINE_LINUX|^\s*(?:\.|source)\s", joined, re.MULTILINE):
            raise NoAnswer(f"{path} has the command `{commands[0]}`")
        for name, word in _ASSIGNMENT.findall(joined):
            variables[name] = _value(word, variables)
            if name in _LINE_VARIABLES:
                source = path
    arguments = " ".join(variables[name] for name in _LINE_VARIABLES)
    if "$" in arguments or "`" in arguments:
        raise NoAnswer(f"{source} works out the command line")
    return arguments, source


def _value(word: str, variables: Mapping[str, str]) -> str:
    """Expand a shell word. What only a command could tell is left in, with its `$` or its backquotes."""

    def expanded(used: re.Match[str]) -> str:
        if used[1]:  # It is left for GRUB to expand, as tuned does with its further arguments.
            return ""
        value = variables.get(used[2] or used[3], "")
        if used[4] == ("+" if value else "-"):
            return _SHELL_VARIABLE.sub(expanded, used[5])
        return value

    pieces = re.findall(r"""'([^']*)'|"((?:\\.|[^"])*)"|([^'"]+)""", word)
    return "".join(literal + _SHELL_VARIABLE.sub(expanded, quoted + bare) for literal, quoted, bare in pieces)
