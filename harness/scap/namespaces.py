"""The XML namespaces of SCAP's parts, and the tags that several readers look for."""

XCCDF = ("http://checklists.nist.gov/xccdf/1.1", "http://checklists.nist.gov/xccdf/1.2")
OVAL = "http://oval.mitre.org/XMLSchema/oval-definitions-5"
OCIL = "http://scap.nist.gov/schema/ocil/2.0"

OVAL_SECTIONS = [f"{{{OVAL}}}{name}" for name in ("definitions", "tests", "objects", "states", "variables")]
"""The lists that an OVAL file consists of."""


def xccdf_tags(*names: str) -> list[str]:
    """Each name in each version of XCCDF."""
    tags = []
    for version in XCCDF:
        tags += [f"{{{version}}}{name}" for name in names]
    return tags
