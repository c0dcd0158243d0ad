"""Read scan results from an ARF, an XCCDF 1.1 or 1.2 Benchmark, or a bare TestResult."""

import hashlib
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial

from harness.core import names
from harness.core.delta import UnitFile
from harness.core.evidence import AfterBoot, Result
from harness.errors import HarnessError
from harness.readers.source import Source, name_of
from harness.scap import xml
from harness.scap.content import Content, Platforms
from harness.scap.oval_report import OvalReport
from harness.scap.rule_results import Findings, RuleResult, read_findings, rule_results
from harness.scap.xml import (
    OCIL,
    OVAL_SECTIONS,
    XCCDF,
    Element,
    ancestor,
    block_text_of,
    child_attribute,
    local_name,
    namespace,
    tag_prefix,
    text_of,
    xccdf_tags,
)

_ARF = "{http://scap.nist.gov/schema/asset-reporting-format/1.1}"
_HREF = "{http://www.w3.org/1999/xlink}href"
OVAL_RESULTS = "{http://oval.mitre.org/XMLSchema/oval-results-5}oval_results"

_TEST_RESULT = xccdf_tags("TestResult")
_BENCHMARK = xccdf_tags("Benchmark")
# The bulk of an ARF is its source data stream. These parts of it are never needed, or come again with
# the OVAL results, so they are freed as they stream past.
_UNNEEDED = (*OVAL_SECTIONS, f"{{{OCIL}}}ocil")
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
    """The text of each check script, by the `href` of its check."""
    mac_addresses: tuple[str, ...] = ()
    findings: Findings | None = None
    """Present only in a copy that the harness has exported."""
    units_on_disk: Mapping[str, UnitFile] | None = None
    """The unit files, if the results have been read as those of a root folder."""

    def find(self, name: str) -> RuleResult:
        """Return the result of the rule that `name` stands for. Raises unless the scan selected it."""
        found = self.rules[names.resolve(name, self._names(), self.name)]
        if found.parse_error:
            raise HarnessError("results_unreadable", f"cannot read {self.name}: {found.parse_error}")
        if found.result is Result.NOT_SELECTED:
            raise HarnessError(
                "rule_not_selected",
                f"{names.short_name(found.rule)} was not scanned (notselected) in {self.name}; "
                f"scan with a profile that has it, or with --rule {found.rule}",
            )
        return found

    def find_all(self, name: str) -> list[RuleResult]:
        """Return the selected rules that a name, a reference or a pattern stands for.

        Raises if there are none.
        """
        matching = names.select(name, self._names(), self.name)
        selected = [id_ for id_ in matching if self.rules[id_].result is not Result.NOT_SELECTED]
        return [self.find(id_) for id_ in selected or matching]

    def _names(self) -> dict[str, tuple[str, ...]]:
        return {id_: rule.aliases + rule.references for id_, rule in self.rules.items()}

    def own_aliases(self, rule: RuleResult) -> list[str]:
        """Return the CCE and STIG ids that name this rule and no other."""
        shared: set[str] = set()
        for other in self.rules.values():
            if other is not rule:
                shared.update(other.aliases)
        return [alias for alias in rule.aliases if alias not in shared]

    @property
    def by_rule(self) -> dict[str, Result]:
        """Each rule's result, for finding regressions. A rule that is right on disk counts as a pass."""
        results = {}
        for id_, rule in self.rules.items():
            results[id_] = Result.PASS if rule.after_boot is AfterBoot.RIGHT_ON_DISK else rule.result
        return results

    def profile_values(self, rule: RuleResult) -> dict[str, str]:
        """Return the profile's values that the rule's check or fix uses, by id."""
        values = self.content.values_in_fix(rule.rule, self.set_values)
        for check in rule.checks:
            values |= {id_: self.set_values[id_] for id_ in check.exports.values() if id_ in self.set_values}
        return values

    def is_tailored(self, value_id: str) -> bool:
        """Return whether the Value is set to none of the content's own choices."""
        value = self.content.values.get(value_id)
        return value is not None and self.set_values.get(value_id) not in (None, *value.choices)

    def fix_script(self, rule: str) -> str | None:
        """Return the content's own shell fix for a rule, with the values of this scan filled in."""
        return self.content.fix_script(rule, self.set_values)


def read_results(source: Source, host: str | None = None) -> Results:
    """Read a results file. `host` picks among several hosts, which are never merged."""
    readers = _readers_by_host(source)
    return readers[_pick_host(list(readers), host, name_of(source))]()


def read_every_host(source: Source) -> list[Results]:
    return [read() for read in _readers_by_host(source).values()]


class Arf:
    """The Asset Reporting Format: a wrapper that holds a scan's reports, and says which host each is about.

    Any other kind of document is read as one with no reports and no hosts.
    """

    def __init__(self, root: Element) -> None:
        self._root = root
        self._host_by_report = _host_by_report(root)

    @property
    def is_arf(self) -> bool:
        return self._root.tag == f"{_ARF}asset-report-collection"

    def contents(self) -> list[Element]:
        """Return what each report holds, such as a TestResult or OVAL results."""
        return self._root.findall(f"{_ARF}reports/{_ARF}report/{_ARF}content/*")

    def host_of(self, content: Element) -> str | None:
        """Return the host of the report that contains an element."""
        report = ancestor(content, f"{_ARF}report")
        if report is None:
            return None
        return self._host_by_report.get(report.get("id", ""))

    def oval_results(self, host: str | None) -> dict[str, Element]:
        """Return the OVAL results of this host, or of all hosts, by report id."""
        found = {}
        for report in self._root.iterfind(f"{_ARF}reports/{_ARF}report"):
            oval = report.find(f"{_ARF}content/{OVAL_RESULTS}")
            if oval is None:
                continue
            if host is None or self._oval_host(oval).casefold() == host.casefold():
                found[report.get("id", "")] = oval
        return found

    def check_scripts(self) -> dict[str, str]:
        """Return the text of each check script in the source data stream, by the `href` that checks use."""
        streams = f"{_ARF}report-requests/{_ARF}report-request/{_ARF}content/{{*}}data-stream-collection"
        texts = {}
        for component in self._root.iterfind(f"{streams}/{{*}}extended-component"):
            texts[f"#{component.get('id')}"] = block_text_of(component)
        if not texts:
            return {}
        # A name leads through a catalogue to a reference, and that to the component.
        references = list(self._root.iterfind(f"{streams}/{{*}}data-stream/*/{{*}}component-ref"))
        components = {f"#{reference.get('id')}": reference.get(_HREF, "") for reference in references}
        scripts = {}
        for reference in references:
            for entry in reference.iterfind("{*}catalog/{*}uri"):
                scripts[entry.get("name", "")] = texts.get(components.get(entry.get("uri", ""), ""), "")
        return scripts

    def _oval_host(self, oval: Element) -> str:
        # An OVAL report need not be tied to an asset, but it always names the system that it describes.
        return self.host_of(oval) or text_of(oval.find("{*}results//{*}primary_host_name"))


def _host_by_report(root: Element) -> dict[str, str]:
    host_by_asset = {}
    for asset in root.iterfind(f"{_ARF}assets/{_ARF}asset"):
        name = text_of(asset.find(".//{*}hostname")) or text_of(asset.find(".//{*}fqdn"))
        host_by_asset[asset.get("id")] = name

    hosts = {}
    for relationship in root.iterfind("{*}relationships/{*}relationship"):
        # The type is a qualified name, whose prefix is the writer's choice.
        if relationship.get("type", "").endswith("isAbout"):
            asset_id = text_of(relationship.find("{*}ref"))
            hosts[relationship.get("subject", "")] = host_by_asset.get(asset_id) or asset_id
    return hosts


def _readers_by_host(source: Source) -> dict[str, Callable[[], Results]]:
    """Parse the file, and return for each host a function that reads its results."""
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
    """Return the document without its unneeded parts, the benchmark's content, and the file's digest."""
    content = Content()
    digest = hashlib.sha256()

    def collect(element: Element) -> None:
        if element.tag not in _UNNEEDED:
            content.add_element(element)
        elif ancestor(element, OVAL_RESULTS) is None:
            element.clear()

    root = xml.parse(
        source,
        code="results_unreadable",
        tags=(*Content.TAGS, *_UNNEEDED),
        on_end=collect,
        on_bytes=digest.update,
        repair=True,
    )
    return root, content, digest.hexdigest()


def _test_results(root: Element, arf: Arf) -> list[Element]:
    """Return the TestResults in the places that the schemas allow. One planted in metadata does not count."""
    documents = arf.contents() if arf.is_arf else [root]
    scans = []
    for document in documents:
        if document.tag in _TEST_RESULT:
            scans.append(document)
        elif document.tag in _BENCHMARK:
            scans += document.iterchildren(_TEST_RESULT)
    return scans


def _describe(root: Element) -> str:
    """Say what kind of document it is, for one that has no results."""
    if local_name(root) == "Benchmark" and namespace(root) in XCCDF:
        return "a benchmark with no results"
    return _MISTAKEN_DOCUMENTS.get(local_name(root), f"not XCCDF or ARF results (its root is {root.tag!s})")


def _latest_by_host(scans: list[Element], arf: Arf) -> dict[str, Element]:
    """Return each host's last scan. The keys are case-folded, and empty for a scan that names no host."""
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
