"""PAM's stacks: an argument goes on the line that is there, and a new line in its module's own place."""

import re
from collections.abc import Sequence
from textwrap import indent

from msgspec.structs import replace

from harness.fixes.edits import Edit, NeedsPerson, command, literal
from harness.fixes.formats import pam_stacks
from harness.fixes.formats.base import Format, WantedLine, existing, first_accepted, fragment
from harness.fixes.formats.pam_stacks import StackLine
from harness.oval.items import FoundLine
from harness.oval.line_matcher import LineMatcher
from harness.oval.merging import unmet_on_same_file
from harness.oval.patterns.samples import STAND_IN, Sample

_LINE = re.compile(r"\s*-?(auth|account|password|session)\s*(\[.*?\]|\S*?)\s*(pam_\w+\.so)([^#\n]*)")
_UNIX = "pam_unix.so"
_HASHES = ("sha512", "sha256", "yescrypt", "gost_yescrypt", "blowfish", "bigcrypt", "md5")
_OF_AUTHSELECT = ("system-auth", "password-auth", "postlogin")
_FEATURES = {
    "pam_faillock.so": "with-faillock",
    "pam_pwhistory.so": "with-pwhistory",
    "nullok": "without-nullok",
}


class PamStack(Format):
    files = ("/etc/pam.d/*",)
    edits_part_of_line = True

    def whole(self, sample: Sample, matcher: LineMatcher) -> Sample | None:
        lines = _lines(sample.text)
        if not lines:
            return fragment(sample)
        if len(lines) == 1 and (control := pam_stacks.usual_control(lines[0])):
            line = _with_other_arguments(lines[0], matcher)
            choices = [_completed(line, each).text for each in (control, "required", "requisite")]
            choices.append(_completed(lines[0], control).text)
            if (usual := first_accepted(matcher, *choices)) and STAND_IN not in usual.text:
                return usual
        # The control of any other module depends on the lines round it.
        form = [line if pam_stacks.usual_control(line) else replace(line, control="...") for line in lines]
        is_open = form != lines or sample.has_stand_in
        return Sample(sample.text, is_open, "\n".join(line.text for line in form))

    def advice(self, matcher: LineMatcher, line: str) -> str | None:
        if "\n" in line.strip():
            return (
                "They go in that order round the pam_unix.so line that is there. Mind the jumps, `success=N`."
            )
        return "If the module has a line, change that one. The order of a stack matters."

    def set(self, wanted: WantedLine) -> list[Edit]:
        lines = _lines(wanted.text)
        if not lines:
            raise NeedsPerson(f"Decide which line of {wanted.path} should have `{wanted.text}`.")
        if len(lines) > 1:
            lines = [line for line in lines if line.module != _UNIX]
            commands = [each for line in lines for each in pam_stacks.adding(line, wanted.path)]
        else:
            commands = _of_one_line(lines[0], wanted)
        module = lines[0].module
        commands.insert(0, command("need_module", module))
        return [_guarded(f"Set up {module} in {wanted.path}.", commands, wanted.path, module)]

    def remove(self, matcher: LineMatcher, found: FoundLine) -> list[Edit]:
        for line in _lines(found.text):
            arguments = [word for word in matcher.needed_words(found.text) if word in line.arguments]
            if arguments:
                commands = [_dropping(line, arguments[-1:], found.path)]
                return [
                    _guarded(f"Take {arguments[-1]} off {line.module}.", commands, found.path, arguments[-1])
                ]
        raise NeedsPerson(f"Decide how the stack in {found.path} should do without `{found.text.strip()}`.")

    def keep_one(self, matcher: LineMatcher, lines: Sequence[FoundLine]) -> list[Edit]:
        raise NeedsPerson(
            f"Decide which of the lines like `{lines[0].text.strip()}` stays in {lines[0].path}."
        )


def _lines(text: str) -> list[StackLine]:
    found = filter(None, map(_LINE.match, text.split("\n")))
    return [StackLine(line[1], line[2], line[3], tuple(line[4].split())) for line in found]


def _with_other_arguments(line: StackLine, matcher: LineMatcher) -> StackLine:
    """Each argument has a test of its own."""
    arguments = {word.partition("=")[0]: word for word in line.arguments}
    for other in unmet_on_same_file(matcher):
        example = other.example()
        theirs = _lines(example.text) if example and not example.has_stand_in else []
        if [(each.type, each.module) for each in theirs] == [(line.type, line.module)]:
            arguments = {word.partition("=")[0]: word for word in theirs[0].arguments} | arguments
    return replace(line, arguments=tuple(sorted(arguments.values(), key=lambda word: "=" in word)))


def _completed(line: StackLine, control: str) -> StackLine:
    """Without its step, pam_faillock does nothing."""
    has_step = any(word.endswith(("preauth", "authfail", "authsucc")) for word in line.arguments)
    if (line.type, line.module) != ("auth", "pam_faillock.so"):
        return replace(line, control=control)
    return line if has_step else replace(line, control=control, arguments=("preauth", *line.arguments))


def _of_one_line(line: StackLine, wanted: WantedLine) -> list[str]:
    arguments = [word for word in wanted.matcher.needed_words(wanted.text) if word in line.arguments]
    if STAND_IN in " ".join(arguments) or not all(re.fullmatch(r"\w+(=\S*)?", word) for word in arguments):
        raise NeedsPerson(f"Choose the value for `{' '.join(arguments)}` of {line.module} in {wanted.path}.")
    commands = []
    if wanted.found is None and (pam_stacks.usual_control(line) or not arguments):
        commands += pam_stacks.adding(line, wanted.path)
        if not arguments and line.control in ("required", "requisite") and line.module != "pam_faillock.so":
            script = rf"/{line.pattern}/ s/\b(optional|sufficient|required|requisite)\b/{line.control}/"
            commands.append(command("edit", script, wanted.path))
    if set(arguments) & set(_HASHES):
        commands.append(_dropping(line, [name for name in _HASHES if name not in arguments], wanted.path))
    return commands + [command("set_argument", line.pattern, word, wanted.path) for word in arguments]


def _dropping(line: StackLine, arguments: Sequence[str], path: str) -> str:
    words = "|".join(map(literal, arguments))
    return command("edit", rf"/{line.pattern}/ {{ :again; s/\s({words})(\s|$)/\2/; t again }}", path)


def _guarded(purpose: str, commands: Sequence[str], path: str, subject: str) -> Edit:
    """A stack is never begun anew, nor edited where authselect generates it."""
    exists = existing(path)
    if not path.endswith(_OF_AUTHSELECT):
        return Edit(purpose, (exists, *commands))
    refusal = command("stop", f"authselect generates {path}; change its profile")
    generate = (
        command("authselect", "enable-feature", _FEATURES[subject]) if subject in _FEATURES else refusal
    )
    by_hand = indent("\n".join(commands), "    ")
    return Edit(
        purpose, (exists, f"if {command('test', '-L', path)}; then", f"    {generate}", "else", by_hand, "fi")
    )
