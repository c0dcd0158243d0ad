"""The login banners, and other files that a check judges as a whole."""

from harness.oval.line_matcher import LineMatcher
from harness.oval.samples import Sample
from harness.programs.base import Program
from harness.programs.edits import Edit, command
from harness.programs.formats import WantedLine, first_accepted


class Banners(Program):
    name = "banners"
    files = ("/etc/issue*", "/etc/motd*")

    def complete_line(self, sample: Sample, matcher: LineMatcher) -> Sample | None:
        """Use real line breaks. A pattern may also take `\\n`, which only dconf reads as one."""
        if sample.has_placeholder:
            return sample
        return first_accepted(matcher, sample.text.replace(r"\n", "\n"), sample.text)

    def advice(self, matcher: LineMatcher, line: str) -> str | None:
        return "That is to be all of the file."

    def set_line(self, wanted: WantedLine) -> list[Edit]:
        write = command("printf", r"%s\n", wanted.text) + f" >{command(wanted.path)}"
        return [Edit(f"Replace the text of {wanted.path}.", (command("make_file", wanted.path), write))]
