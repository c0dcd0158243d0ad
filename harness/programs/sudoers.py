"""The syntax of sudoers, and its edits.

A `Defaults` statement has a list of options, and may take several lines. An edit first gives its option a
statement of its own, which changes nothing for sudo, and then treats that like a line of any other file.
"""

import re
from collections.abc import Iterator, Sequence

from msgspec.structs import replace

from harness.oval.line_matcher import LineMatcher
from harness.oval.paths import FoundLine
from harness.oval.samples import Sample
from harness.programs.edits import Edit, NeedsPerson, Stage, command, literal
from harness.programs.formats import Format, WantedLine, first_accepted, if_scanned, pattern_for

_QUOTED = r'"(?:[^"\\]|\\.)*"'
_NAMES = rf'(?:{_QUOTED}|\\.|[^,"\\\s])+'
_DEFAULTS = re.compile(
    rf"\s*Defaults([:@>!]\s*{_NAMES}(?:\s*,\s*{_NAMES})*)?\s+((?:{_QUOTED}|\\.|[^#\\])*)", re.DOTALL
)
OPTION = re.compile(rf"(!?)\s*([a-z_][a-z0-9_]*)(?:\s*([+-]?=)\s*({_QUOTED}|(?:\\.|[^,\s])*))?")
"""Its groups are an option's `!`, its name, its operator and its value."""
_CONTINUATION = re.compile(rf"\s*(?:,\s*)?{OPTION.pattern}\s*(?:[,\\#].*)?")
_TAG = re.compile(r"\bNO[A-Z]+\s*:\s*")

_GAP = r"(\s|\\\n)"
"""For sed: a space, or the break before a line that continues this one."""
_SCOPE_NAME = r'("[^"]*"|\\[^\n]|[^,"\\[:space:]])+'
_ANY_SCOPE = rf"([:@>!]\s*{_SCOPE_NAME}({_GAP}*,{_GAP}*{_SCOPE_NAME})*)?"
# The marks are: 1 after the scope, 2 for a comma between options, 3 for one at which the statement ends.
_OWN_STATEMENT = r"""# own_statement OPTION FILE...: give it a `Defaults` of its own, of the same scope.
own_statement() {
    local gap='(\s|\\\n)' quoted='"([^"\\]|\\.)*"' option name
    option="(!|$gap)*$1\\b" name="($quoted|\\\\[^\\n]|[^,\"\\\\[:space:]])+"; shift
    edit_statements 's/^\s*Defaults\b([:@>!]\s*'"$name($gap*,$gap*$name)*"')?/&\x01/; T
        :comma; s/(\x01('"$quoted"'|\\.|[^"\\#])*),/\1\x02/; t comma
        s/\x02('"$option"')/\x03\1/g; s/([\x01\x03]'"$option"'[^\x02\x03]*)\x02/\1\x03/g
        s/(\s*\\\n\s*)?\x03'"$gap"'*/\x03 /g; s/\x02/,/g
        :scope; s/^([^\x01]*)(\x01.*)\x03/\1\2\n\1/; t scope; s/\x01//' "$@"
}"""


class Sudoers(Format):
    def complete_line(self, sample: Sample, matcher: LineMatcher) -> Sample | None:
        """Keep only the option that the check is about, and of its value only what the check read."""
        read = matcher.read(sample.text)
        for scope, option in () if sample.has_placeholder else parse_defaults(sample.text):
            start = f"Defaults{scope or ''}"
            lines = [f"{start} {option[0].strip()}"]
            words = re.split(r"[\s,\\]+", (option[4] or "").strip('"'))
            if read and len(words) > 1 and read.get("subexpression") == words[0]:
                lines.insert(0, f"{start} {option[2]}{option[3]}{words[0]}")
            if line := first_accepted(matcher, *lines):
                return super().complete_line(line, matcher)
        return super().complete_line(sample, matcher)

    def advice(self, matcher: LineMatcher, line: str) -> str | None:
        if any(len(list(parse_defaults(item.get("text")))) > 1 for item in matcher.failing.items):
            return "Keep the line's other options."
        return None

    def setting_pattern(self, line: str) -> str | None:
        """Match the statements that start with this option, in the same scope. Those of a list add up."""
        match list(parse_defaults(line)):
            case [(scope, option)] if option[3] in (None, "="):
                sets = rf"{option[2]}{_GAP}*(=|#|$)"
                return rf"^\s*Defaults{literal(scope or '')}{_GAP}+(!|{_GAP})*{sets}"
        return None

    def file_for(self, matcher: LineMatcher, line: str) -> str | None:
        """Prefer the main file, whose end comes after every drop-in."""
        return if_scanned("/etc/sudoers", matcher)

    def set_line(self, wanted: WantedLine) -> list[Edit]:
        if self.setting_pattern(wanted.text) is None:
            return super().set_line(wanted)
        names = [option[2] for _, option in parse_defaults(wanted.text)]
        return [_own_statements(names, self.files_with_setting(wanted)), *super().set_line(wanted)]

    def replace_existing(self, wanted: WantedLine) -> list[str]:
        """The line that was found may start with another option, which has since been split off."""
        is_option = self.setting_pattern(wanted.text)
        return super().replace_existing(replace(wanted, found=None) if is_option else wanted)

    def add_missing(self, wanted: WantedLine) -> list[str]:
        return [command("make_file", wanted.path, "440"), *super().add_missing(wanted)]

    def remove_line(self, matcher: LineMatcher, found: FoundLine) -> list[Edit]:
        pattern = pattern_for(found)
        if options := _forbidden_options(matcher, found.text):
            return self._drop_options(options, matcher, found.path)
        if found.text.lstrip().startswith("Defaults"):
            return super().remove_line(matcher, found)
        for tag in _TAG.findall(found.text):
            if not matcher.matches(found.text.replace(tag, "")):
                name = tag.partition(":")[0].strip()
                drop = command("edit", rf"/^\s*#/! {{ /{pattern}/ s/\b{name}\s*:\s*//g }}", found.path)
                return [Edit(f"Take {name} out of {found.path}.", (drop,)), *self.reload("")]
        raise NeedsPerson(f"Decide what should replace the right `{found.text.strip()}` in {found.path}.")

    def remove_repeats(self, matcher: LineMatcher, lines: Sequence[FoundLine]) -> list[Edit]:
        options = _forbidden_options(matcher, lines[0].text)
        if len(options) != 1:
            return super().remove_repeats(matcher, lines)
        scope, option = options[0]
        alone = [replace(line, text=f"Defaults{scope or ''} {option[0]}") for line in lines]
        paths = list(dict.fromkeys(line.path for line in lines))
        return [_own_statements([option[2]], paths), *super().remove_repeats(matcher, alone)]

    def reload(self, line: str) -> list[Edit]:
        check = "! command -v visudo >/dev/null || visudo --check --quiet --file=/etc/sudoers"
        return [Edit("Check sudo's files.", (check,), Stage.LOAD)]

    def _drop_options(
        self, options: Sequence[tuple[str | None, re.Match[str]]], matcher: LineMatcher, path: str
    ) -> list[Edit]:
        """Drop them in every scope in which the check minds them. It may report only one to a file."""
        edits = [_own_statements([option[2] for _, option in options], [path])]
        for scope, option in options:
            text = option[0].strip()
            scopes = literal(scope or "")
            if all(matcher.matches(f"Defaults{each} {text}") for each in ("", ":x")):
                scopes = _ANY_SCOPE
            own = rf"{'!' + _GAP + '*' if option[1] else ''}{option[2]}\b"
            if option[3]:
                own += rf"{_GAP}*{literal(option[3])}{_GAP}*{literal(option[4])}"
            script = rf"/^\s*Defaults{scopes}{_GAP}+{own}/ s/^/# /Mg"
            edits.append(Edit(f"Take {text} out of {path}.", (command("edit_statements", script, path),)))
        return [*edits, *self.reload("")]


def parse_defaults(line: str) -> Iterator[tuple[str | None, re.Match[str]]]:
    """Yield each `OPTION` of a `Defaults` statement with its scope, such as `:alice`."""
    if defaults := _DEFAULTS.match(re.sub(r"\\(\n|$)", " ", line)):
        for option in OPTION.finditer(defaults[2]):
            yield defaults[1], option


def _forbidden_options(matcher: LineMatcher, text: str) -> list[tuple[str | None, re.Match[str]]]:
    """Return the options that the check matches by themselves. The line may continue another."""
    if not _DEFAULTS.match(text) and _CONTINUATION.fullmatch(text):
        text = f"Defaults {text}"
    return [
        (scope, option)
        for scope, option in parse_defaults(text)
        if matcher.matches(f"Defaults{scope or ''} {option[0].strip()}")
        and not matcher.matches(f"Defaults{scope or ''} x")
    ]


def _own_statements(names: Sequence[str], files: Sequence[str]) -> Edit:
    commands = tuple(command("own_statement", name, *files) for name in names)
    purpose = f"Part {' and '.join(names)} from any other option."
    return Edit(purpose, commands, functions=(_OWN_STATEMENT,))
