"""Run oscap on the target, on content that is sent anew for every scan."""

import io
import logging
import re
import secrets
import tarfile
from collections.abc import Mapping, Sequence
from functools import cached_property

from harness.config.target import ScanSettings
from harness.core.text import counted
from harness.errors import (
    HarnessError,
    RuleNotFound,
    ScanCutOff,
    ScanCutShort,
    ScanError,
    ScanFailed,
    TargetFailed,
)
from harness.oval import before_boot
from harness.process import Completed
from harness.scap.results import Results, read_results
from harness.scap.slicing import DataStream, ScanInput
from harness.target import units
from harness.target.connections import Connection
from harness.target.scan_progress import Progress, ProgressWatcher

logger = logging.getLogger(__name__)

_RESULTS_CAP = 1 << 30
_CONTENT = "content.xml"
_TAILORING = "tailoring.xml"
_RESULTS = "results.xml"
# A scan outlives its connection. The connection's `timeout`, our parent, leads the group of its processes.
_END_SCAN = """
group=$(cat "$1/group" 2>/dev/null) && grep -qsF "$1" "/proc/$group/cmdline" && kill -s KILL -- "-$group"
rm -rf "$1"
"""
# This is sent again if it is cut off, and so begins by ending the try before it. oscap exits 2 when a rule
# fails. Its times are wrong during daylight saving, unless in UTC.
_SCAN = f"""{_END_SCAN}
folder=$1; shift; mkdir -p "${{folder%/*}}" && mkdir "$folder" && cd "$folder" && echo $PPID >group || exit
trap 'rm -rf "$folder"' EXIT; trap exit HUP PIPE TERM
tar -xmf - || exit
TZ=UTC "$@" >&2; code=$?
[ $code = 0 ] || [ $code = 2 ] || exit $code
cat {_RESULTS}
"""
_PROGRESS = re.compile(r"^(\S+):([a-z]+)$", re.MULTILINE)
_DOUBTFUL = ("error", "unknown", "notselected")
"""Results that may come of a slice which lacks something, and not of the host."""
_TAKES_SKIP_VALIDATION = (1, 3, 5)
_TAKES_SEVERAL_RULES = (1, 3, 6)
_COMPLAINT_LIMIT = 400


class Scanner:
    """Scans of one target with one content."""

    def __init__(
        self, connection: Connection, settings: ScanSettings, borrowed: Sequence[str] | None = None
    ) -> None:
        """`borrowed` is how to run this machine's oscap there, in place of the target's own."""
        self._connection = connection
        self._oscap_argv = borrowed or [settings.oscap]
        self.is_borrowed = borrowed is not None
        self._settings = settings
        self.fallback: str | None = None
        """Why the last scan had to use the whole data stream after all, if it did."""

    @cached_property
    def rule_ids(self) -> Mapping[str, tuple[str, ...]]:
        """The content's rules and their aliases. Needs no connection."""
        return self._stream.rule_ids()

    @cached_property
    def profile(self) -> str | None:
        """The profile that is scanned, which with a tailoring is one of its own. Needs no connection."""
        return self._stream.profile_for(self._settings.profile)

    def scan(self, rules: Sequence[str] | None = None, progress: Progress | None = None) -> Results:
        """Scan the whole profile, or these full rule ids whether the profile has them or not."""
        return self._read(self.arf(rules, progress))

    def arf(self, rules: Sequence[str] | None = None, progress: Progress | None = None) -> bytes:
        """As `scan`, but the results file itself."""
        self.fallback = None
        stream = self._stream
        if rules is None:
            logger.info("scanning the whole profile on %s", self._connection.name)
            return self._oscap(stream.whole, progress).stdout
        if not rules:
            raise ValueError("there are no rules to scan")
        logger.info("scanning %s on %s", counted(len(rules), "rule"), self._connection.name)
        if self._settings.slice:
            try:
                return self._scan_slice(stream.slice(rules), rules, progress)
            except (RuleNotFound, ScanCutShort, TargetFailed):
                raise  # The whole stream would fare no better.
            except HarnessError as error:
                self.fallback = error.message
        return self._oscap(stream.whole, progress, *self._rule_options(rules)).stdout

    def ask_version(self) -> Completed:
        return self._connection.shell('"$@" --version', *self._oscap_argv)

    def _read(self, arf: bytes) -> Results:
        try:
            results = read_results(arf)
        except HarnessError as error:
            raise ScanError(error.code, error.message) from None
        if self._connection.boots:
            return results
        return before_boot.without_running_state(results, units.on_disk(self._connection))

    def _rule_options(self, rules: Sequence[str]) -> list[str]:
        if len(rules) > 1 and self._version < _TAKES_SEVERAL_RULES:
            return []  # Only the last --rule would count, so it has to be the whole profile.
        options = []
        for rule in rules:
            options += ["--rule", rule]
        return options

    def _scan_slice(self, files: ScanInput, rules: Sequence[str], progress: Progress | None) -> bytes:
        no_validation = "--skip-validation" if self._version >= _TAKES_SKIP_VALIDATION else "--skip-valid"
        completed = self._oscap(files, progress, no_validation)
        results = dict(_PROGRESS.findall(completed.error_text))
        if not self._connection.boots and set(results.values()).intersection(_DOUBTFUL):
            results = self._read(completed.stdout).by_rule  # It may only be that no systemd answered.
        for rule in rules:
            result = results.get(rule, "notselected")  # oscap prints no line for a rule that it left out.
            if result in _DOUBTFUL:
                raise HarnessError("slice_failed", f"the slice gave {result} for {rule}")
        return completed.stdout

    def _oscap(self, files: ScanInput, progress: Progress | None, *options: str) -> Completed:
        settings = self._settings
        folder = f"/var/tmp/harness-scan-{secrets.token_hex(8)}"
        argv = [*self._oscap_argv, "xccdf", "eval", "--progress", "--results-arf", _RESULTS, *options]
        if self.profile:
            argv += ["--profile", self.profile]
        if files.tailoring:
            argv += ["--tailoring-file", _TAILORING]
        try:
            completed = self._connection.shell(
                _SCAN,
                folder,
                *argv,
                _CONTENT,
                stdin=_archive(files),
                timeout=settings.timeout,
                cap=_RESULTS_CAP,
                on_stderr=progress and ProgressWatcher(progress),
            )
        except KeyboardInterrupt:
            self._end_scan(folder)
            raise
        where = f"the scan of {self._connection.name}"
        if completed.code is None:
            self._end_scan(folder)  # Even a kill at its timeout runs no trap.
            error = ScanCutOff if completed.cut_off else ScanCutShort
            raise error(f"{where} {completed.complaint}")
        if not completed.ok or not completed.stdout or completed.truncated:
            raise ScanFailed(f"{where} gave no results: oscap {_complaint(completed)}")
        return completed

    def _end_scan(self, folder: str) -> None:
        ended = self._connection.shell(_END_SCAN, folder, timeout=10)
        if not ended.ok:
            logger.warning("a scan may still be running on %s: %s", self._connection.name, ended.complaint)

    @cached_property
    def _stream(self) -> DataStream:
        if self._settings.content is None:
            raise HarnessError("content_missing", "no content to scan with; set `content` in [scan]")
        return DataStream(self._settings.content, self._settings.tailoring)

    @cached_property
    def _version(self) -> tuple[int, ...]:
        asked = self._connection.require(self.ask_version(), "run oscap")
        number = re.search(r"(\d+)\.(\d+)\.(\d+)", asked.text)
        if number is None:
            return ()
        return tuple(map(int, number.groups()))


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
    said = _PROGRESS.sub("", completed.error_text)
    errors = said[max(0, said.find("OpenSCAP Error:")) :]
    return f"{completed.ending}: {' '.join(errors.split())[:_COMPLAINT_LIMIT]}"
