"""The Asset Reporting Format: the wrapper that holds a scan's reports, and says which host each is about."""

from harness.scap.xml import Element, ancestor, block_text_of, text_of

_ARF = "{http://scap.nist.gov/schema/asset-reporting-format/1.1}"
_HREF = "{http://www.w3.org/1999/xlink}href"
OVAL_RESULTS = "{http://oval.mitre.org/XMLSchema/oval-results-5}oval_results"


class Arf:
    """A view of a document's root. Any other kind of document has no reports and no hosts."""

    def __init__(self, root: Element) -> None:
        self._root = root
        self._host_by_report = _host_by_report(root)

    @property
    def is_arf(self) -> bool:
        return self._root.tag == f"{_ARF}asset-report-collection"

    def contents(self) -> list[Element]:
        """What each report holds, such as a TestResult or OVAL results."""
        return self._root.findall(f"{_ARF}reports/{_ARF}report/{_ARF}content/*")

    def host_of(self, content: Element) -> str | None:
        """The host that the report around an element is about."""
        report = ancestor(content, f"{_ARF}report")
        if report is None:
            return None
        return self._host_by_report.get(report.get("id", ""))

    def oval_results(self, host: str | None) -> dict[str, Element]:
        """By report id: those about this host, or all of them."""
        found = {}
        for report in self._root.iterfind(f"{_ARF}reports/{_ARF}report"):
            oval = report.find(f"{_ARF}content/{OVAL_RESULTS}")
            if oval is None:
                continue
            if host is None or self._oval_host(oval).casefold() == host.casefold():
                found[report.get("id", "")] = oval
        return found

    def check_scripts(self) -> dict[str, str]:
        """The text of each check script in the source data stream, by the name that a check has for it."""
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
