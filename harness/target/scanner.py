"""Run oscap on the target. The content is sent along with every scan, so no fix can have changed it."""

import io
import logging
import re
import secrets
import tarfile
import time
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property

from msgspec.structs import replace

from harness.config.site import Site
from harness.config.target import ScanSettings
from harness.core.paths import without_grub_hashes
from harness.core.text import pluralize
from harness.errors import (
    HarnessError,
    RuleNotFound,
    ScanDisconnected,
    ScanError,
    ScanFailed,
    ScanIncomplete,
    TargetFailed,
)
from harness.oval import before_boot, ssg_conventions
from harness.process import Completed
from harness.programs.log_server import tls_paths
from harness.scap.results import Results, read_results
from harness.scap.slicing import DataStream, ScanInput
from harness.scap.values import Values
from harness.target import probes
from harness.target.connections import Connection

logger = logging.getLogger(__name__)

Progress = Callable[[int, str | None], None]
"""Called with the number of rules that are done, and the rule that the scanner is at."""

PROGRESS_INTERVAL = 30.0
SCRIPT_HELPER = "oscap-run-sce-script"

_RESULTS_CAP = 1 << 30
_CONTENT = "content.xml"
_TAILORING = "tailoring.xml"
_RESULTS = "results.xml"
# A scan outlives its connection. The connection's `timeout`, our parent, leads the group of its processes.
_KILL_SCAN = """
group=$(cat "$1/group" 2>/dev/null) && grep -qsF "$1" "/proc/$group/cmdline" && kill -s KILL -- "-$group"
rm -rf "$1"
"""
# This is sent again if it is cut off, and so begins by killing the try before it. oscap exits 2 when a rule
# fails. Its times are wrong during daylight saving, unless in UTC.
# oscap unpacks check scripts into /tmp, and needs a helper if that is noexec. Debian and Ubuntu have it in
# another package. If all the scripts are for a shell, bash stands in for it, by a link, which works even if
# our own folder is noexec.
_SCAN = f"""{_KILL_SCAN}
folder=$1; shift; mkdir -p "${{folder%/*}}" && mkdir "$folder" && cd "$folder" && echo $PPID >group || exit
trap 'rm -rf "$folder"' EXIT; trap exit HUP PIPE TERM
tar -xmf - || exit
grep -aE '<[^/>]*script>#!' {_CONTENT} | grep -aqvE '[/ ](ba)?sh *$' || ln -s /bin/bash {SCRIPT_HELPER}
PATH=$PATH:$folder TZ=UTC "$@" >&2; code=$?
[ $code = 0 ] || [ $code = 2 ] || exit $code
cat {_RESULTS}
"""
# With --progress, oscap prints a rule's id when it takes the rule up, and ends the line with the result.
_RESULT_LINE = re.compile(r"^(\S+):([a-z]+)$", re.MULTILINE)
_RULE_LINE = re.compile(rb"(xccdf_[^\s:]+):([a-z]*)$")
_MAX_LINE = 1 << 12
_SUSPECT_RESULTS = ("error", "unknown", "notselected")
"""Results that may mean that a slice lacks something, and say nothing about the host."""
# The versions of oscap that brought these options.
_SKIP_VALIDATION_SINCE = (1, 3, 5)
_SEVERAL_RULES_SINCE = (1, 3, 6)
_MAX_ERROR_TEXT = 400


class Scanner:
    """Scans one target with one data stream."""

    def __init__(
        self,
        connection: Connection,
        settings: ScanSettings,
        site: Site,
        borrowed: Sequence[str] | None = None,
    ) -> None:
        """`borrowed` is the command that runs this machine's oscap there, in place of the target's own."""
        self._connection = connection
        self._oscap_argv = borrowed or [settings.oscap]
        self.is_borrowed = borrowed is not None
        self._settings = settings
        self.site = site
        self.fallback: str | None = None
        """Why the last scan had to use the whole data stream after all, if it did."""
        self._whole_results: dict[str, str] = {}
        """What the whole data stream last gave for each rule. A slice is not at fault for giving the same."""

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
        return self._parse(self.arf(rules, progress))

    def arf(self, rules: Sequence[str] | None = None, progress: Progress | None = None) -> bytes:
        """Scan as `scan` does, and return the ARF file unparsed."""
        self.fallback = None
        stream = self._stream
        if rules is None:
            logger.info("scanning the whole profile on %s", self._connection.name)
            # If there are results, the same content has passed validation.
            return self._scan_whole(progress, *([self._no_validation] if self._whole_results else []))
        if not rules:
            raise ValueError("there are no rules to scan")
        logger.info("scanning %s on %s", pluralize(len(rules), "rule"), self._connection.name)
        if self._settings.slice:
            try:
                return self._scan_slice(stream.slice(rules), rules, progress)
            except (RuleNotFound, ScanIncomplete, TargetFailed):
                raise  # The whole stream would fare no better.
            except HarnessError as error:
                self.fallback = error.message
        return self._scan_whole(progress, *self._rule_options(rules))

    def ask_version(self) -> Completed:
        """Run `oscap --version` on the target."""
        return self._connection.shell('"$@" --version', *self._oscap_argv)

    def _parse(self, arf: bytes) -> Results:
        try:
            results = read_results(arf)
        except HarnessError as error:
            raise ScanError(error.code, error.message) from None
        if self._connection.boots:
            return results
        return before_boot.without_running_state(results, probes.unit_files(self._connection))

    def _rule_options(self, rules: Sequence[str]) -> list[str]:
        if len(rules) > 1 and self._version < _SEVERAL_RULES_SINCE:
            return []  # Only the last --rule would count, so it has to be the whole profile.
        options = []
        for rule in rules:
            options += ["--rule", rule]
        return options

    def _scan_whole(self, progress: Progress | None, *options: str) -> bytes:
        completed = self._run_oscap(self._stream.whole, progress, *options)
        self._whole_results.update(_RESULT_LINE.findall(completed.error_text))
        return completed.stdout

    def _scan_slice(self, files: ScanInput, rules: Sequence[str], progress: Progress | None) -> bytes:
        """Scan with content cut down to these rules. Raise if a result suggests that too much was cut."""
        completed = self._run_oscap(files, progress, self._no_validation)
        results = dict(_RESULT_LINE.findall(completed.error_text))
        if not self._connection.boots and set(results.values()).intersection(_SUSPECT_RESULTS):
            results = self._parse(completed.stdout).by_rule  # It may only be that no systemd answered.
        for rule in rules:
            result = results.get(rule, "notselected")  # oscap prints no line for a rule that it left out.
            if result in _SUSPECT_RESULTS and result != self._whole_results.get(rule):
                raise HarnessError("slice_failed", f"the slice gave {result} for {rule}")
        return completed.stdout

    def _run_oscap(self, files: ScanInput, progress: Progress | None, *options: str) -> Completed:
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
            self._kill_scan(folder)
            raise
        where = f"the scan of {self._connection.name}"
        if completed.code is None:
            self._kill_scan(folder)  # Even a kill at its timeout runs no trap.
            error = ScanDisconnected if completed.cut_off else ScanIncomplete
            raise error(f"{where} {completed.error_summary}")
        if not completed.ok or not completed.stdout or completed.truncated:
            raise ScanFailed(f"{where} gave no results: oscap {_oscap_error(completed)}")
        # A scan is stored, and quotes the lines that it has read. That hash may be a secret of site.toml.
        return replace(completed, stdout=without_grub_hashes(completed.stdout))

    def _kill_scan(self, folder: str) -> None:
        killed = self._connection.shell(_KILL_SCAN, folder, timeout=10)
        if not killed.ok:
            logger.warning(
                "a scan may still be running on %s: %s", self._connection.name, killed.error_summary
            )

    @cached_property
    def _stream(self) -> DataStream:
        return data_stream(self._settings, self.site)

    @property
    def _no_validation(self) -> str:
        return "--skip-validation" if self._version >= _SKIP_VALIDATION_SINCE else "--skip-valid"

    @cached_property
    def _version(self) -> tuple[int, ...]:
        completed = self._connection.require(self.ask_version(), "run oscap")
        number = re.search(r"(\d+)\.(\d+)\.(\d+)", completed.text)
        if number is None:
            return ()
        return tuple(map(int, number.groups()))


def data_stream(settings: ScanSettings, site: Site) -> DataStream:
    """Read the content and its tailoring, and set the site's values."""
    if settings.content is None:
        raise HarnessError("content_missing", "no content to scan with; set `content` in [scan]")
    stream = DataStream(settings.content, settings.tailoring)
    implied = ssg_conventions.values_for(site.answers, tls_paths(site.answers))
    if site.values or implied:
        stream.set_values(Values(site.values_as_text, implied), settings.profile)
    return stream


class ProgressWatcher:
    """Reads oscap's stderr, and reports progress once per interval. A shorter scan reports nothing."""

    def __init__(self, progress: Progress) -> None:
        self._progress = progress
        self._done = 0
        self._partial_line = b""
        self._last_report = time.monotonic()

    def __call__(self, chunk: bytes) -> None:
        *lines, partial_line = (self._partial_line + chunk).split(b"\n")
        self._partial_line = partial_line[-_MAX_LINE:]
        self._done += sum(_RULE_LINE.search(line) is not None for line in lines)
        if time.monotonic() - self._last_report < PROGRESS_INTERVAL:
            return
        self._last_report = time.monotonic()
        current = _RULE_LINE.search(self._partial_line)
        self._progress(self._done, current[1].decode(errors="replace") if current else None)


def _archive(files: ScanInput) -> bytes:
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w") as archive:
        for name, data in ((_CONTENT, files.content), (_TAILORING, files.tailoring)):
            if data:
                member = tarfile.TarInfo(name)
                member.size, member.mode = len(data), 0o600
                archive.addfile(member, io.BytesIO(data))
    return buffer.getvalue()


def _oscap_error(completed: Completed) -> str:
    """Return the start of oscap's error: it names the cause first, and then places in its own source."""
    text = _RESULT_LINE.sub("", completed.error_text)
    errors = text[max(0, text.find("OpenSCAP Error:")) :]
    return f"{completed.status_text}: {' '.join(errors.split())[:_MAX_ERROR_TEXT]}"
