"""sudoers: the last of the `Defaults` wins. A line that grants a right is never taken away."""

import re

from harness.fixes.edits import Edit, NeedsPerson, Stage, command, literal
from harness.fixes.formats.base import Format, WantedLine, as_pattern, preferring
from harness.oval.items import FoundLine
from harness.oval.line_matcher import LineMatcher

_ONE_DEFAULT = re.compile(r"\s*Defaults\s+!?(\w+)[^,]*$")
_TAG = re.compile(r"\bNO[A-Z]+\s*:\s*")


class Sudoers(Format):
    files = ("/etc/sudoers*",)
    rivals = ("/etc/sudoers", "/etc/sudoers.d/*")

    def key(self, line: str) -> str | None:
        default = _ONE_DEFAULT.match(line)
        return rf"^\s*Defaults\s+!?{default[1]}\b[^,]*$" if default else None

    def home(self, matcher: LineMatcher, line: str) -> str | None:
        """Its end comes after every drop-in."""
        return preferring("/etc/sudoers", matcher)

    def add(self, wanted: WantedLine) -> list[str]:
        return [command("make_file", wanted.path, "440"), *super().add(wanted)]

    def remove(self, matcher: LineMatcher, found: FoundLine) -> list[Edit]:
        if found.text.lstrip().startswith("Defaults"):
            options = [word for word in matcher.needed_words(found.text) if not word.startswith("Defaults")]
            if "," not in found.text or len(options) != 1:
                return super().remove(matcher, found)
            option = literal(options[0])
            return self._dropping(options[0], rf"/^\s*Defaults/ s/{option}\s*,\s*|\s*,\s*{option}//", found)
        for tag in _TAG.findall(found.text):
            if not matcher.matches(found.text.replace(tag, "")):
                name = tag.partition(":")[0].strip()
                return self._dropping(
                    name, rf"/^\s*#/! {{ /{as_pattern(found)}/ s/\b{name}\s*:\s*//g }}", found
                )
        raise NeedsPerson(f"Decide what should replace the right `{found.text.strip()}` in {found.path}.")

    def load(self, line: str) -> list[Edit]:
        check = "! command -v visudo >/dev/null || visudo --check --quiet --file=/etc/sudoers"
        return [Edit("Check sudo's files.", (check,), Stage.LOAD)]

    def _dropping(self, word: str, script: str, found: FoundLine) -> list[Edit]:
        return [
            Edit(f"Take {word} out of {found.path}.", (command("edit", script, found.path),)),
            *self.load(""),
        ]
