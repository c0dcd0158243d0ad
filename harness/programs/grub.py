"""GRUB and the kernel's command line.

Arguments are set in GRUB's defaults. grub.cfg is generated, so a line written into it does not last.
"""

import re
from collections.abc import Iterator, Mapping, Sequence
from posixpath import basename

from harness.config.answers import Answers
from harness.oval.line_matcher import LineMatcher
from harness.oval.paths import FoundLine
from harness.oval.readings import ProgramAnswer, Reading, SettingQuery
from harness.oval.samples import PLACEHOLDER, Sample
from harness.programs.answers import Place, Topic, digest, secret
from harness.programs.base import NOW, Program, without_comments
from harness.programs.edits import (
    WITH_NEXT_LINES,
    Edit,
    Glob,
    NeedsPerson,
    Stage,
    command,
    grep,
    literal,
    replacement,
)
from harness.programs.formats import (
    WantedLine,
    first_accepted,
)
from harness.programs.reader import HostReader, NoAnswer, on_failure

_MENUS = ("/boot/grub/grub.cfg", "/boot/grub2/grub.cfg")
_ENTRIES = "/boot/loader/entries/*.conf"
_ENVIRONMENT = "/boot/grub*/grubenv"
_MAIN = "/etc/default/grub"
_DEFAULTS = (_MAIN, Glob(f"{_MAIN}.d/*.cfg"))
_KEPT_BY_GENERATING = ("/etc/grub.d/*", "/boot/grub*/custom.cfg")
_PASSWORD_SCRIPT = "/etc/grub.d/02_password"
_BOOT_USER = "bootadmin"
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
_HAS_ARGUMENTS = re.compile(r"\s*(?:GRUB_CMDLINE_LINUX\w*=|linux\w*\s|options\s|kernelopts=|\S*/vmlinuz)")
"""The start of a line that has the kernel's arguments, in any of GRUB's files."""
_ARGUMENT = re.compile(r"(?<![\w./=${-])([a-z][\w.-]*)(?:=([^\s\"']*))?(?=[\s\"']|$)")
_AFTER_GENERATING = "once grub.cfg is generated again"
_SAFE_ARGUMENT = re.compile(r"[a-z][\w.-]*(?:=[\w.,:+-]+)?")
"""One that needs no quoting, and so may be written."""
_ANY_LINE = r"/^\s*GRUB_CMDLINE_LINUX(_DEFAULT)?=/"
_JOINED = rf"{WITH_NEXT_LINES}; s/\\\n//g"
_EDGES = "\"' "
_EDGE = f"[{_EDGES}]"


class Grub(Program):
    name = "grub"
    files = (*_DEFAULTS, "/boot/grub*/grub.cfg", "/boot/grub*/user.cfg", _ENVIRONMENT, _ENTRIES)
    editable_files = (f"{_MAIN}*", "/boot/*grub*", "/boot/loader/*", "/boot/*/user.cfg")
    override_globs = _DEFAULTS
    load_script = _VERIFY

    def effective(self, query: SettingQuery, host: HostReader) -> ProgramAnswer | None:
        if not host.lines(_GENERATOR) and not host.files(_ENTRIES):
            unread = Reading(None, when=f"to read {query.path}")
            return ProgramAnswer("the host", "GRUB", None, [unread], "command -v grub-mkconfig", "")
        if _HAS_ARGUMENTS.match(query.last_line):
            return self._argument_in_force(query, host)
        if query.path in _MENUS:
            return self._command_in_force(query, host)
        return None

    def _argument_in_force(self, query: SettingQuery, host: HostReader) -> ProgramAnswer | None:
        # The line may be the host's own, with other arguments. The test needs the one that it is about.
        for asked in reversed(list(_ARGUMENT.finditer(query.line))[-40:]):
            without = query.line[: asked.start()] + query.line[asked.end() :]
            if not query.accepts(without) and not _HAS_ARGUMENTS.match(f"{asked[0]} "):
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

    def _command_in_force(self, query: SettingQuery, host: HostReader) -> ProgramAnswer | None:
        asked = re.match(r"\s*(?:set\s+)?(\w+)", query.line)
        if asked is None:
            return None
        pattern = re.compile(rf"^[^#\n]*?((?:set\s+)?\b{asked[1]}\b.*)", re.MULTILINE)
        in_menu = _first_match(pattern, host.files(query.path))
        if in_menu is None:
            return ProgramAnswer(self.name, asked[1], None, [Reading(None)])
        generated_from = _first_match(pattern, host.files(*_KEPT_BY_GENERATING))
        if generated_from is None:
            return ProgramAnswer(
                self.name, asked[1], "it in /etc/grub.d", [Reading(None, when=_AFTER_GENERATING)]
            )
        menu = host.files(query.path)[query.path]
        lines = [menu] if "\n" in query.line.strip() else pattern.findall(menu)
        return ProgramAnswer(self.name, asked[1], None, [Reading("set", generated_from, lines=lines)])

    def complete_line(self, sample: Sample, matcher: LineMatcher) -> Sample | None:
        """Leave the other arguments open. A copy of the line must not lose the host's own."""
        arguments = _wanted_arguments(matcher, sample.text)
        start = _HAS_ARGUMENTS.match(sample.text)
        if start and _forbidden_arguments(matcher, sample.text):
            return Sample(sample.text, has_placeholder=True, template=f'{start[0]}"..."')
        if not (arguments and start):
            return sample
        if not start[0].strip().startswith("GRUB_"):
            return Sample(sample.text, has_placeholder=True, template=f"... {' '.join(arguments)}")
        closed = first_accepted(matcher, sample.text + '"' * (sample.text.count('"') % 2)) or sample
        return Sample(closed.text, has_placeholder=True, template=f'{start[0]}"... {" ".join(arguments)}"')

    def advice(self, matcher: LineMatcher, line: str) -> str | None:
        if (matcher.path or "").startswith(_MAIN):
            dropped = "".join(f"Drop {argument}. " for argument in _forbidden_arguments(matcher, line))
            generate = "Then generate the menu again, with update-grub or grubby."
            return f"{dropped}Keep any other arguments. {generate}"
        if _wanted_arguments(matcher, line):
            return f"That file is generated. Set the argument in {_MAIN}, and run update-grub or grubby."
        return "That file is generated, from /etc/grub.d by update-grub, or by grub2-setpassword."

    def check_editable(self, matcher: LineMatcher, path: str, line: str) -> None:
        if re.search("password|superusers", line + matcher.pattern, re.IGNORECASE):
            raise NeedsPerson("Choose a user and a password for the boot loader.")
        if not path.startswith(_MAIN) and not _wanted_arguments(matcher, line):
            raise NeedsPerson(
                f"Decide what in /etc/grub.d should change, since {path} is generated from that."
            )

    def edits_one_option(self, line: str) -> bool:
        return True

    def set_line(self, wanted: WantedLine) -> list[Edit]:
        arguments = _wanted_arguments(wanted.matcher, wanted.text)
        if forbidden := _forbidden_arguments(wanted.matcher, wanted.text):
            return _drop_arguments(forbidden)
        if not arguments:
            # To replace a line of arguments would lose the host's own.
            if PLACEHOLDER in wanted.text.split()[-1] or _HAS_ARGUMENTS.match(wanted.text):
                raise NeedsPerson(f"Choose the value for `{wanted.text}` in {wanted.path}.")
            return [_require_grub(), *super().set_line(wanted), _generate()]
        edits = [_require_grub()]
        for argument in arguments:
            edits += [_add_argument(argument), _generate(f"--args={argument}")]
        return edits

    def remove_line(self, matcher: LineMatcher, found: FoundLine) -> list[Edit]:
        if arguments := _wanted_arguments(matcher, found.text):
            return _drop_arguments(arguments)
        return [*super().remove_line(matcher, found), _generate()]


class BootPassword(Topic):
    program = "grub"
    keys = ("boot_password_hash_env", "boot_user")
    question = "Which password guards the boot menu? The host will still boot without one."
    globs = ("/boot/*/grub.cfg",)
    line_start = r"password|set\s+superusers|export\s+superusers"

    def wanted(self, answers: Answers) -> Mapping[str, str]:
        if answers.boot_password_hash_env is None:
            return {}
        hashed = answers.secrets().get(answers.boot_password_hash_env)
        wanted = {"superusers": answers.boot_user or _BOOT_USER}
        return wanted | {"hash": digest(hashed)} if hashed else wanted

    def current(self, place: Place, answers: Answers, host: HostReader) -> Mapping[str, str]:
        menu = host.files(place.path).get(place.path, "")
        user = dict(_SET_IN_MENU.findall(menu)).get("superusers", "")
        hashes = dict(re.findall(r"^\s*password_pbkdf2\s+(\S+)\s+(\S+)", menu, re.MULTILINE))
        return {"superusers": user, "hash": digest(hashes[user]) if user in hashes else ""}

    def obstacle(self, place: Place, host: HostReader) -> str | None:
        if host.files(place.path) and host.lines(_GENERATOR):
            return None
        return f"The rule reads {place.path}, and no GRUB on this host boots from that file."

    def edits(self, place: Place, answers: Answers) -> list[Edit]:
        """Every generated entry has `$menuentry_id_option`, so that keeps them all free to boot."""
        assert answers.boot_password_hash_env
        wanted = self.wanted(answers)
        lines = (
            "#!/bin/sh",
            'exec tail -n +3 "$0"',
            'menuentry_id_option="--unrestricted $menuentry_id_option"',
            f'set superusers="{wanted["superusers"]}"',
            "export superusers",
            f"password_pbkdf2 {wanted['superusers']} %s\n",
        )
        write = command("printf", "\n".join(lines)) + f" {secret(answers.boot_password_hash_env)}"
        commands = (command("make_file", _PASSWORD_SCRIPT, "700"), f"{write} >{_PASSWORD_SCRIPT}")
        purpose = f"Guard the menu with ${answers.boot_password_hash_env} ({wanted.get('hash', 'unset')})."
        return [Edit(purpose, commands), _generate()]


def _first_match(pattern: re.Pattern[str], files: Mapping[str, str]) -> str | None:
    return next((path for path, text in files.items() if pattern.search(text)), None)


def _command_lines(query: SettingQuery, host: HostReader) -> Iterator[tuple[str, str | None, str]]:
    """Yield each command line that the kernel has or will get, with its file and when it holds."""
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
    if generator and (not entries or query.path.startswith(_MAIN)):
        defaults = _DEFAULTS if host.lines(_READS_DROP_INS, generator[0]) else _DEFAULTS[:1]
        yield *_from_defaults(host.files(*defaults)), _AFTER_GENERATING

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
    """Return the arguments in the defaults, and their file. Only plain assignments are followed."""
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


def _forbidden_arguments(matcher: LineMatcher, line: str) -> list[str]:
    """Return the arguments that the check wants the line to be without."""
    start = _HAS_ARGUMENTS.match(line)
    if start is None or not matcher.accepts(f'{start[0]}"quiet"'):
        return []
    named = _SAFE_ARGUMENT.findall(re.sub(r"\\[a-zA-Z]|\.[*+]", " ", matcher.pattern).replace("\\", ""))
    return [word for word in named if not matcher.accepts(f'{start[0]}"{word}"')]


def _wanted_arguments(matcher: LineMatcher, line: str) -> list[str]:
    """Return the line's arguments that the check is about."""
    start = _HAS_ARGUMENTS.match(line)
    if start is None:
        return []
    present = re.findall(r"""[^\s"']+""", line[start.end() :])
    needed = matcher.required_words(line)
    return [word for word in present if _SAFE_ARGUMENT.fullmatch(word) and word.partition(",")[0] in needed]


def _require_grub() -> Edit:
    return Edit("A host without GRUB gets no files for it.", (f"[ -f {_MAIN} ] || stop 'There is no GRUB.'",))


def _add_argument(argument: str) -> Edit:
    name, new = literal(argument.partition("=")[0]), replacement(argument)
    own_line = r'^\s*GRUB_CMDLINE_LINUX="'
    mend = rf"{_ANY_LINE} {{ {_JOINED}; s/({_EDGE}|^[^=]*=){name}(=[^{_EDGES}]*)?({_EDGE}|$)/\1{new}\3/g }}"
    quoted = r"""s/^([^=]*=)([^"' ]*)$/\1"\2"/"""
    append = rf"""s/["'](\s*|\s+#.*)$/ {new}&/; s/^([^=]*=["']) /\1/"""
    add = rf"/^\s*GRUB_CMDLINE_LINUX=/ {{ {quoted}; /{_EDGE}{literal(argument)}{_EDGE}/! {{ {append} }} }}"
    new_line = f'GRUB_CMDLINE_LINUX="$GRUB_CMDLINE_LINUX {argument}"'
    commands = (
        command("edit", mend, *_DEFAULTS),
        command("edit", add, *_DEFAULTS),
        f"{grep('-qE', own_line, _MAIN)} || {command('add_line', _MAIN, new_line)}",
    )
    return Edit(f"Give the kernel the argument {argument}.", commands)


def _drop_arguments(arguments: Sequence[str]) -> list[Edit]:
    edits = [_require_grub()]
    for argument in arguments:
        drop = rf"""s/ {literal(argument)}({_EDGE})|(["'])\s*{literal(argument)}\b ?/\1\2/g"""
        edit = command("edit", f"{_ANY_LINE} {{ {_JOINED}; {drop} }}", *_DEFAULTS)
        edits += [Edit(f"Drop the argument {argument}.", (edit,)), _generate(f"--remove-args={argument}")]
    return edits


def _generate(for_grubby: str | None = None) -> Edit:
    grubby = command("grubby", "--update-kernel=ALL", for_grubby) if for_grubby else None
    otherwise = grubby or "grub2-mkconfig -o /boot/grub2/grub.cfg"
    generate = f"if command -v update-grub >/dev/null; then update-grub; else {otherwise}; fi"
    return Edit("Generate the boot menu again.", (generate,), Stage.LOAD)
