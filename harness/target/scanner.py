"""Run oscap on the target, on content that is sent anew for every scan."""

import io
import re
import secrets
import tarfile
from collections.abc import Mapping, Sequence
from functools import cached_property

from harness.config.target import ScanSettings
from harness.errors import HarnessError, ScanCutShort, ScanFailed
from harness.process import Completed
from harness.scap.slicing import DataStream, ScanInput
from harness.target.connections.ssh import Ssh

_RESULTS_CAP = 1 << 30
_CONTENT, _TAILORING, _RESULTS = "content.xml", "tailoring.xml", "results.xml"
# oscap exits 2 when a rule fails. Its times are wrong during daylight saving, unless in UTC.
_SCAN = f"""
folder=$1; shift; mkdir "$folder" && cd "$folder" || exit
trap 'rm -rf "$folder"' EXIT; trap exit HUP PIPE TERM
tar -xmf - || exit
TZ=UTC "$@" >&2; code=$?
[ $code = 0 ] || [ $code = 2 ] || exit $code
cat {_RESULTS}
"""
_PROGRESS = re.compile(r"^(\S+):([a-z]+)$", re.MULTILINE)
_DOUBTFUL = ("error", "unknown", "notselected")


class Scanner:
    """Scans of one host with one content."""

    def __init__(self, ssh: Ssh, settings: ScanSettings) -> None:
        self._ssh = ssh
        self._settings = settings
        self.fallback: str | None = None
        """Why the last scan had to use the whole data stream after all, if it did."""

    @cached_property
    def rule_ids(self) -> Mapping[str, tuple[str, ...]]:
        return self._stream.rule_ids()

    def scan(self, rules: Sequence[str] | None = None) -> bytes:
        """The ARF of the whole profile, or of these rules."""
        self.fallback = None
        stream = self._stream
        if rules is None:
            return self._oscap(stream.whole).stdout
        if not rules:
            raise ValueError("there are no rules to scan")
        if self._settings.slice:
            try:
                return self._scan_slice(stream.slice(rules), rules)
            except HarnessError as error:
                if error.code in ("rule_not_found", "scan_cut_short"):
                    raise  # The whole stream would fare no better.
                self.fallback = error.message
        # Before 1.3.6 only the last --rule counts, which leaves the whole profile.
        named = rules if len(rules) == 1 or self._version >= (1, 3, 6) else ()
        return self._oscap(stream.whole, *(word for rule in named for word in ("--rule", rule))).stdout

    def _scan_slice(self, files: ScanInput, rules: Sequence[str]) -> bytes:
        completed = self._oscap(files, "--skip-validation" if self._version >= (1, 3, 5) else "--skip-valid")
        results = dict(_PROGRESS.findall(completed.stderr.decode(errors="replace")))
        for rule in rules:
            if (result := results.get(rule, "notselected")) in _DOUBTFUL:
                raise HarnessError("slice_failed", f"the slice gave {result} for {rule}")
        return completed.stdout

    def _oscap(self, files: ScanInput, *options: str) -> Completed:
        settings, folder = self._settings, f"/var/tmp/harness-scan-{secrets.token_hex(8)}"
        argv = [settings.oscap, "xccdf", "eval", "--progress", "--results-arf", _RESULTS, *options]
        if settings.profile:
            argv += ["--profile", settings.profile]
        if files.tailoring:
            argv += ["--tailoring-file", _TAILORING]
        completed = self._ssh.shell(
            _SCAN, folder, *argv, _CONTENT, stdin=_archive(files), timeout=settings.timeout, cap=_RESULTS_CAP
        )
        if completed.timed_out:
            self._ssh.shell('rm -rf "$1"', folder, timeout=10)  # A kill runs no trap.
        where = f"the scan of {self._ssh.host}"
        if completed.code is None:
            raise ScanCutShort(f"{where} {completed.complaint}")
        if not completed.ok or not completed.stdout or completed.truncated:
            raise ScanFailed(f"{where} gave no results: oscap {_complaint(completed)}")
        return completed

    @cached_property
    def _stream(self) -> DataStream:
        if self._settings.content is None:
            raise HarnessError("content_missing", "no content to scan with; set `content` in [scan]")
        return DataStream(self._settings.content, self._settings.tailoring)

    @cached_property
    def _version(self) -> tuple[int, ...]:
        asked = self._ssh.require(self._ssh.shell('"$1" --version', self._settings.oscap), "run oscap")
        number = re.search(r"(\d+)\.(\d+)\.(\d+)", asked.text)
        return tuple(map(int, number.groups())) if number else ()


def _archive(files: ScanInput) -> bytes:
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w") as archive:
        for name, data in ((_CONTENT, files.content), (_TAILORING, files.tailoring)):
            if data:
                member = tarfile.TarInfo(name)
                member.size, member.mode = len(data), 0o600
                archive.addfile(member, io.BytesIO(data))
    return buffer.getvalue()


def _complaint(completed: Completed) -> str:
    """oscap names the cause first, and then the places in its source that passed it on."""
    said = _PROGRESS.sub("", completed.stderr.decode(errors="replace"))
    errors = said[max(0, said.find("OpenSCAP Error:")) :]
    return f"{completed.ending}: {' '.join(errors.split())[:400]}"
