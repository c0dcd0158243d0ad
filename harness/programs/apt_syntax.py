"""The syntax of apt.conf, and its edits.

A statement is `Name::Part "value";`. A line may have several, and one may take several lines. The last wins.
"""

import re

from harness.oval.line_matcher import LineMatcher
from harness.oval.paths import FoundLine
from harness.oval.samples import Sample
from harness.programs.edits import Edit, NeedsPerson, command, literal, replacement
from harness.programs.formats import (
    DROP_IN_NAME,
    Format,
    WantedLine,
    first_accepted,
    first_word_pattern,
    if_scanned,
    pattern_for,
)

_READ_LAST = "/etc/apt/apt.conf"
_STATEMENT = re.compile(r'([\w.:/+-]+)\s+("[^"]*"|[^\s";{}]+)\s*;')
_ANY_VALUE = r'("[^"]*"|[^[:space:]";{}]+)'
_ANY_STATEMENT = rf'[[:alnum:]][^[:space:]";{{}}]*\s+{_ANY_VALUE}\s*;'
_HAVE_LAST_WORD = rf"""# have_last_word NAME VALUE: for when a block, such as `APT {{ ... }}`, sets it again.
have_last_word() {{
    command -v apt-config >/dev/null || return 0
    [ "$(apt-config dump --format '%v%n' "$1" | head -n 1)" != "$2" ] || return 0
    make_file {_READ_LAST}
    printf '\n%s "%s";\n' "$1" "$2" >>{_READ_LAST}
}}"""


class AptSyntax(Format):
    override_globs = (_READ_LAST, "/etc/apt/apt.conf.d/*")
    comment = "// "

    def complete_line(self, sample: Sample, matcher: LineMatcher) -> Sample | None:
        """Drop the `=`, which patterns allow and apt does not."""
        if sample.has_placeholder:
            return sample
        return first_accepted(matcher, sample.text.replace('="', ' "'))

    def setting_pattern(self, line: str) -> str | None:
        return first_word_pattern(line)

    def file_for(self, matcher: LineMatcher, line: str) -> str | None:
        return if_scanned(f"/etc/apt/apt.conf.d/{DROP_IN_NAME}", matcher)

    def set_line(self, wanted: WantedLine) -> list[Edit]:
        own = next(
            (each for each in _STATEMENT.finditer(wanted.text) if wanted.matcher.accepts(each[0])), None
        )
        if own is None:
            raise NeedsPerson(f"Decide how `{wanted.text.strip()}` is written for apt in {wanted.path}.")
        line, name, value = own[0], own[1], own[2].strip('"')
        commands = []
        is_in_list = name.endswith("::")
        if not is_in_list:
            script = _on_statements(name, _ANY_VALUE, replacement(line))
            commands.append(command("edit", script, *self.files_with_setting(wanted)))
        if wanted.found is None:
            commands.append(command("add_line", wanted.path, line))
        if not is_in_list:
            commands.append(command("have_last_word", name, value))
        return [Edit(f"Set `{line}` in {wanted.path}.", tuple(commands), functions=(_HAVE_LAST_WORD,))]

    def remove_line(self, matcher: LineMatcher, found: FoundLine) -> list[Edit]:
        pattern_for(found)  # It refuses a line with a secret.
        text = found.text.strip()
        # The check may have matched only the start of a statement.
        statements = [each for each in _STATEMENT.finditer(f"{text};") if matcher.matches(each[0])]
        targets = [(each[1], literal(each[2])) for each in statements]
        if not targets and re.fullmatch(r"[\w.:+-]+", text):
            targets = [(text, _ANY_VALUE)]
        if not targets:
            raise NeedsPerson(f"Decide which statement in {found.path} goes, for `{text}`.")
        commands = [command("edit", _on_statements(*each, r"\/\/ \2"), found.path) for each in targets]
        return [Edit(f"Comment out `{text}` in {found.path}.", tuple(commands))]


def _on_statements(name: str, value: str, new: str) -> str:
    """Return a sed script that gives each such statement a line of its own, and replaces it with `new`.

    There, `\\2` is the statement. Each round takes one statement off the front of the line.
    """
    own = rf"{literal(name)}\s+{value}\s*;"
    steps = (
        rf":more; /^\s*{literal(name)}(\s+{_ANY_VALUE})?\s*$/I {{ $! {{ N; b more }} }}",
        rf"/^(\s*{_ANY_STATEMENT})*\s*{literal(name)}(\s|$)/I! b",
        rf"s/\s*\n\s*/ /g; s/^(\s*)({_ANY_STATEMENT})\s*(\S.*)/\1\2\n\1\4/; s/^(\s*)({own})/\1{new}/I",
        r"s/^(.*)\n(\s*(\/\/|#\s).*)/\2\n\1/; P; D",
    )
    return "\n    ".join(steps)
