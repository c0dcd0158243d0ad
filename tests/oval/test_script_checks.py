"""Rules whose check is a script (SCE)."""

import pytest

from harness import explain
from harness.oval.footprint import footprint_of
from harness.scap.results import read_results
from tests.corpus import CORPUS, needs_corpus

ARF = """<asset-report-collection xmlns="http://scap.nist.gov/schema/asset-reporting-format/1.1"
  xmlns:xlink="http://www.w3.org/1999/xlink">
<report-requests><report-request><content><data-stream-collection>
  <data-stream>
    <checklists><component-ref>
      <catalog><uri name="check.sh" uri="#ref"/></catalog>
    </component-ref></checklists>
    <extended-components><component-ref id="ref" xlink:href="#script"/></extended-components>
  </data-stream>
  <extended-component id="script"><script>{script}</script></extended-component>
</data-stream-collection></content></report-request></report-requests>
<reports><report><content><TestResult xmlns="http://checklists.nist.gov/xccdf/1.2">
  <rule-result idref="rule"><result>{result}</result><check system="http://open-scap.org/page/SCE">
    <check-import import-name="stdout">{output}</check-import><check-content-ref href="check.sh"/>
  </check></rule-result>
</TestResult></content></report></reports></asset-report-collection>"""


def scanned(script="", result="pass", output=""):
    scan = read_results(ARF.format(script=script, result=result, output=output).encode())
    return scan, scan.find("rule")


@pytest.mark.parametrize(
    ("script", "sweeps"),
    [
        ("find / -xdev -nouser", True),
        ('for top in $(findmnt -no TARGET); do find "$top" -perm -2; done', True),
        ("rpm -Va | grep ^..5", True),
        ("find /etc/ssh -name '*.conf'", False),
        ("sysctl -n kernel.dmesg_restrict", False),
    ],
)
def test_one_that_walks_the_disk_is_a_sweep_and_any_may_read_anything(script, sweeps):
    footprint = footprint_of(*scanned(script))
    assert (footprint.walks_disk, footprint.reads("/etc/anything")) == (sweeps, True)


def test_one_that_did_not_start_is_explained_by_its_likely_cause():
    output = "Unexpected error when executing script 'check.sh'."
    text = explain.explain(*scanned(result="error", output=output)).text
    assert "noexec" in text and "openscap-utils" in text


@needs_corpus
def test_a_real_one_with_an_odd_file_name_in_its_output():
    scan = read_results(CORPUS / "current/sce-odd-filename/fail.xml.xz")
    (rule,) = [rule for rule in scan.rules.values() if rule.result.failing]
    assert r"report\x1b[0m.txt" in explain.explain(scan, rule).text
    assert footprint_of(scan, rule).walks_disk
