"""The controls that a target's rules cite, from the content in its stored scans.

That content also has the rules that a tailoring left out, of which the history stores no result.
"""

import gc
from collections import defaultdict
from collections.abc import Sequence

from harness.core.evidence import Notice
from harness.core.scans import ScanSummary
from harness.errors import ScanPruned
from harness.reports.target import TargetReport
from harness.scap.citations import CciList, Citations, Framework, read_citations
from harness.store.history import History


class References:
    """Looks up the controls of rules. Each content is read once, however many targets have it."""

    def __init__(self, history: History, cci_list: CciList | None = None) -> None:
        self._cci_list = cci_list or {}
        self._history = history
        self._by_content: defaultdict[object, Citations] = defaultdict(dict)

    def of(self, report: TargetReport) -> tuple[Citations, list[Notice]]:
        """Return what the rules of a target's content cite, and any warnings.

        The content is that of the report's scan. Rules that it lacks are looked up in the target's others.
        """
        wanted = {*(rule.rule for rule in report.rules), *report.left_out}
        found: Citations = {}
        warnings = []
        for scans in self._scans_by_content(report):
            try:
                found = self._read(scans, wanted - found.keys()) | found
            except ScanPruned as error:
                warnings.append(Notice("scan_pruned", f"some references may be missing or differ: {error}"))
            # Results without their benchmark may have a rule under another of its names.
            for rule in wanted - found.keys():
                if cited := found.get(self._history.rules.lookup(rule).id):
                    found[rule] = cited
            if wanted <= found.keys():
                break
        return found, warnings

    def _scans_by_content(self, report: TargetReport) -> list[list[ScanSummary]]:
        own = [report.scan] if report.scan else []
        by_content = defaultdict(list)
        for scan in [*own, *reversed(self._history.scans.summaries(report.target))]:
            by_content[_content_of(scan)].append(scan)
        return list(by_content.values())

    def _read(self, scans: Sequence[ScanSummary], wanted: set[str]) -> Citations:
        """Read one content from the first of its scans that holds it. Raise if all of them are pruned."""
        known = self._by_content[_content_of(scans[0])]
        if known and wanted <= known.keys():
            return known
        pruned = []
        for scan in scans:
            try:
                cited = read_citations(self._history.scans.packed_file(scan), self._cci_list)
            except ScanPruned as error:
                pruned.append(error)
                continue
            gc.collect()  # A cycle in lxml holds on to a scan that has served.
            if cited:
                known.update(cited)
                return known
        if pruned and not known:
            raise pruned[0]
        return known


def controls_of(citations: Citations, rule: str, framework: Framework) -> tuple[str, ...]:
    """Return a rule's controls, such as AC-6 and AC-17(2), or 5.1.20. `References.of` gives `citations`."""
    return citations[rule].controls[framework] if rule in citations else ()


def _content_of(scan: ScanSummary) -> object:
    return scan.benchmark, scan.benchmark_version
