"""Mask the secrets in a results file. Only text changes, so it stays valid and every result stands."""

from collections import defaultdict
from collections.abc import Iterator

from harness.core.masking import KnownSecrets, masked_field
from harness.core.scans import ScanRecord
from harness.core.secrets import mask, mask_value
from harness.readers.source import Source
from harness.scap import rule_results, xml
from harness.scap.results import Arf
from harness.scap.xml import Element, local_name

# Within results, the content's own text. A fix has had the profile's values filled in.
_CONTENT = ("oval_definitions", "check-content", "generator", "fix")
# Where the schemas allow any text, and a secret that was found elsewhere may stand bare.
_FREE_TEXT = frozenset(
    [
        *("text", "subexpression", "value", "value_of", "field", "command_line", "gcos"),
        *("variable_value", "tested_variable", "set-value", "item"),
        *("message", "check-import", "remark", "description", "stdout", "stderr", "entry"),
    ]
)


def masked_results(source: Source, stored: ScanRecord | None = None) -> bytes:
    """Return the document as UTF-8, with what the scanner collected and what a tailoring set masked.

    `stored` is the history's record of the document's only scan, whose findings are then added.
    """
    root = xml.parse(source, code="results_unreadable", repair=True)
    echoes = KnownSecrets()
    free = []
    for part in _parts_about_host(root):
        for element, shown in _masked_texts(part):
            echoes.learn(element.text or "", shown)
            _set_text(element, shown)
            if local_name(element) in _FREE_TEXT:
                free.append(element)
    for element in free:
        _set_text(element, echoes.masked(element.text or ""))
    for fix in root.iterfind(".//{*}rule-result/{*}fix"):
        # oscap leaves each value that it filled in as text between the script's own.
        for element in fix.iter():
            element.text = element.text and echoes.masked(element.text)
            element.tail = element.tail and echoes.masked(element.tail)
    if stored:
        rule_results.add_findings(next(root.iter("{*}TestResult")), stored)
    return xml.serialise(root)


def _parts_about_host(root: Element) -> list[Element]:
    """Return all parts but the content.

    In XCCDF results, a tailoring's profile is among the benchmark's own.
    """
    parts = [*Arf(root).contents(), *root.iter("{*}TestResult", "{*}Tailoring", "{*}set-value")]
    return [part for part in dict.fromkeys(parts) if local_name(part) != "Benchmark"]


def _masked_texts(element: Element) -> Iterator[tuple[Element, str]]:
    """Yield each element that has text, from this one down, with that text masked."""
    name = local_name(element)
    if (
        name in _CONTENT or element.get("name") == rule_results.FINDINGS_FACT
    ):  # Ours was masked as it was written.
        return
    if name == "system_data":
        for item in element:
            yield from _masked_item(item)
        return
    if element.text and not element.text.isspace():
        if name == "set-value":
            yield element, mask_value(element.get("idref", ""), element.text)
        else:
            yield element, mask(element.text)
    for child in element:
        yield from _masked_texts(child)


def _masked_item(item: Element) -> Iterator[tuple[Element, str]]:
    fields = defaultdict(list)
    for child in item:
        fields[local_name(child)].append(child.text or "")
    for child in item:
        name = local_name(child)
        if len(child):  # A record, whose fields have names of their own.
            for field in child:
                value = masked_field(fields, name, field.text or "")
                yield field, mask_value(field.get("name", ""), value)
        elif child.text and (name in _FREE_TEXT or child.get("datatype", "string") == "string"):
            yield child, masked_field(fields, name, child.text)


def _set_text(element: Element, text: str) -> None:
    if text != (element.text or ""):
        element.text = text
        element.attrib.pop("datatype", None)  # It is a string now, which is the default.
