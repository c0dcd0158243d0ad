"""apt.conf: `Name::Part "value";`, of which the last wins."""

from harness.fixes.formats.base import OWN_NAME, Format, first_accepted, first_word, preferring
from harness.oval.line_matcher import LineMatcher
from harness.oval.patterns.samples import Sample


class AptConfig(Format):
    files = ("/etc/apt/apt.conf*",)
    rivals = ("/etc/apt/apt.conf", "/etc/apt/apt.conf.d/*")
    comment = "// "

    def whole(self, sample: Sample, matcher: LineMatcher) -> Sample | None:
        """Patterns also take `=`, which apt does not."""
        if sample.has_stand_in:
            return sample
        return first_accepted(matcher, sample.text.replace('="', ' "'))

    def key(self, line: str) -> str | None:
        return first_word(line)

    def home(self, matcher: LineMatcher, line: str) -> str | None:
        return preferring(f"/etc/apt/apt.conf.d/{OWN_NAME}", matcher)
