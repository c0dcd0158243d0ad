import gzip
import re
import subprocess
from pathlib import Path

import pytest

from harness.core.evidence import Result
from harness.errors import HarnessError
from harness.scap.results import read_results
from harness.scap.slicing import DataStream, for_any_platform
from tests.installed import installed, installed_file

OVAL = "http://oval.mitre.org/XMLSchema/oval-definitions-5"
XCCDF = "http://checklists.nist.gov/xccdf/1.2"
RULE, VALUE, PROFILE = (f"xccdf_test_{kind}_" for kind in ("rule", "value", "profile"))
INSTALLED = Path("/usr/share/xml/scap/ssg/content/ssg-ubuntu2204-ds.xml")


def rule(name, definition, inside="", export=""):
    named = f'name="oval:t:def:{definition}"' if definition else ""
    return f"""<Rule id="{RULE}{name}" selected="false"><title>About {name}</title>{inside}
      <check system="{OVAL}">{export}<check-content-ref href="oval.xml" {named}/></check></Rule>"""


def definition(number, criterion):
    return f"""<definition id="oval:t:def:{number}" version="1" class="compliance">
      <metadata><title>t</title><description>d</description></metadata>
      <criteria>{criterion}</criteria></definition>"""


def stream(folder, platform=""):
    """Rules about `settings.conf` in a folder, tied together in most of the ways that SCAP has."""
    export = f'<check-export export-name="oval:t:var:1" value-id="{VALUE}limit"/>'
    fixable = f"""<ident system="https://nvd.nist.gov/cce/index.cfm">CCE-12345-6</ident>
      <fix system="urn:xccdf:fix:script:sh">set <sub idref="{VALUE}key"/> <sub idref="{VALUE}limit"/></fix>"""
    selected = ("limit", "too", "away", "absent")
    selects = " ".join(f'<select idref="{RULE}{name}" selected="true"/>' for name in selected)
    return f"""<ds:data-stream-collection xmlns:ds="http://scap.nist.gov/schema/scap/source/1.2"
  xmlns:xlink="http://www.w3.org/1999/xlink" xmlns:cat="urn:oasis:names:tc:entity:xmlns:xml:catalog"
  id="scap_test_collection_c" schematron-version="1.2">
<ds:data-stream id="scap_test_datastream_d" scap-version="1.2" use-case="OTHER">
  <ds:dictionaries><ds:component-ref id="scap_test_cref_cpe.xml" xlink:href="#scap_test_comp_cpe.xml">
    <cat:catalog><cat:uri name="oval.xml" uri="#scap_test_cref_oval.xml"/></cat:catalog>
  </ds:component-ref></ds:dictionaries>
  <ds:checklists><ds:component-ref id="scap_test_cref_xccdf.xml" xlink:href="#scap_test_comp_xccdf.xml">
    <cat:catalog><cat:uri name="oval.xml" uri="#scap_test_cref_oval.xml"/></cat:catalog>
  </ds:component-ref></ds:checklists>
  <ds:checks>
    <ds:component-ref id="scap_test_cref_oval.xml" xlink:href="#scap_test_comp_oval.xml"/></ds:checks>
</ds:data-stream>
<ds:component id="scap_test_comp_cpe.xml" timestamp="2024-01-01T00:00:00">
<cpe-list xmlns="http://cpe.mitre.org/dictionary/2.0"><cpe-item name="cpe:/a:elsewhere"><title>t</title>
  <check system="{OVAL}" href="oval.xml">oval:t:def:3</check></cpe-item></cpe-list></ds:component>
<ds:component id="scap_test_comp_xccdf.xml" timestamp="2024-01-01T00:00:00">
<Benchmark xmlns="{XCCDF}" id="xccdf_test_benchmark_b" resolved="true"><status>draft</status>
  <platform-specification xmlns="http://cpe.mitre.org/language/2.0"><platform id="elsewhere">
    <logical-test operator="AND" negate="false">
      <fact-ref name="cpe:/a:elsewhere"/></logical-test>
  </platform></platform-specification>
  {platform}<version>1</version>
  <Profile id="{PROFILE}strict"><title>Strict</title>{selects}
    <refine-value idref="{VALUE}limit" selector="strict"/></Profile>
  <Group id="xccdf_test_group_values">
    <Value id="{VALUE}limit" type="number"><value>9</value><value selector="strict">3</value></Value>
    <Value id="{VALUE}key" type="string"><value>limit</value></Value>
  </Group>
  <Group id="xccdf_test_group_away"><platform idref="#elsewhere"/>{rule("away", 3)}</Group>
  {rule("limit", 1, fixable, export)}
  {rule("too", 2, f'<requires idref="{RULE}limit"/>', export)}
  {rule("absent", 3)} {rule("outside", 3)} {rule("everything", None)}
</Benchmark></ds:component>
<ds:component id="scap_test_comp_oval.xml" timestamp="2024-01-01T00:00:00">
<oval_definitions xmlns="{OVAL}" xmlns:i="{OVAL}#independent"
  xmlns:o="http://oval.mitre.org/XMLSchema/oval-common-5">
  <generator>
    <o:schema_version>5.11</o:schema_version><o:timestamp>2024-01-01T00:00:00</o:timestamp></generator>
  <definitions>
    {definition(1, '<criterion test_ref="oval:t:tst:1"/>')}
    {definition(2, '<extend_definition definition_ref="oval:t:def:1" negate="true"/>')}
    {definition(3, '<criterion test_ref="oval:t:tst:3"/>')}
  </definitions>
  <tests>
    <i:textfilecontent54_test id="oval:t:tst:1" version="1" check="all" comment="c">
      <i:object object_ref="oval:t:obj:1"/><i:state state_ref="oval:t:ste:1"/></i:textfilecontent54_test>
    <i:textfilecontent54_test id="oval:t:tst:3" version="1" check="all" comment="c">
      <i:object object_ref="oval:t:obj:3"/></i:textfilecontent54_test>
  </tests>
  <objects>
    <i:textfilecontent54_object id="oval:t:obj:1" version="1">
      <set><object_reference>oval:t:obj:2</object_reference><filter>oval:t:ste:2</filter></set>
    </i:textfilecontent54_object>
    <i:textfilecontent54_object id="oval:t:obj:2" version="1"><i:filepath var_ref="oval:t:var:2"/>
      <i:pattern operation="pattern match">^limit (\\d+)</i:pattern>
      <i:instance datatype="int" operation="greater than">0</i:instance></i:textfilecontent54_object>
    <i:textfilecontent54_object id="oval:t:obj:3" version="1"><i:filepath>{folder}/absent</i:filepath>
      <i:pattern operation="pattern match">.</i:pattern>
      <i:instance datatype="int">1</i:instance></i:textfilecontent54_object>
  </objects>
  <states>
    <i:textfilecontent54_state id="oval:t:ste:1" version="1">
      <i:subexpression datatype="int" operation="less than" var_ref="oval:t:var:1"/>
    </i:textfilecontent54_state>
    <i:textfilecontent54_state id="oval:t:ste:2" version="1">
      <i:subexpression>99</i:subexpression></i:textfilecontent54_state>
  </states>
  <variables>
    <external_variable id="oval:t:var:1" version="1" datatype="int" comment="c"/>
    <constant_variable id="oval:t:var:2" version="1" datatype="string" comment="c">
      <value>{folder}/settings.conf</value></constant_variable>
  </variables>
</oval_definitions></ds:component></ds:data-stream-collection>""".encode()


TAILORING = f"""<Tailoring xmlns="{XCCDF}" id="xccdf_test_tailoring_t">
  <version time="2024-01-01T00:00:00">1</version>
  <Profile id="{PROFILE}ours" extends="{PROFILE}strict"><title>Ours</title>
    <select idref="{RULE}outside" selected="true"/> <set-value idref="{VALUE}limit">7</set-value>
  </Profile></Tailoring>""".encode()


@pytest.fixture
def content(tmp_path):
    Path("settings.conf").write_text("limit 5\nlimit 99\n")
    return stream(tmp_path)


def scan(files, profile="strict"):
    """Scan with validation on, which a slice should pass too."""
    installed("oscap", "install openscap-scanner")
    Path("content.xml").write_bytes(files.content)
    options = ["--profile", PROFILE + profile, "--results-arf", "arf.xml"]
    if files.tailoring:
        Path("tailoring.xml").write_bytes(files.tailoring)
        options += ["--tailoring-file", "tailoring.xml"]
    done = subprocess.run(["oscap", "xccdf", "eval", *options, "content.xml"], capture_output=True, text=True)
    assert done.returncode in (0, 2) and "Error" not in done.stderr, done.stderr
    return read_results("arf.xml")


def verdicts(results):
    return {id_.removeprefix(RULE): found.result for id_, found in results.rules.items()}


@pytest.mark.parametrize(
    ("name", "expected"),
    [("limit", Result.FAIL), ("too", Result.PASS), ("away", Result.NOT_APPLICABLE), ("absent", Result.FAIL)],
)
def test_a_slice_holds_one_rule_and_agrees_with_the_whole(content, name, expected):
    data = DataStream(content)
    assert verdicts(scan(data.whole))[name] == expected
    assert verdicts(scan(data.slice([RULE + name]))) == {name: expected}


def test_a_slice_keeps_what_explains_and_fixes_a_rule(content):
    results = scan(DataStream(content).slice([RULE + "limit"]))
    assert results.fix_script(RULE + "limit") == "set limit 3"
    assert results.find("CCE-12345-6").title == "About limit"


def test_rules_are_scanned_together_even_from_outside_the_profile(content):
    sliced = DataStream(content).slice([RULE + "too", RULE + "outside"])
    assert verdicts(scan(sliced)) == {"too": Result.PASS, "outside": Result.FAIL}


def test_tailored_values_count_and_tailored_selections_add_nothing(content):
    data = DataStream(content, TAILORING)
    assert verdicts(scan(data.slice([RULE + "limit"]), "ours")) == {"limit": Result.PASS}
    assert verdicts(scan(data.slice([RULE + "absent"]), "ours")) == {"absent": Result.FAIL}


def test_a_slice_leaves_out_what_its_rule_does_not_reach(content):
    sliced = DataStream(content).slice([RULE + "absent"]).content
    assert set(re.findall(rb"oval:t:\w+:\d", sliced)) == {b"oval:t:def:3", b"oval:t:tst:3", b"oval:t:obj:3"}
    assert VALUE.encode() not in sliced


def test_slicing_leaves_the_stream_as_it_was(content):
    data = DataStream(content)
    data.slice([RULE + "absent"])
    assert data.slice([RULE + "limit"]) == DataStream(gzip.compress(content)).slice([RULE + "limit"])


def test_rule_ids_come_with_their_aliases(content):
    ids = DataStream(content).rule_ids()
    assert (len(ids), ids[RULE + "limit"]) == (6, ("CCE-12345-6",))


@pytest.mark.parametrize(("name", "code"), [("everything", "slice_failed"), ("typo", "rule_not_found")])
def test_a_rule_that_cannot_be_cut_out_is_an_error(content, name, code):
    with pytest.raises(HarnessError) as raised:
        DataStream(content).slice([RULE + name])
    assert raised.value.code == code


def test_files_of_the_wrong_kind_are_refused(content):
    with pytest.raises(HarnessError, match="not a source data stream"):
        DataStream(TAILORING)
    with pytest.raises(HarnessError, match="not a tailoring file"):
        DataStream(content, content)


def test_content_for_any_platform_keeps_the_platforms_of_its_groups(tmp_path):
    opened = for_any_platform(stream(tmp_path, '<platform idref="cpe:/o:other"/>'))
    assert re.findall(rb'<platform idref="(.*?)"', opened) == [b"#elsewhere"]


def test_slices_of_real_content_are_small_and_have_no_dangling_reference():
    data = DataStream(installed_file(INSTALLED, "install ssg-debderived"))
    reference = re.compile(rb'[">](oval:[\w.-]+:(?:def|tst|obj|ste|var):\d+|xccdf_[\w.]+_value_\w+)["<]')
    for id_ in list(data.rule_ids())[::20]:
        sliced = data.slice([id_]).content
        named = set(reference.findall(sliced))
        assert named and named <= set(re.findall(rb' id="([^"]+)"', sliced))
        assert len(sliced) < len(data.whole.content) / 10
