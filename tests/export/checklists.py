"""Checklists read back."""

from lxml import etree

from tests.samples import ROOT

STIG = ROOT / "fixtures" / "stig" / "demo-stig.xml"


def items(ran):
    """Each VULN's fields, by its Vuln_Num."""
    found = {}
    for vuln in etree.fromstring(ran.out.encode()).iter("VULN"):
        fields = {child.tag: child.text or "" for child in vuln}
        for name, value in vuln.iter("STIG_DATA"):
            fields[name.text] = f"{fields.get(name.text, '')} {value.text or ''}".strip()
        assert fields["Vuln_Num"] not in found
        found[fields["Vuln_Num"]] = fields
    return found


def column(ran, field):
    return {number: item[field] for number, item in items(ran).items()}
