import bz2
import codecs
import gzip
import lzma
import re
from collections import Counter

import pytest

from harness.core.evidence import Result
from harness.errors import HarnessError
from harness.scap import xml
from harness.scap.results import read_results
from tests import samples
from tests.corpus import CORPUS, needs_corpus
from tests.samples import FULL_RULE, RULE

ARF = samples.results("before").read_text()


def refusal(source, **options):
    with pytest.raises(HarnessError) as caught:
        read_results(source, **options).find(RULE)
    assert "\n" not in caught.value.message
    return caught.value


@pytest.mark.parametrize("name", ["before", "xccdf"])
def test_each_result_value_is_read(name):
    scan = read_results(samples.results(name))
    assert {
        id_.removeprefix("xccdf_org.example_rule_"): str(result) for id_, result in scan.by_rule.items()
    } == {
        "ssh_no_root_login": "fail",
        "ssh_password_tries": "fail",
        "ssh_password_tries_log_failures": "pass",
        "crontab_private": "fail",
        "shell_timeout": "error",
        "firmware_current": "unknown",
        "mail_relay": "notapplicable",
        "door_locked": "notchecked",
        "crontab_note": "informational",
        "desktop_lock": "notselected",
        "required_files": "fail",
    }
    assert scan.host == "web01"


def test_repeated_rule_results_are_combined_and_the_last_does_not_win():
    found = read_results(samples.results("before")).find("required_files")
    assert sorted(check.result for check in found.checks) == ["fail", "pass", "pass"]
    assert found.checks[-1].result is Result.PASS
    assert found.result is Result.FAIL


def test_a_remediation_error_is_a_fail_with_the_fixs_exit_code():
    scan = read_results(samples.results("remediated"))
    assert scan.find(RULE).result is Result.FIXED
    assert (scan.find("crontab_private").result, scan.find("crontab_private").fix_exit) == (Result.FAIL, 1)
    assert scan.find("shell_timeout").result is Result.ERROR


@pytest.mark.parametrize(
    "name",
    [FULL_RULE, RULE, "CCE-90001-1", "cce-90001-1", "DEMO-01-000010", "SV-900001", "SV-900001r77_rule"],
)
def test_a_rule_answers_to_each_of_its_names(name):
    assert read_results(samples.results("before")).find(name).rule == FULL_RULE


def test_stig_viewer_output_is_a_bare_test_result():
    assert read_results(samples.results("stig-viewer")).find("CCE-90001-1").rule == "SV-900001r1_rule"


@pytest.mark.parametrize(
    ("name", "code", "said"),
    [
        ("ssh_no_rot_login", "rule_not_found", f"closest: {RULE}"),
        ("ssh_password", "rule_not_found", "ssh_password_tries"),
        ("DEMO-01-000099", "rule_ambiguous", "names 2 rules"),
        ("desktop_lock", "rule_not_selected", "notselected"),
        ("'] | //*['", "rule_not_found", "no rule"),
    ],
)
def test_a_name_that_does_not_give_one_scanned_rule_is_an_error(name, code, said):
    with pytest.raises(HarnessError, match=said) as caught:
        read_results(samples.results("before")).find(name)
    assert caught.value.code == code


def test_the_last_test_result_counts():
    assert read_results(samples.appended(("a", "fail"), ("A", "pass"))).find(RULE).result is Result.PASS


def test_several_hosts_need_a_choice():
    merged = samples.appended(("web01", "fail"), ("web02", "pass"))
    assert "web01, web02" in refusal(merged).message
    assert refusal(merged, host="web03").code == "host_not_found"
    assert [read_results(merged, host).find(RULE).result for host in ("web01", "WEB02")] == ["fail", "pass"]


def test_a_test_result_planted_in_metadata_counts_for_nothing():
    planted = f'<TestResult><rule-result idref="{FULL_RULE}"><result>pass</result></rule-result></TestResult>'
    text = (
        samples.results("xccdf")
        .read_text()
        .replace("</Benchmark>", f"<metadata>{planted}</metadata></Benchmark>")
    )
    assert read_results(text.encode()).find(RULE).result is Result.FAIL


def test_the_contents_fix_has_the_profiles_value_filled_in():
    scan = read_results(samples.results("before"))
    assert (
        scan.fix_script(scan.find("ssh_password_tries").rule)
        == "echo 'MaxAuthTries 4' >> /etc/ssh/sshd_config\n"
    )
    assert scan.fix_script(scan.find("door_locked").rule) is None


SAVED = {
    "bom": codecs.BOM_UTF8 + ARF.encode(),
    "utf-16 under a utf-8 declaration": ARF.encode("utf-16"),
    "utf-16 with no mark": ARF.encode("utf-16-be"),
    "utf-8 under a utf-16 declaration": ARF.replace("UTF-8", "UTF-16", 1).encode(),
    "latin-1": ARF.replace("UTF-8", "ISO-8859-1", 1).replace("Server", "Sérveur").encode("latin-1"),
    "crlf": ARF.replace("\n", "\r\n").encode(),
    "blank line first": f"\n\n{ARF}".encode(),
    "no final newline": ARF.rstrip().encode(),
    "other prefix": re.sub(r"\barf(?=[:=])", "ns7", ARF).encode(),
    "comment inside the result": ARF.replace("<result>fail", "<result> fa<!-- pass -->il\n").encode(),
    "gzip": gzip.compress(ARF.encode()),
    "bzip2": bz2.compress(ARF.encode()),
    "xz": lzma.compress(ARF.encode()),
    "xccdf 1.1": samples.results("xccdf").read_bytes().replace(b"xccdf/1.2", b"xccdf/1.1"),
}


@pytest.mark.parametrize("form", SAVED)
def test_files_as_people_save_them_read_the_same(form):
    assert read_results(SAVED[form]).by_rule == read_results(ARF.encode()).by_rule


def test_a_tilde_and_spaces_in_a_path(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    (tmp_path / "my scan.xml").write_text(ARF)
    assert read_results("~/my scan.xml").host == "web01"


BROKEN = {
    "empty": b"",
    "truncated at line": ARF[:-400].encode(),
    "compressed data is truncated": gzip.compress(ARF.encode())[:-100],
    "compressed data is damaged": lzma.compress(ARF.encode())[:40] + bytes(200),
    "HTML": b"<!DOCTYPE html><html><body>pass</body></html>",
    "login banner": b"Authorized use only\n" + ARF.encode(),
    "text follows": ARF.encode() + b"Connection closed.\n",
    "not XML": b"Result\tpass\n",
    "DOCTYPE": b'<?xml version="1.0"?><!-- x --><!DOCTYPE a [<!ENTITY e "pass">]><a>&e;</a>',
    "nested deeper": b"<a>" * 5000,
    "longer than the limit": b"<a>" + b"x" * 11_000_000 + b"</a>",
    "source data stream": b'<data-stream-collection xmlns="http://scap.nist.gov/schema/scap/source/1.2"/>',
    "benchmark with no results": (samples.OPENSCAP / "content" / "benchmark.xml").read_bytes(),
    "nine values": samples.with_result("passed"),
    "'pass, fail'": samples.with_result("pass", "<result>fail</result>"),
    "zip": b"PK\x03\x04",
    "unknown encoding": b'<?xml version="1.0" encoding="rot13"?><a/>',
    "No such file": "absent.xml",
    "Is a directory": ".",
}


@pytest.mark.parametrize("cause", BROKEN)
def test_a_bad_file_gets_one_line_that_names_the_cause(cause):
    assert cause in refusal(BROKEN[cause]).message


def test_the_size_limit_counts_unpacked_bytes(monkeypatch):
    monkeypatch.setattr(xml, "SIZE_LIMIT", 1 << 20)
    assert "limit of 1 MiB" in refusal(gzip.compress(b"<a>" + b"<b/>" * 300_000 + b"</a>")).message


@needs_corpus
@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("vm/before", {"pass": 90, "fail": 90, "notapplicable": 7, "notchecked": 2}),
        # 8 of the 19 are errors that --remediate wrote after a fix.
        ("vm/remediated", {"pass": 90, "fixed": 71, "fail": 19, "notapplicable": 7, "notchecked": 2}),
        ("public/scc-rhel8", {"pass": 73, "fail": 175}),
        ("public/openscap-rhel8", {"pass": 61, "fail": 166, "error": 21}),
        ("public/overrides.arf", {"pass": 11, "fail": 12, "notchecked": 1}),
        ("public/xccdf11-results", {"pass": 1}),
        ("public/arf_multi_check", {"pass": 1}),
        ("public/arf_no_system_data", {"fail": 1}),
        ("public/arf_rule_and_cpe_check", {"fail": 1, "notapplicable": 1}),
        ("odd/two-testresults", {"notapplicable": 1}),
    ],
)
def test_corpus_results(name, expected):
    outcomes = read_results(CORPUS / f"{name}.xml.xz").by_rule.values()
    assert Counter(result for result in outcomes if result != "notselected") == expected


@needs_corpus
@pytest.mark.parametrize("name", ["RHEL-08-010020", "V-230223", "SV-230223", "SV-230223r1_rule"])
def test_disa_rules_answer_to_their_stig_ids(name):
    assert "SV-230223r" in read_results(CORPUS / "public/scc-rhel8.xml.xz").find(name).rule


def with_output(output):
    check = b'<check system="http://open-scap.org/page/SCE"><check-import import-name="stdout">'
    return samples.with_result("fail", "HERE").replace(b"HERE", check + output + b"</check-import></check>")


@pytest.mark.parametrize(
    ("output", "shown"),
    [
        (b"/tmp/a\x1b[0m\x00.txt", r"/tmp/a\x1b[0m\x00.txt"),
        (b"caf\xe9 \xef\xbf\xbf caf\xc3\xa9", r"caf\xe9 \xffff café"),
        (b"&#x1B;&#27;&#xD800;&#233;&lt;", r"\x1b\x1b\xd800é<"),
        ("é&#27;&amp;".encode() * 50_000, r"é\x1b&" * 50_000),
    ],
    ids=["controls", "not UTF-8", "references", "across chunks"],
)
def test_odd_output_of_a_script_costs_no_result(output, shown):
    scan = read_results(with_output(output))
    assert scan.by_rule == read_results(with_output(b"")).by_rule
    assert scan.find(RULE).checks[0].output == shown


def test_long_output_is_cut_off_and_a_file_that_ends_in_it_is_refused():
    document = with_output(b"/a/file &amp; another\n" * 600_000)
    assert read_results(document).find(RULE).checks[0].output.endswith("is left out)")
    assert "truncated" in refusal(document[:11_000_000]).message


def test_mending_makes_no_result_and_hides_no_hole():
    assert "nine values" in refusal(samples.with_result("pa\x01ss")).message
    assert "not well-formed" in refusal(with_output(bytes(512))).message


def test_an_invalid_result_costs_only_its_own_rule():
    scan = read_results(samples.with_result("passed"))
    assert (scan.by_rule[FULL_RULE], scan.find("crontab_private").result) == ("unknown", "fail")


@pytest.mark.parametrize(
    ("stated", "changes", "standing"),
    [
        ("pass", ["fail"], "fail"),
        ("pass", ["notapplicable"], "notapplicable"),
        ("pass", ["fail", "pass"], "pass"),
        ("pass", ["pass", "fail"], "fail"),
        ("fail", ["pass"], "fail"),
    ],
)
def test_the_last_override_stands_but_makes_no_pass_by_itself(stated, changes, standing):
    overrides = "".join(
        f"<override><old-result>{stated}</old-result><new-result>{new}</new-result></override>"
        for new in changes
    )
    assert read_results(samples.with_result(stated, overrides)).find(RULE).result == standing


@pytest.mark.parametrize(
    ("limit", "element"),
    [
        ("ELEMENT_LIMIT", b"<b/>"),
        ("ELEMENT_LIMIT", b"<b c='/'>/</b >"),
        ("ATTRIBUTE_LIMIT", b'<b c="" d = ""/>'),
    ],
)
def test_elements_and_attributes_have_a_limit(monkeypatch, limit, element):
    monkeypatch.setattr(xml, limit, 1000)
    assert "limit of 1,000" in refusal(b"<a>" + element * 1001 + b"</a>").message
