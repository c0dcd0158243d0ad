"""Files that are judged as a whole, such as banners."""

from harness.fixes.edits import Edit, command
from harness.fixes.formats.base import Format, WantedLine, first_accepted
from harness.oval.line_matcher import LineMatcher
from harness.oval.patterns.samples import Sample


class WholeFile(Format):
    files = ("/etc/issue*", "/etc/motd*")

    def whole(self, sample: Sample, matcher: LineMatcher) -> Sample | None:
        """A pattern for a banner takes a backslash and an `n` too, which only dconf reads as a line's end."""
        return (
            sample
            if sample.has_stand_in
            else first_accepted(matcher, sample.text.replace(r"\n", "\n"), sample.text)
        )

    def advice(self, matcher: LineMatcher, line: str) -> str | None:
        return "That is to be all of the file."

    def set(self, wanted: WantedLine) -> list[Edit]:
        write = command("printf", r"%s\n", wanted.text) + f" >{command(wanted.path)}"
        return [Edit(f"Write {wanted.path} anew.", (command("make_file", wanted.path), write))]
