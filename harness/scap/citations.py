"""The controls that a benchmark's rules cite: those of NIST SP 800-53, and the numbers of a CIS Benchmark."""

import re
from collections import defaultdict
from collections.abc import Mapping
from enum import StrEnum

from msgspec import Struct

from harness.errors import HarnessError
from harness.readers.source import Source, name_of
from harness.scap import xml
from harness.scap.content import read_rule
from harness.scap.xml import Element, text_of, xccdf_tags

# Not SP 800-53A or 800-53B, which are other books.
_NIST_SOURCE = re.compile(r"800[-_]53(?![a-z]\b|[ab]r\d)", re.IGNORECASE)
# Content writes one control in many ways: AC-17(2), AC-17 (02) (a), CM6(a), AU-12 b, IA-5(1).1(v).
_NIST_CONTROL = re.compile(r"\b([A-Z]{2})-?(\d{1,2})(?!\d)(?: ?\((\d{1,2})\))?")
_CIS_NUMBER = re.compile(r"CIS (\d{1,4}(?:\.\d{1,4})*)")


class Framework(StrEnum):
    NIST = "nist-800-53"
    CIS = "cis"

    @property
    def in_words(self) -> str:
        return "NIST SP 800-53" if self is Framework.NIST else "CIS Benchmark"


class Cited(Struct, frozen=True):
    """What one rule cites."""

    controls: Mapping[Framework, tuple[str, ...]]
    unknown_ccis: tuple[str, ...]
    """The CCIs that no list has turned into controls."""


Citations = dict[str, Cited]
"""What each rule cites, by its id."""
CciList = Mapping[str, set[str]]
"""The NIST controls of each CCI. DISA's content cites only CCIs."""


def read_citations(source: Source, cci_list: CciList) -> Citations:
    """Read every rule of the content, selected or not. Results without their benchmark have none."""
    found: Citations = {}

    def collect(rule: Element) -> None:
        found[rule.get("id", "")] = _cited_by(rule, cci_list)
        rule.clear()

    xml.parse(source, code="content_unreadable", tags=xccdf_tags("Rule"), on_end=collect, repair=True)
    return found


def read_cci_list(file: str) -> CciList:
    """Read DISA's list. Each CCI gets the controls of the newest revision of SP 800-53 that has it."""
    found = {}
    for item in xml.parse(file, code="content_unreadable").iter("{*}cci_item"):
        by_revision = defaultdict(set)
        for reference in item.iter("{*}reference"):
            if _NIST_SOURCE.search(reference.get("title", "")):
                by_revision[reference.get("version", "")].update(_nist_controls(reference.get("index", "")))
        if by_revision:
            found[item.get("id", "")] = by_revision[max(by_revision)]
    if not found:
        raise HarnessError("content_unreadable", f"{name_of(file)} lists no CCI; give DISA's U_CCI_List.xml")
    return found


def control_order(control: str) -> tuple[str, list[int]]:
    """Return a key that sorts AC-2 before AC-2(1) and AC-10, and 1.2 before 1.10."""
    return control.rpartition("-")[0], [int(number) for number in re.findall(r"\d+", control)]


def _cited_by(rule: Element, cci_list: CciList) -> Cited:
    nist = set()
    unknown_ccis = []
    for citation in rule.iterchildren("{*}reference", "{*}ident"):
        text = (citation.text or "").strip()
        if _NIST_SOURCE.search(citation.get("href") or citation.get("system") or ""):
            nist |= _nist_controls(text_of(citation))
        elif text in cci_list:
            nist |= cci_list[text]
        elif text.startswith("CCI-"):
            unknown_ccis.append(text)
    controls = {Framework.NIST: tuple(sorted(nist, key=control_order)), Framework.CIS: _cis_numbers(rule)}
    return Cited(controls, tuple(unknown_ccis))


def _nist_controls(text: str) -> set[str]:
    """Return controls and enhancements, such as AC-17 and AC-17(2). A part, such as (a), is dropped."""
    controls = set()
    for family, number, enhancement in _NIST_CONTROL.findall(text.upper()):
        suffix = f"({int(enhancement)})" if enhancement else ""
        controls.add(f"{family}-{int(number)}{suffix}")
    return controls


def _cis_numbers(rule: Element) -> tuple[str, ...]:
    # Some content cites a name of its own, such as `reload_dconf_db`, as if it were a number.
    found = map(_CIS_NUMBER.fullmatch, read_rule(rule).references)
    return tuple(sorted({number[1] for number in found if number}, key=control_order))
