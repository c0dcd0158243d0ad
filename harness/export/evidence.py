"""`export evidence`: the files that an assessor takes, by their names in the folder."""

import gc
import hashlib
import re
from collections.abc import Iterator, Sequence

from harness.config import Config
from harness.core.evidence import Notice
from harness.core.masking import masked
from harness.core.names import short_name
from harness.core.scans import ScanSummary
from harness.core.text import escape_controls, join_items, to_json
from harness.export import assessment, gap
from harness.export.checklist import checklist_of
from harness.reports import build, changes, controls, html, lookup, scans, waivers
from harness.reports.changes import TargetChanges, changes_in
from harness.reports.overall import since_first_scan
from harness.reports.target import TargetReport
from harness.reports.waivers import ListedWaiver, Waivers
from harness.scans.retention import evidence_scans
from harness.scap.checklist import Stig
from harness.scap.ckl import as_ckl
from harness.scap.cklb import as_cklb
from harness.scap.masking import masked_results
from harness.scap.tailoring import tailoring_file
from harness.store.history import History

NamedFile = tuple[str, bytes]

CHECKSUMS = "SHA256SUMS"
_NOT_IN_NAMES = re.compile(r"[^\w.-]|^[.-]|\.$", re.ASCII)
_LONGEST_NAME = 80
_ORIGINALS = "These scans have their secrets masked. The SHA-256 of each, as the scanner wrote it:"


class EvidencePack:
    """Makes the files one at a time, since a fleet's scans would not fit in memory together."""

    def __init__(self, history: History, config: Config, now: str, stigs: Sequence[Stig]) -> None:
        self._history = history
        self._config = config
        self._now = now
        self._stigs = stigs
        self._host_names = gap.host_names(history, config)
        self.warnings: list[Notice] = []
        self.originals: dict[str, str] = {}
        """Each scan's SHA-256 before it was masked, by its name in the folder."""

    def files(self, target: str | None, run: str | None) -> Iterator[NamedFile]:
        """Yield each file with its name in the folder, and last the list of their checksums."""
        checksums = []
        for name, data in self._documents(target, run):
            checksums.append(f"{hashlib.sha256(data).hexdigest()}  {name}\n")
            yield name, data
        yield CHECKSUMS, "".join(checksums).encode()

    def _documents(self, target: str | None, run: str | None) -> Iterator[NamedFile]:
        found = build.require(self._history, self._config, self._now, target, run)
        yield "report.html", self._page(found, every_run=not run)
        given = masked(self._waivers(found))
        yield "waivers.csv", _encode(waivers.as_table(given).as_csv())
        yield "waivers.json", _encode(to_json(given, indent=2))
        for report in found:
            for name, data in self._of_target(report, every_run=not run):
                yield f"{_folder_of(report)}/{name}", data
            # lxml's pull parser and its tree refer to each other, so only the cycle collector frees them. It
            # runs by a count of Python's objects, to which a tree of 100 MB adds next to nothing.
            gc.collect()

    def _page(self, found: Sequence[TargetReport], *, every_run: bool) -> bytes:
        by_control = controls.find(self._history, found, is_named_run=not every_run)
        if every_run:
            found = [since_first_scan(self._history, report) for report in found]
        return html.as_html(masked(found), masked(by_control), self._now).encode()

    def _waivers(self, found: Sequence[TargetReport]) -> list[ListedWaiver]:
        recorded = Waivers(self._history, self._config, self._now)
        if len(found) == 1:
            return recorded.current(found[0].target)
        return recorded.current()

    def _of_target(self, report: TargetReport, *, every_run: bool) -> Iterator[NamedFile]:
        assessed, warnings = assessment.of_report(
            self._history, self._config, report, is_named_run=not every_run
        )
        checklist, more_warnings = checklist_of(assessed, self._stigs)
        self.warnings += warnings + more_warnings
        yield "checklist.ckl", as_ckl(checklist)
        yield "checklist.cklb", as_cklb(checklist)
        yield "changes.md", _encode(changes.as_markdown(masked(self._changes(report, every_run=every_run))))
        for rule in report.rules:
            if rule.gap:
                attempts = self._history.attempts(report.target, self._history.rules.lookup(rule.rule))
                note = gap.as_markdown(attempts, rule.waiver, self._host_names)
                yield f"gaps/{_file_name(short_name(rule.rule))}.md", _encode(note)
        yield from self._scans(report, every_run=every_run)

    def _changes(self, report: TargetReport, *, every_run: bool) -> list[TargetChanges]:
        """Return the changes to list. `every_run` adds earlier runs, whose fixes are still on the host."""
        found = []
        if every_run:
            for run in lookup.runs_with_fixes(self._history, report.target):
                if run != report.run:
                    found += build.find(self._history, self._config, self._now, report.target, run)
        of_each = [changes_in(each, reverted=False) for each in [*found, report]]
        return [each for each in of_each if each.fixes] or of_each[-1:]

    def _scans(self, report: TargetReport, *, every_run: bool) -> Iterator[NamedFile]:
        latest = report.scan
        if latest is None:
            self.warnings.append(Notice("scans_missing", f"the history has no scan file of {report.target}"))
            return
        if report.run and not every_run:
            summaries = scans.of_run(self._history, report.target, report.run)
        else:
            summaries = evidence_scans(self._history, report.target)
        digests = [_ORIGINALS]
        tailoring = None
        for name, scan in _by_file_name(summaries).items():
            file = masked_scan_file(self._history, scan)
            if latest.tailoring and scan.tailoring == latest.tailoring:
                tailoring = tailoring_file(file) or tailoring
            gc.collect()  # See `_documents`.
            yield f"scans/{name}", file
            self.originals[f"{_folder_of(report)}/scans/{name}"] = scan.digest
            digests.append(f"{name}: {scan.digest}")
        yield "scans/ORIGINALS.txt", _encode("\n".join(digests))
        if after_boot := [short_name(rule.rule) for rule in report.rules if rule.after_boot]:
            message = (
                f"{report.target} was not booted, so its scans show the running state of the machine that "
                f"scanned for {join_items(after_boot, most=len(after_boot))}; those results do not count"
            )
            self.warnings.append(Notice("scans_not_booted", message))
            yield "scans/README.txt", _encode(f"{message}.")

        if tailoring:
            yield "tailoring.xml", tailoring
        elif latest.tailoring:
            message = f"the scan of {report.target} differs from its profile, but holds no tailoring file"
            self.warnings.append(Notice("tailoring_missing", f"{message}; report.html lists the differences"))


def masked_scan_file(history: History, scan: ScanSummary) -> bytes:
    """Return a stored scan's file, masked. One that we made ourselves also gets our findings."""
    return masked_results(history.scans.packed_file(scan), None if scan.file else scans.load(history, scan))


def _folder_of(report: TargetReport) -> str:
    return f"targets/{_file_name(report.target)}"


def _by_file_name(summaries: Sequence[ScanSummary]) -> dict[str, ScanSummary]:
    named: dict[str, ScanSummary] = {}
    for scan in summaries:
        name = f"{_scan_name(scan)}.xml"
        if name in named:  # Two scans in one second.
            name = f"{_scan_name(scan)}-{scan.digest[:8]}.xml"
        named[name] = scan
    return named


def _scan_name(scan: ScanSummary) -> str:
    time = re.sub(r"[-:]", "", scan.time[: len("2030-01-31T06:30:00")]) + "Z"
    if scan.file:
        return f"{time}-imported"
    if scan.run is None:
        return f"{time}-scan"
    if scan.final:
        return f"{time}-closing"
    return f"{time}-first"


def _file_name(name: str) -> str:
    """Return a safe file name. A host's own name must not lead out of the folder, or be another's."""
    safe = _NOT_IN_NAMES.sub("_", name)[:_LONGEST_NAME]
    if safe and safe == name:
        return name
    return f"{safe}-{hashlib.sha256(escape_controls(name).encode()).hexdigest()[:8]}"


def _encode(text: str) -> bytes:
    return escape_controls(text).encode() + b"\n"
