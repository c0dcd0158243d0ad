"""The fixtures by name, and variants of them that oscap has no option to write."""

import copy
import hashlib
import re
import tempfile
from functools import cache
from pathlib import Path

from lxml import etree

ROOT = Path(__file__).parents[1]
OPENSCAP = ROOT / "fixtures" / "openscap"
JOURNALS = ROOT / "fixtures" / "journal"
NOISY = JOURNALS / "noisy.json"

RULE = "ssh_no_root_login"
FULL_RULE = f"xccdf_org.example_rule_{RULE}"
REJECTED = ("drop-in", "quoted", "equals-sign")
"""Three fixes that sshd accepts and the scanner does not."""

XCCDF = "{http://checklists.nist.gov/xccdf/1.2}"


def results(name):
    return OPENSCAP / "results" / f"{name}.xml"


def fix(name):
    return OPENSCAP / "fixes" / f"{name}.sh"


@cache
def _scratch():
    return tempfile.TemporaryDirectory()


def rescanned(scan, *occasion):
    """The file of another scan that found the same. Each fix and each target needs its own."""
    data = scan if isinstance(scan, bytes) else scan.read_bytes()
    name = hashlib.sha256(repr((data, occasion)).encode()).hexdigest()
    file = Path(_scratch().name, f"{name}.xml")
    if not file.exists():
        file.write_bytes(data + f"<!-- {name} -->".encode())
    return file


def tried(name, **more):
    """The arguments of `evaluate` for one fix and the scan that followed it, on a healthy host."""
    own = [more[key] for key in ("target", "fix") if more.get(key)]
    scan = rescanned(results(name), *own) if own else results(name)
    return {"rule": RULE, "results": scan, "fix": fix(name), "health": "ok", **more}


def with_result(value, inside=""):
    """The XCCDF results, with RULE's `<result>` changed and more markup after it."""
    pattern = rf'(<rule-result idref="{FULL_RULE}"[^>]*>\s*)<result>fail</result>'
    changed, count = re.subn(pattern, rf"\1<result>{value}</result>{inside}", results("xccdf").read_text())
    assert count == 1
    return changed.encode()


def from_host(name, host):
    return results(name).read_bytes().replace(b"web01", host.encode())


def appended(*scans):
    """One results file with a TestResult for each (host, result) pair."""
    root = etree.parse(results("xccdf")).getroot()
    original = root.find(f"{XCCDF}TestResult")
    root.remove(original)
    for host, result in scans:
        scan = copy.deepcopy(original)
        scan.find(f"{XCCDF}target").text = host
        scan.find(f"{XCCDF}rule-result/{XCCDF}result").text = result
        root.append(scan)
    return etree.tostring(root)
