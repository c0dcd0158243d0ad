"""GRUB: the kernel's arguments are set in its defaults, and its menu is generated from those."""

import re
from collections.abc import Sequence

from harness.fixes.edits import (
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
from harness.fixes.formats.base import Format, WantedLine, first_accepted
from harness.oval.items import FoundLine
from harness.oval.line_matcher import LineMatcher
from harness.oval.patterns.samples import STAND_IN, Sample

_DEFAULTS = "/etc/default/grub"
_ALL_DEFAULTS = (_DEFAULTS, Glob(f"{_DEFAULTS}.d/*.cfg"))
_HAS_ARGUMENTS = re.compile(r"\s*(?:GRUB_CMDLINE_LINUX\w*=|linux\w*\s|options\s|kernelopts=|\S*/vmlinuz)")
_ARGUMENT = re.compile(r"[a-z][\w.-]*(?:=[\w.,:+-]+)?")
_ANY_LINE = r"/^\s*GRUB_CMDLINE_LINUX(_DEFAULT)?=/"
_JOINED = rf"{WITH_NEXT_LINES}; s/\\\n//g"
_EDGES = "\"' "
_EDGE = f"[{_EDGES}]"


class GrubConfig(Format):
    files = (f"{_DEFAULTS}*", "/boot/*grub*", "/boot/loader/*", "/boot/*/user.cfg")
    rivals = _ALL_DEFAULTS
    edits_part_of_line = True

    def whole(self, sample: Sample, matcher: LineMatcher) -> Sample | None:
        """The other arguments are the host's own, so a line that lacks them is never one to copy."""
        arguments = _arguments(matcher, sample.text)
        start = _HAS_ARGUMENTS.match(sample.text)
        if start and _forbidden(matcher, sample.text):
            return Sample(sample.text, has_stand_in=True, form=f'{start[0]}"..."')
        if not (arguments and start):
            return sample
        if not start[0].strip().startswith("GRUB_"):
            return Sample(sample.text, has_stand_in=True, form=f"... {' '.join(arguments)}")
        closed = first_accepted(matcher, sample.text + '"' * (sample.text.count('"') % 2)) or sample
        return Sample(closed.text, has_stand_in=True, form=f'{start[0]}"... {" ".join(arguments)}"')

    def advice(self, matcher: LineMatcher, line: str) -> str | None:
        if (matcher.path or "").startswith(_DEFAULTS):
            dropped = "".join(f"Drop {argument}. " for argument in _forbidden(matcher, line))
            generate = "Then generate the menu again, with update-grub or grubby."
            return f"{dropped}Keep any other arguments. {generate}"
        if _arguments(matcher, line):
            return f"That file is generated. Set the argument in {_DEFAULTS}, and run update-grub or grubby."
        return "That file is generated, from /etc/grub.d by update-grub, or by grub2-setpassword."

    def check_editable(self, matcher: LineMatcher, path: str, line: str) -> None:
        if re.search("password|superusers", line + matcher.pattern, re.IGNORECASE):
            raise NeedsPerson("Choose a user and a password for the boot loader.")
        if not path.startswith(_DEFAULTS) and not _arguments(matcher, line):
            raise NeedsPerson(
                f"Decide what in /etc/grub.d should change, since {path} is generated from that."
            )

    def set(self, wanted: WantedLine) -> list[Edit]:
        arguments = _arguments(wanted.matcher, wanted.text)
        if forbidden := _forbidden(wanted.matcher, wanted.text):
            return _without(forbidden)
        if not arguments:
            # To replace a line of arguments would lose the host's own.
            if STAND_IN in wanted.text.split()[-1] or _HAS_ARGUMENTS.match(wanted.text):
                raise NeedsPerson(f"Choose the value for `{wanted.text}` in {wanted.path}.")
            return [_need_grub(), *super().set(wanted), _generate()]
        edits = [_need_grub()]
        for argument in arguments:
            edits += [_with_argument(argument), _generate(f"--args={argument}")]
        return edits

    def remove(self, matcher: LineMatcher, found: FoundLine) -> list[Edit]:
        if arguments := _arguments(matcher, found.text):
            return _without(arguments)
        return [*super().remove(matcher, found), _generate()]


def _forbidden(matcher: LineMatcher, line: str) -> list[str]:
    """The arguments that a test wants the line to be without."""
    start = _HAS_ARGUMENTS.match(line)
    if start is None or not matcher.accepts(f'{start[0]}"quiet"'):
        return []
    named = _ARGUMENT.findall(re.sub(r"\\[a-zA-Z]|\.[*+]", " ", matcher.pattern).replace("\\", ""))
    return [word for word in named if not matcher.accepts(f'{start[0]}"{word}"')]


def _arguments(matcher: LineMatcher, line: str) -> list[str]:
    """Those that the test is about."""
    start = _HAS_ARGUMENTS.match(line)
    if start is None:
        return []
    present = re.findall(r"""[^\s"']+""", line[start.end() :])
    needed = matcher.needed_words(line)
    return [word for word in present if _ARGUMENT.fullmatch(word) and word.partition(",")[0] in needed]


def _need_grub() -> Edit:
    return Edit(
        "A host without GRUB gets no files for it.", (f"[ -f {_DEFAULTS} ] || stop 'There is no GRUB.'",)
    )


def _with_argument(argument: str) -> Edit:
    name, new = literal(argument.partition("=")[0]), replacement(argument)
    own_line = r'^\s*GRUB_CMDLINE_LINUX="'
    mend = rf"{_ANY_LINE} {{ {_JOINED}; s/({_EDGE}|^[^=]*=){name}(=[^{_EDGES}]*)?({_EDGE}|$)/\1{new}\3/g }}"
    quoted = r"""s/^([^=]*=)([^"' ]*)$/\1"\2"/"""
    append = rf"""s/["'](\s*|\s+#.*)$/ {new}&/; s/^([^=]*=["']) /\1/"""
    add = rf"/^\s*GRUB_CMDLINE_LINUX=/ {{ {quoted}; /{_EDGE}{literal(argument)}{_EDGE}/! {{ {append} }} }}"
    new_line = f'GRUB_CMDLINE_LINUX="$GRUB_CMDLINE_LINUX {argument}"'
    commands = (
        command("edit", mend, *_ALL_DEFAULTS),
        command("edit", add, *_ALL_DEFAULTS),
        f"{grep('-qE', own_line, _DEFAULTS)} || {command('add_line', _DEFAULTS, new_line)}",
    )
    return Edit(f"Give the kernel the argument {argument}.", commands)


def _without(arguments: Sequence[str]) -> list[Edit]:
    edits = [_need_grub()]
    for argument in arguments:
        drop = rf"""s/ {literal(argument)}({_EDGE})|(["'])\s*{literal(argument)}\b ?/\1\2/g"""
        edit = command("edit", f"{_ANY_LINE} {{ {_JOINED}; {drop} }}", *_ALL_DEFAULTS)
        edits += [Edit(f"Drop the argument {argument}.", (edit,)), _generate(f"--remove-args={argument}")]
    return edits


def _generate(for_grubby: str | None = None) -> Edit:
    grubby = command("grubby", "--update-kernel=ALL", for_grubby) if for_grubby else None
    otherwise = grubby or "grub2-mkconfig -o /boot/grub2/grub.cfg"
    generate = f"if command -v update-grub >/dev/null; then update-grub; else {otherwise}; fi"
    return Edit("Generate the boot menu again.", (generate,), Stage.LOAD)
