"""Scan results from any container: ARF, an XCCDF 1.1 or 1.2 Benchmark, or a bare TestResult."""

import hashlib
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial

from harness.core import names
from harness.core.evidence import AfterBoot, Result
from harness.core.units import UnitFile
from harness.errors import HarnessError
from harness.readers.source import Source, name_of
from harness.scap import xml
from harness.scap.arf import OVAL_RESULTS, Arf
from harness.scap.content import Content
from harness.scap.findings import Findings, read_findings
from harness.scap.namespaces import OCIL, OVAL_SECTIONS, XCCDF, xccdf_tags
from harness.scap.oval_report import OvalReport
from harness.scap.platforms import Platforms
from harness.scap.rule_results import RuleResult, rule_results
from harness.scap.xml import Element, ancestor, child_attribute, local_name, namespace, tag_prefix, text_of

_TEST_RESULT = xccdf_tags("TestResult")
_BENCHMARK = xccdf_tags("Benchmark")
# The bulk of an ARF is its source data stream. These parts of it are never needed, or come again with
# the OVAL results, so they are freed as they stream past.
_BULK = (*OVAL_SECTIONS, f"{{{OCIL}}}ocil")
# What people give in place of results, by the name of its root.
_MISTAKEN_DOCUMENTS = {
    "data-stream-collection": "a source data stream: content to scan with, and no results",
    "asset-report-collection": "an ARF with no XCCDF results",
    "oval_results": "OVAL results alone, with no XCCDF rule results",
    "Tailoring": "a tailoring file, with no results",
}
_HOSTS_LISTED = 20


@dataclass(frozen=True)
class Results:
    """The latest scan of one host."""

    name: str
    source: Source
    digest: str
    host: str | None
    profile: str | None
    benchmark: str | None
    benchmark_version: str | None
    scanner: str | None
    time: str | None
    rules: Mapping[str, RuleResult]
    set_values: Mapping[str, str]
    content: Content
    oval: Mapping[str, OvalReport]
    """The OVAL results that belong to this host, by report id."""
    platforms: Platforms
    is_arf: bool
    check_scripts: Mapping[str, str]
    """By the `href` of a check."""
    mac_addresses: tuple[str, ...] = ()
    findings: Findings | None = None
    """Only in a copy that the harness has handed out."""
    units_on_disk: Mapping[str, UnitFile] | None = None
    """Only once they have been read as those of a root folder."""

    def find(self, name: str) -> RuleResult:
        """The result of the rule that `name` stands for, which the scan must have selected."""
        found = self.rules[names.resolve(name, self._names(), self.name)]
        if found.fault:
            raise HarnessError("results_unreadable", f"cannot read {self.name}: {found.fault}")
        if found.result is Result.NOT_SELECTED:
            raise HarnessError(
                "rule_not_selected",
                f"{names.short_name(found.rule)} was not scanned (notselected) in {self.name}; "
                f"scan with a profile that has it, or with --rule {found.rule}",
            )
        return found

    def find_all(self, name: str) -> list[RuleResult]:
        """The selected rules that a name, a reference or a pattern stands for. There must be some."""
        fitting = names.select(name, self._names(), self.name)
        selected = [id_ for id_ in fitting if self.rules[id_].result is not Result.NOT_SELECTED]
        return [self.find(id_) for id_ in selected or fitting]

    def _names(self) -> dict[str, tuple[str, ...]]:
        return {id_: rule.aliases + rule.references for id_, rule in self.rules.items()}

    def own_aliases(self, rule: RuleResult) -> list[str]:
        """The CCE and STIG ids that name this rule and no other."""
        shared: set[str] = set()
        for other in self.rules.values():
            if other is not rule:
                shared.update(other.aliases)
        return [alias for alias in rule.aliases if alias not in shared]

    @property
    def by_rule(self) -> dict[str, Result]:
        """To tell what a fix has broken, and so with a pass for a rule that is right on disk."""
        results = {}
        for id_, rule in self.rules.items():
            results[id_] = Result.PASS if rule.after_boot is AfterBoot.RIGHT_ON_DISK else rule.result
        return results

    def profile_values(self, rule: RuleResult) -> dict[str, str]:
        """By id, those that the rule's check or its fix takes."""
        values = self.content.values_in_fix(rule.rule, self.set_values)
        for check in rule.checks:
            values |= {id_: self.set_values[id_] for id_ in check.exports.values() if id_ in self.set_values}
        return values

    def is_tailored(self, value_id: str) -> bool:
        """Whether somebody has set it to what the content itself does not offer."""
        value = self.content.values.get(value_id)
        return value is not None and self.set_values.get(value_id) not in (None, *value.choices)

    def fix_script(self, rule: str) -> str | None:
        """The content's own shell fix for a rule, with the values of this scan filled in."""
        return self.content.fix_script(rule, self.set_values)


def read_results(source: Source, host: str | None = None) -> Results:
    """Read a results file. `host` picks among several hosts, which are never merged."""
    readers = _readers_by_host(source)
    return readers[_pick_host(list(readers), host, name_of(source))]()


def read_every_host(source: Source) -> list[Results]:
    return [read() for read in _readers_by_host(source).values()]


def _readers_by_host(source: Source) -> dict[str, Callable[[], Results]]:
    """The file is parsed here, and a host's part of it is read when its function is called."""
    name = name_of(source)
    root, content, digest = _parse(source)
    arf = Arf(root)
    scans = _test_results(root, arf)
    if not scans:
        raise HarnessError(
            "results_empty",
            f"{name} is {_describe(root)}; give the output of oscap xccdf eval --results-arf",
        )

    latest = _latest_by_host(scans, arf)

    def read(host: str) -> Results:
        scan = latest[host]
        # With one host all the OVAL results are its own, whatever name they have for it.
        oval_results = arf.oval_results(host if len(latest) > 1 else None)

        ns = tag_prefix(scan)
        rules = rule_results(scan, content)
        if findings := read_findings(scan, name):
            rules = findings.applied_to(rules)
        return Results(
            name=name,
            source=source,
            digest=digest,
            host=_host_of(scan, arf),
            profile=child_attribute(scan, f"{ns}profile", "idref"),
            benchmark=child_attribute(scan, f"{ns}benchmark", "id"),
            benchmark_version=scan.get("version"),
            scanner=scan.get("test-system"),
            time=scan.get("end-time"),
            rules=rules,
            set_values={
                item.get("idref", ""): item.text or "" for item in scan.iterchildren(f"{ns}set-value")
            },
            content=content,
            oval={id_: OvalReport(element) for id_, element in oval_results.items()},
            platforms=Platforms(root),
            is_arf=arf.is_arf,
            check_scripts=arf.check_scripts(),
            mac_addresses=_mac_addresses(scan),
            findings=findings,
        )

    return {host: partial(read, host) for host in latest}


def _parse(source: Source) -> tuple[Element, Content, str]:
    """The document without its bulk, what it tells of its benchmark, and its digest."""
    content = Content()
    digest = hashlib.sha256()

    def take(element: Element) -> None:
        if element.tag not in _BULK:
            content.take(element)
        elif ancestor(element, OVAL_RESULTS) is None:
            element.clear()

    root = xml.parse(
        source,
        code="results_unreadable",
        tags=(*Content.TAGS, *_BULK),
        on_end=take,
        on_bytes=digest.update,
        mend=True,
    )
    return root, content, digest.hexdigest()


def _test_results(root: Element, arf: Arf) -> list[Element]:
    """Look only where the schemas put a TestResult, so that one planted in metadata counts for nothing."""
    documents = arf.contents() if arf.is_arf else [root]
    scans = []
    for document in documents:
        if document.tag in _TEST_RESULT:
            scans.append(document)
        elif document.tag in _BENCHMARK:
            scans += document.iterchildren(_TEST_RESULT)
    return scans


def _describe(root: Element) -> str:
    """What a document with no results is instead."""
    if local_name(root) == "Benchmark" and namespace(root) in XCCDF:
        return "a benchmark with no results"
    return _MISTAKEN_DOCUMENTS.get(local_name(root), f"not XCCDF or ARF results (its root is {root.tag!s})")


def _latest_by_host(scans: list[Element], arf: Arf) -> dict[str, Element]:
    """The keys are case-folded, and empty for a scan that names no host."""
    latest = {}
    # oscap appends, and treats a host's last TestResult as current. Its times are unreliable.
    for scan in scans:
        host = _host_of(scan, arf) or ""
        latest[host.casefold()] = scan
    return latest


def _host_of(scan: Element, arf: Arf) -> str | None:
    return text_of(scan.find(f"{tag_prefix(scan)}target")) or arf.host_of(scan)


def _mac_addresses(scan: Element) -> tuple[str, ...]:
    ns = tag_prefix(scan)
    facts = scan.iterfind(f"{ns}target-facts/{ns}fact[@name='urn:xccdf:fact:ethernet:MAC']")
    addresses = {text_of(fact).upper() for fact in facts}
    return tuple(sorted(address for address in addresses if address.strip("0:")))  # Loopback's is all zeros.


def _pick_host(hosts: list[str], wanted: str | None, name: str) -> str:
    if wanted is None and len(hosts) == 1:
        return hosts[0]
    if wanted is not None and wanted.casefold() in hosts:
        return wanted.casefold()

    known = ", ".join(host or "(unnamed)" for host in hosts[:_HOSTS_LISTED])
    if wanted is None:
        raise HarnessError("host_ambiguous", f"{name} holds several hosts ({known}); pick one with --host")
    raise HarnessError("host_not_found", f"{name} has no results for host {wanted}; it holds {known}")
