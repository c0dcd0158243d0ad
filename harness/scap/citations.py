"""The controls that a benchmark's rules cite: those of NIST SP 800-53, and the numbers of a CIS Benchmark."""

import re
from collections.abc import Mapping
from enum import StrEnum

from harness.readers.source import Source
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


Citations = dict[str, Mapping[Framework, tuple[str, ...]]]
"""The controls of each rule, by its id."""


def read_citations(source: Source) -> Citations:
    """Read every rule of the content, selected or not. Results without their benchmark have none."""
    found: Citations = {}

    def collect(rule: Element) -> None:
        found[rule.get("id", "")] = {Framework.NIST: _nist_controls(rule), Framework.CIS: _cis_numbers(rule)}
        rule.clear()

    xml.parse(source, code="content_unreadable", tags=xccdf_tags("Rule"), on_end=collect, repair=True)
    return found


def control_order(control: str) -> tuple[str, list[int]]:
    """Return a key that sorts AC-2 before AC-2(1) and AC-10, and 1.2 before 1.10."""
    return control.rpartition("-")[0], [int(number) for number in re.findall(r"\d+", control)]


def _nist_controls(rule: Element) -> tuple[str, ...]:
    """Return controls and enhancements, such as AC-17 and AC-17(2). A part, such as (a), is dropped."""
    controls = set()
    for citation in rule.iterchildren("{*}reference", "{*}ident"):
        if _NIST_SOURCE.search(citation.get("href") or citation.get("system") or ""):
            for family, number, enhancement in _NIST_CONTROL.findall(text_of(citation).upper()):
                suffix = f"({int(enhancement)})" if enhancement else ""
                controls.add(f"{family}-{int(number)}{suffix}")
    return tuple(sorted(controls, key=control_order))


def _cis_numbers(rule: Element) -> tuple[str, ...]:
    # Some content cites a name of its own, such as `reload_dconf_db`, as if it were a number.
    found = map(_CIS_NUMBER.fullmatch, read_rule(rule).references)
    return tuple(sorted({number[1] for number in found if number}, key=control_order))
