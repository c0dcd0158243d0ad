"""Scan results from any container: ARF, an XCCDF 1.1 or 1.2 Benchmark, or a bare TestResult."""

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass

from harness.core import names
from harness.core.evidence import Result
from harness.errors import HarnessError
from harness.readers.source import Source, name_of
from harness.scap import xml
from harness.scap.content import XCCDF, Content, xccdf_tags
from harness.scap.oval_report import OvalReport
from harness.scap.platforms import Platforms
from harness.scap.rule_results import RuleResult, rule_results
from harness.scap.xml import Element, child_attribute, local_name, namespace, text_of

_ARF = "{http://scap.nist.gov/schema/asset-reporting-format/1.1}"
_OVAL_RESULTS = "{http://oval.mitre.org/XMLSchema/oval-results-5}oval_results"
# The bulk of an ARF is its source data stream. These parts of it are never needed, or come again with
# the OVAL results, so they are freed as they stream past.
_BULK = (
    *(
        f"{{http://oval.mitre.org/XMLSchema/oval-definitions-5}}{name}"
        for name in ("definitions", "tests", "objects", "states", "variables")
    ),
    "{http://scap.nist.gov/schema/ocil/2.0}ocil",
)


@dataclass(frozen=True)
class Results:
    """The latest scan of one host."""

    name: str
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

    def find(self, name: str) -> RuleResult:
        """The result of the rule that `name` stands for, which the scan must have selected."""
        aliases = {id_: rule.aliases for id_, rule in self.rules.items()}
        found = self.rules[names.resolve(name, aliases, self.name)]
        if found.result is Result.NOT_SELECTED:
            raise HarnessError(
                "rule_not_selected",
                f"{names.short_name(found.rule)} was not scanned (notselected) in {self.name}; "
                f"scan with a profile that has it, or with --rule {found.rule}",
            )
        return found

    def own_aliases(self, rule: RuleResult) -> list[str]:
        """The CCE and STIG ids that name this rule and no other."""
        others = (other for other in self.rules.values() if other is not rule)
        shared = {alias for other in others for alias in other.aliases}
        return [alias for alias in rule.aliases if alias not in shared]

    @property
    def outcomes(self) -> dict[str, Result]:
        return {id_: rule.result for id_, rule in self.rules.items()}

    def fix_script(self, rule: str) -> str | None:
        """The content's own shell fix for a rule, with the values of this scan filled in."""
        return self.content.fix_script(rule, self.set_values)


def read_results(source: Source, host: str | None = None) -> Results:
    """Read a results file. `host` picks among several hosts, which are never merged."""
    content, digest = Content(), hashlib.sha256()

    def take(element: Element) -> None:
        if element.tag not in _BULK:
            content.take(element)
        elif next(element.iterancestors(_OVAL_RESULTS), None) is None:
            element.clear()

    root = xml.parse(
        source, code="results_unreadable", tags=(*Content.TAGS, *_BULK), on_end=take, on_bytes=digest.update
    )
    name = name_of(source)
    assets = _assets(root)
    # oscap appends, and treats a host's last TestResult as current. Its times are unreliable.
    latest = {(_host_of(scan, assets) or "").casefold(): scan for scan in _test_results(root, name)}
    scan = _pick(latest, host, name)
    scanned_host = _host_of(scan, assets)
    ns = f"{{{namespace(scan)}}}"
    return Results(
        name=name,
        digest=digest.hexdigest(),
        host=scanned_host,
        profile=child_attribute(scan, f"{ns}profile", "idref"),
        benchmark=child_attribute(scan, f"{ns}benchmark", "id"),
        benchmark_version=scan.get("version"),
        scanner=scan.get("test-system"),
        time=scan.get("end-time"),
        rules=rule_results(scan, content, name),
        set_values={item.get("idref", ""): item.text or "" for item in scan.iterchildren(f"{ns}set-value")},
        content=content,
        oval=_oval_reports(root, assets, scanned_host, several_hosts=len(latest) > 1),
        platforms=Platforms(root),
        is_arf=root.tag == f"{_ARF}asset-report-collection",
    )


def _test_results(root: Element, name: str) -> list[Element]:
    """Look only where the schemas put a TestResult, so that one planted in metadata counts for nothing."""
    tags = xccdf_tags("TestResult", "Benchmark")
    if root.tag == f"{_ARF}asset-report-collection":
        holders = root.findall(f"{_ARF}reports/{_ARF}report/{_ARF}content/*")
    else:
        holders = [root]
    scans = [
        scan
        for holder in holders
        if holder.tag in tags
        for scan in ([holder] if local_name(holder) == "TestResult" else holder.iterchildren(tags))
        if local_name(scan) == "TestResult"
    ]
    if scans:
        return scans
    kind = {
        "data-stream-collection": "a source data stream: content to scan with, and no results",
        "Benchmark": "a benchmark with no results" if namespace(root) in XCCDF else None,
        "asset-report-collection": "an ARF with no XCCDF results",
        "oval_results": "OVAL results alone, with no XCCDF rule results",
        "Tailoring": "a tailoring file, with no results",
    }.get(local_name(root)) or f"not XCCDF or ARF results (its root is {root.tag!s})"
    raise HarnessError(
        "results_empty", f"{name} is {kind}; give the output of oscap xccdf eval --results-arf"
    )


def _assets(root: Element) -> dict[str, str]:
    """The host that each ARF report is about, by report id."""
    hosts = {
        asset.get("id"): text_of(asset.find(".//{*}hostname")) or text_of(asset.find(".//{*}fqdn"))
        for asset in root.iterfind(f"{_ARF}assets/{_ARF}asset")
    }
    return {
        relation.get("subject", ""): hosts.get(asset := text_of(relation.find("{*}ref"))) or asset
        for relation in root.iterfind("{*}relationships/{*}relationship")
        if relation.get("type", "").endswith("isAbout")
    }


def _host_of(scan: Element, assets: Mapping[str, str]) -> str | None:
    report = next(scan.iterancestors(f"{_ARF}report"), None)
    about = None if report is None else assets.get(report.get("id", ""))
    return text_of(scan.find(f"{{{namespace(scan)}}}target")) or about


def _pick(latest: Mapping[str, Element], wanted: str | None, name: str) -> Element:
    listed = ", ".join(host or "(unnamed)" for host in list(latest)[:20])
    if wanted is None and len(latest) > 1:
        raise HarnessError("host_ambiguous", f"{name} holds several hosts ({listed}); pick one with --host")
    scan = next(iter(latest.values())) if wanted is None else latest.get(wanted.casefold())
    if scan is None:
        raise HarnessError("host_not_found", f"{name} has no results for host {wanted}; it holds {listed}")
    return scan


def _oval_reports(
    root: Element, assets: Mapping[str, str], host: str | None, *, several_hosts: bool
) -> dict[str, OvalReport]:
    reports = {}
    for report in root.iterfind(f"{_ARF}reports/{_ARF}report"):
        oval, id_ = report.find(f"{_ARF}content/{_OVAL_RESULTS}"), report.get("id", "")
        if oval is None:
            continue
        if several_hosts:
            about = assets.get(id_) or text_of(oval.find("{*}results//{*}primary_host_name"))
            if about.casefold() != (host or "").casefold():
                continue
        reports[id_] = OvalReport(oval)
    return reports
