"""Read a sed program: its one spelling, and the whole lines that it writes."""

import re
from collections.abc import Iterator

from msgspec import Struct

_ADDRESS = r"(?:/(?:[^/\\\n]|\\.)*+/[IM]*|\\[|#,%@][^|#,%@\n]*+[|#,%@]|[0-9$~+]++)"
_HEAD = re.compile(rf"[\s;]*+({_ADDRESS}?)(?:\s*+,\s*+({_ADDRESS}))?\s*+(!?)\s*+(.)", re.DOTALL)
# Atomic groups, since Python before 3.11.5 gets a possessive repeat of a lookahead wrong.
_SUBSTITUTION = re.compile(r"([^\\\n])((?>(?:\\.|(?!\1).)*))\1((?>(?:\\.|(?!\1).)*))\1(\w*)", re.DOTALL)
_TEXT = re.compile(r"[ \t]*+(?:\\\n|\\(?!\\))?((?:\\.|[^\n])*+)", re.DOTALL)
_FILE = re.compile(r"([^\n]*)")
_ARGUMENT = re.compile(r"([^;\n}]*)")
_LETTERS = re.compile(r"(?:\[(?!\^)(?P<set>[^\w\[\]-]+)\]|(?P<one>\\/|[\w ,:;=#-]))(?P<repeated>\*?)")
_LITERAL_REPLACEMENT = re.compile(r"(?:[^&\\]|\\[^0-9LUluE])*+", re.DOTALL)


class Instruction(Struct, frozen=True):
    address: str
    letter: str
    text: str = ""
    pattern: str = ""
    flags: str = ""


def spelling(program: str) -> str:
    """The same for programs that differ only in delimiters, separators and spacing."""
    instructions = _instructions(program)
    if instructions is None:
        return program
    return "\n".join(map(_spelled, instructions))


def lines_written(program: str) -> tuple[str, ...]:
    """What `a`, `i` and `c` add, and what `s` puts in the place of a whole line."""
    return tuple(line for text in _texts(program) for line in _unescaped(text).split("\n"))


def only_inserts(program: str) -> bool:
    """Whether it adds text at fixed places, such as the first line, whatever the file holds."""
    instructions = _instructions(program) or []
    return bool(instructions) and all(e.letter in "ai" and e.address in ("1", "$") for e in instructions)


def applied(program: str, text: str) -> str | None:
    """The output for `text`, if the program only strips or escapes characters: `s/[ ;]*//g`, `s|/|\\/|g`."""
    match _instructions(program):
        case [Instruction("", "s", replacement, pattern, "g")] if len(replacement) < 10 and (
            letters := _LETTERS.fullmatch(pattern)
        ):
            pieces = re.findall(r"\\[^\w\n]|[^\\]", replacement)
            if "".join(pieces) == replacement and not (letters["repeated"] and replacement):
                return text.translate(
                    {
                        ord(letter): "".join(letter if piece == "&" else piece[-1] for piece in pieces)
                        for letter in letters["set"] or letters["one"][-1]
                    }
                )
    return None


def _texts(program: str) -> Iterator[str]:
    for each in _instructions(program) or ():
        if each.text and (each.letter in "aic" or (each.letter == "s" and _replaces_line(each))):
            yield each.text


def _replaces_line(instruction: Instruction) -> bool:
    pattern = instruction.pattern
    whole = pattern.startswith(("^", ".*")) and re.search(r"(?<!\\)(\.[*+]|\.\\\+|\$)\Z", pattern)
    return bool(whole and _LITERAL_REPLACEMENT.fullmatch(instruction.text))


def _unescaped(text: str) -> str:
    return re.sub(r"(?s)\\(.)", lambda escape: {"n": "\n", "t": "\t"}.get(escape[1], escape[1]), text)


def _spelled(each: Instruction) -> str:
    if each.letter in "sy":
        return f"{each.address}{each.letter}/{each.pattern}/{each.text}/{each.flags}"
    return each.address + each.letter + ("\\\n" if each.letter in "aic" else "") + each.text


def _instructions(program: str) -> list[Instruction] | None:
    instructions = []
    at = 0
    while (head := _HEAD.match(program, at)) is not None:
        first, last, negated, letter = head.groups("")
        address = first + (last and "," + last) + negated
        at = head.end()
        if letter in "{}":
            instructions.append(Instruction(address, letter))
            continue
        rest = _rest_of(letter).match(program, at)
        if not rest or not letter.isalpha():
            return None
        at = rest.end()
        if letter in "sy":
            pattern, text = (_between_slashes(part, rest[1]) for part in (rest[2], rest[3]))
            flags = "".join(sorted(rest[4].replace("i", "I"), key=lambda flag: flag * flag.isalpha()))
            instructions.append(Instruction(address, letter, text, pattern, flags))
        else:
            instructions.append(Instruction(address, letter, rest[1] if letter in "aic" else rest[1].strip()))
    return None if program[at:].strip("; \t\n") else instructions


def _rest_of(letter: str) -> re.Pattern[str]:
    if letter in "sy":
        return _SUBSTITUTION
    return _TEXT if letter in "aic" else _FILE if letter in "rwRWe" else _ARGUMENT


def _between_slashes(part: str, delimiter: str) -> str:
    spellings = {"\\" + delimiter: delimiter, "/": "\\/", "\\/": "\\/"}
    return re.sub(r"(?s)\\.|/", lambda match: spellings.get(match[0], match[0]), part)
