"""Real scans of a host with a secret in every place that a scanner collects from."""

import hashlib
import os
import subprocess
from pathlib import Path
from xml.sax.saxutils import escape

import pytest
from lxml import etree

from harness.scap.results import read_results
from tests.corpus import CORPUS, needs_corpus
from tests.installed import installed
from tests.nights import OVAL
from tests.samples import with_result

PREFIX = "xccdf_org.example"
HASH = "$6$Hidden1Sa$Hidden1aB3dE5fG7hJ9kL1mN3pQ5rS7tU9vW1xY3zA5bC7dE9fG1hJ3kL5mN7pQ9rS1tU3vW5xY7zA9bC1dE3"
FILES = {
    "etc/shadow": f"ann:{HASH}:19000:0:99999:7:::\nold:Hidden2abcDE.:19000:0:99999:7:::\nbin:*:1:0:9:7:::\n",
    "etc/passwd": "ann:x:1000:1000::/:/bin/sh\nbob:Hidden3abcDE.:1001:1001::/:/bin/sh\n",
    "etc/security/opasswd": "ann:1000:2:Hidden4abcDE.,Hidden5abcDE.\n",
    "etc/app.conf": "db_password = Hidden6conf\nlevel = 3\npin_secret = 73914628\n",
    "etc/app.xml": '<app password="Hidden7xml"/>\n',
    "etc/app.key": "Hidden8key\n",
}
MATCHES = [
    ("/etc/shadow", r"^([^:]+):([^:]*):.*$"),
    ("/etc/shadow", r"^ann:\$6\$(.{7})"),
    ("/etc/shadow", r"(?<=Sa\$)(.{30})"),
    ("/etc/passwd", r"^(\w+):([^:]+):\d+:"),
    ("/etc/security/opasswd", r"^.*$"),
    ("/etc/app.conf", r"^\w+ = (\S+)$"),
    ("/etc/app.key", r"^.+$"),
]
COMPARED_WITH = {4: 1, 6: 2}
"""By test, the variable that it wants: a part of a hash, and a tailored password."""
PATTERN = r"^password=Content1pattern$"
SECRETS = ("Hidden", "73914628", "3dE5fG7h", "dE9fG1hJ3k")


def text_object(file, pattern):
    return (
        f'<ind:filepath>{file}</ind:filepath><ind:pattern operation="pattern match">{escape(pattern)}'
        '</ind:pattern><ind:instance datatype="int" operation="greater than or equal">1</ind:instance>'
    )


def write_content():
    """One rule for each object. Each fails, so that its items are also explained."""
    probes = [("ind", "textfilecontent54", text_object(*match), "subexpression") for match in MATCHES]
    probes += [
        ("ind", "textfilecontent54", text_object("/etc/app.conf", PATTERN), "subexpression"),
        ("unix", "password", "<unix:username>bob</unix:username>", "password"),
        (
            "ind",
            "xmlfilecontent",
            "<ind:filepath>/etc/app.xml</ind:filepath><ind:xpath>/app/@password</ind:xpath>",
            "value_of",
        ),
        ("ind", "variable", "<ind:var_ref>oval:x:var:1</ind:var_ref>", "value"),
        ("ind", "variable", "<ind:var_ref>oval:x:var:2</ind:var_ref>", "value"),
    ]
    parts = dict.fromkeys(("definitions", "tests", "objects", "states"), "")
    rules = ""
    for n, (ns, kind, entities, field) in enumerate(probes, start=1):
        parts["definitions"] += f"""<definition class="compliance" id="oval:x:def:{n}" version="1"><metadata>
            <title>t</title><description/></metadata><criteria><criterion test_ref="oval:x:tst:{n}"/>
            </criteria></definition>"""
        parts["tests"] += f"""<{ns}:{kind}_test id="oval:x:tst:{n}" version="1" check="all" comment="t">
            <{ns}:object object_ref="oval:x:obj:{n}"/><{ns}:state state_ref="oval:x:ste:{n}"/>
            </{ns}:{kind}_test>"""
        parts["objects"] += (
            f'<{ns}:{kind}_object id="oval:x:obj:{n}" version="1">{entities}</{ns}:{kind}_object>'
        )
        wanted = f"<{ns}:{field}>wanted</{ns}:{field}>"
        if n in COMPARED_WITH:
            wanted = f'<{ns}:{field} var_ref="oval:x:var:{COMPARED_WITH[n]}"/>'
        parts["states"] += f'<{ns}:{kind}_state id="oval:x:ste:{n}" version="1">{wanted}</{ns}:{kind}_state>'
        rules += f"""<Rule id="{PREFIX}_rule_r{n}" selected="true"><title>r</title><check system="{OVAL}">
            <check-export export-name="oval:x:var:2" value-id="{PREFIX}_value_ldap_password"/>
            <check-content-ref href="oval.xml" name="oval:x:def:{n}"/></check></Rule>"""
    parts["variables"] = """<local_variable id="oval:x:var:1" version="1" datatype="string" comment="c">
        <substring substring_start="9" substring_length="12">
        <object_component object_ref="oval:x:obj:3" item_field="subexpression"/></substring></local_variable>
        <external_variable id="oval:x:var:2" version="1" datatype="string" comment="c"/>"""
    Path("oval.xml").write_text(
        f"""<oval_definitions xmlns="{OVAL}" xmlns:ind="{OVAL}#independent" xmlns:unix="{OVAL}#unix"
        xmlns:oval="http://oval.mitre.org/XMLSchema/oval-common-5"><generator>
        <oval:schema_version>5.11.2</oval:schema_version><oval:timestamp>2026-01-01T00:00:00</oval:timestamp>
        </generator>{"".join(f"<{name}>{body}</{name}>" for name, body in parts.items())}
        </oval_definitions>"""
    )
    xccdf = 'xmlns="http://checklists.nist.gov/xccdf/1.2"'
    Path("xccdf.xml").write_text(
        f"""<Benchmark {xccdf} id="{PREFIX}_benchmark_b" resolved="1"><status>draft</status>
        <version>1</version><Value id="{PREFIX}_value_ldap_password"><title>v</title><value>none</value>
        </Value>{rules}</Benchmark>"""
    )
    Path("tailoring.xml").write_text(
        f"""<Tailoring {xccdf} id="{PREFIX}_tailoring_t"><version time="2020-01-01T00:00:00">1</version>
        <Profile id="{PREFIX}_profile_site"><title>Site</title>
        <set-value idref="{PREFIX}_value_ldap_password">Hidden9 tailored</set-value></Profile></Tailoring>"""
    )


def oscap(*arguments, **more):
    program = installed("oscap", "apt-get install openscap-scanner")
    return subprocess.run([program, *map(str, arguments)], capture_output=True, text=True, **more)


@pytest.fixture
def scanned():
    write_content()
    for name, text in FILES.items():
        Path("root", name).parent.mkdir(parents=True, exist_ok=True)
        Path("root", name).write_text(text)
    offline = {"OSCAP_PROBE_ROOT": str(Path("root").absolute()), "OSCAP_EVALUATION_TARGET": "web01"}
    done = oscap(
        *("xccdf", "eval", "--profile", "site", "--tailoring-file", "tailoring.xml"),
        *("--results-arf", "arf.xml", "--results", "results.xml", "xccdf.xml"),
        env=os.environ | offline,
    )
    assert done.returncode == 2, done.stderr


def exported(cli, scan):
    assert cli("import", scan, target="web01").code == 0
    ran = cli("export", "evidence", "--json", out="out")
    assert ran.code == 0, ran.out
    (copy,) = Path("out/targets/web01/scans").glob("*.xml")
    return ran, copy


def leaks(files):
    return [(file.name, secret) for file in files for secret in SECRETS if secret in file.read_text()]


def test_the_scan_and_its_tailoring_lose_their_secrets_and_nothing_else(cli, scanned):
    original = Path("arf.xml")
    assert all(f"Hidden{number}" in original.read_text() for number in range(1, 10))
    ran, copy = exported(cli, original)
    assert leaks([copy, Path("out/targets/web01/tailoring.xml")]) == []
    for kept in (
        "ann:$6$[masked]:19000:0:99999:7:::",
        "bin:*:1:0:9:7:::",
        "level = 3",
        "ann:x:1000:",
        PATTERN,
    ):
        assert kept in copy.read_text()
    assert read_results(copy).rules == read_results(original).rules

    digest = hashlib.sha256(original.read_bytes()).hexdigest()
    assert f"{copy.name}: {digest}" in copy.with_name("ORIGINALS.txt").read_text()
    assert ran.json["originals"] == {str(copy.relative_to("out")): digest}


def test_the_masked_files_are_valid(cli, scanned):
    _, copy = exported(cli, "arf.xml")
    assert "[masked]" in copy.read_text()
    etree.ElementTree(etree.parse(copy).find(".//{*}oval_results")).write("oval-results.xml")
    for command in (
        ("ds", "rds-validate", copy),
        ("oval", "validate", "--results", "oval-results.xml"),
        ("xccdf", "validate", "--skip-schematron", "out/targets/web01/tailoring.xml"),
    ):
        done = oscap(*command)
        assert done.returncode == 0, done.stdout + done.stderr


def test_xccdf_results_are_masked_too(cli, scanned):
    assert leaks([Path("results.xml")])
    _, copy = exported(cli, "results.xml")
    assert leaks([copy]) == []
    assert oscap("xccdf", "validate", "--skip-schematron", copy).returncode == 0


def test_no_other_file_of_the_folder_has_a_secret(cli, scanned):
    exported(cli, "arf.xml")
    assert leaks(file for file in Path("out").rglob("*") if file.is_file()) == []


def test_items_that_an_offline_scan_cannot_collect(cli, scanned):
    """oscap reads these only from the running system."""
    document = etree.parse("arf.xml")
    characteristics = "http://oval.mitre.org/XMLSchema/oval-system-characteristics-5"
    for item in (
        f"""<shadow_item xmlns="{characteristics}#unix" id="1"><username>eve</username>
        <password>!Hidden0abcDE.</password><chg_lst datatype="int">19000</chg_lst></shadow_item>""",
        f"""<environmentvariable58_item xmlns="{characteristics}#independent" id="2">
        <name>API_TOKEN</name><value>Hidden by name</value></environmentvariable58_item>""",
    ):
        document.find(".//{*}system_data").append(etree.fromstring(item))
    document.write("arf.xml")
    _, copy = exported(cli, "arf.xml")
    assert leaks([copy]) == []
    assert etree.parse(copy).findtext(".//{*}shadow_item/{*}password") == "![masked]"


def test_a_scripts_output_is_masked_and_may_hold_any_byte(cli):
    inside = f"""<message severity="info">DB_PASS=Hidden1fix \x1b</message><check system="sce">
        <check-import import-name="stdout">ann:{HASH}:1::::::\nrefused Hidden1fix</check-import></check>"""
    Path("scan.xml").write_bytes(with_result("fail", inside))
    _, copy = exported(cli, "scan.xml")
    assert leaks(file for file in Path("out").rglob("*") if file.is_file()) == []
    assert "refused [masked]" in copy.read_text()


@needs_corpus
@pytest.mark.parametrize("name", ["vm/remediated", "public/scc-rhel8", "public/overrides.arf"])
def test_other_peoples_scans_keep_their_results(cli, name):
    original = CORPUS / f"{name}.xml.xz"
    _, copy = exported(cli, original)
    assert read_results(copy).by_rule == read_results(original).by_rule
