"""sshd_config: the first value wins, and all below a `Match` is only for that."""

import re

from harness.fixes.edits import Edit, Stage, command, if_booted
from harness.fixes.formats.base import Format, WantedLine, first_accepted, first_word
from harness.oval.line_matcher import LineMatcher
from harness.oval.patterns.samples import Sample

_MAY_REPEAT = ("include", "acceptenv", "hostkey", "subsystem")
_OUTDATED = re.compile("-cbc|arcfour|ripemd|md5")


class SshdConfig(Format):
    files = ("/etc/ssh/sshd_config*",)
    rivals = ("/etc/ssh/sshd_config", "/etc/ssh/sshd_config.d/*.conf")

    def whole(self, sample: Sample, matcher: LineMatcher) -> Sample | None:
        """A check may allow algorithms that sshd has dropped, or would not offer by itself."""
        name, _, value = sample.text.partition(" ")
        if name.lower() not in ("ciphers", "macs") or sample.has_stand_in:
            return super().whole(sample, matcher)
        kept = [algorithm for algorithm in value.split(",") if not _OUTDATED.search(algorithm)]
        return (first_accepted(matcher, f"{name} {','.join(kept)}") if kept else None) or sample

    def key(self, line: str) -> str | None:
        return None if line.lower().split()[0] in _MAY_REPEAT else first_word(line)

    def mend(self, wanted: WantedLine) -> list[str]:
        """The wrong line may be in a `Match` block, and all others then have the default."""
        return [*super().mend(wanted), *(self.add(wanted) if wanted.found else ())]

    def add(self, wanted: WantedLine) -> list[str]:
        return [command("add_above", r"^\s*Match\s", wanted.path, wanted.text)]

    def load(self, line: str) -> list[Edit]:
        commands = (if_booted("/usr/sbin/sshd", "-t"), "reload sshd.service")
        return [Edit("Have sshd read its files again.", commands, Stage.LOAD)]
