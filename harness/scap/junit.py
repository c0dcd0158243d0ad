"""Write JUnit XML, which CI servers show as test results."""

from collections.abc import Mapping, Sequence
from typing import Literal

from lxml import etree
from msgspec import Struct

from harness.core.masking import masked
from harness.scap.xml import Element, xml_safe

JunitOutcome = Literal["failure", "error", "skipped"]
_COUNTED_AS = {"failures": "failure", "errors": "error", "skipped": "skipped"}


class JunitCase(Struct, frozen=True):
    name: str
    outcome: JunitOutcome | None
    """None for a pass."""
    message: str = ""
    details: str = ""


def as_junit(suites: Mapping[str, Sequence[JunitCase]]) -> bytes:
    root = etree.Element("testsuites", name="harness gate")
    for name, cases in suites.items():
        suite = etree.SubElement(root, "testsuite", name=xml_safe(name))
        for case in cases:
            _add_case(suite, masked(case))
        _add_counts(suite)
    _add_counts(root)
    etree.indent(root)
    return etree.tostring(root, encoding="UTF-8", xml_declaration=True) + b"\n"


def _add_case(suite: Element, case: JunitCase) -> None:
    element = etree.SubElement(suite, "testcase", classname=suite.get("name", ""), name=xml_safe(case.name))
    if case.outcome:
        outcome = etree.SubElement(element, case.outcome, message=xml_safe(case.message))
        outcome.text = xml_safe(case.details)


def _add_counts(element: Element) -> None:
    element.set("tests", str(len(element.findall(".//testcase"))))
    for attribute, tag in _COUNTED_AS.items():
        element.set(attribute, str(len(element.findall(f".//{tag}"))))
