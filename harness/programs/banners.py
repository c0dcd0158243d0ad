"""The login banners, and other files that a check judges as a whole."""

from collections.abc import Mapping

from harness.config.answers import Answers
from harness.oval.line_matcher import LineMatcher
from harness.oval.samples import Sample
from harness.programs.answers import Place, Topic
from harness.programs.base import Program
from harness.programs.edits import Edit, write_file
from harness.programs.formats import WantedLine, first_accepted
from harness.programs.reader import HostReader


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
        return [_replace_text(wanted.path, wanted.text)]


class BannerText(Topic):
    program = "the host"
    keys = ("banner",)
    question = "What does the login banner say?"
    globs = Banners.files

    def wanted(self, answers: Answers) -> Mapping[str, str]:
        return {"banner": answers.banner.strip("\n")} if answers.banner else {}

    def current(self, place: Place, answers: Answers, host: HostReader) -> Mapping[str, str]:
        return {"banner": host.files(place.path).get(place.path, "").strip("\n")}

    def edits(self, place: Place, answers: Answers) -> list[Edit]:
        return [_replace_text(place.path, self.wanted(answers)["banner"])]


def _replace_text(path: str, text: str) -> Edit:
    return Edit(f"Replace the text of {path}.", write_file(path, text))
