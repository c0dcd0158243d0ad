"""Act on the findings of a whole profile of the SCAP Security Guide, and let oscap judge the outcome."""

import os
import re
import subprocess
from pathlib import Path

import pytest

from harness.core.explanation import Cause
from harness.explain.render import explanation_of
from harness.scap.results import read_results
from tests.explain.content import assert_fits
from tests.installed import installed, installed_file

GUIDE = Path("/usr/share/xml/scap/ssg/content")


def scan(profile, root):
    profile = f"xccdf_org.ssgproject.content_profile_{profile}"
    command = ["oscap", "xccdf", "eval", "--profile", profile, "--results-arf", "arf.xml", "guide.xml"]
    subprocess.run(
        command, env={**os.environ, "OSCAP_PROBE_ROOT": str(root)}, capture_output=True, timeout=300
    )
    return read_results("arf.xml")


def write_examples(findings, root):
    for finding in findings:
        path = root / finding.path.lstrip("/")
        path.parent.mkdir(parents=True, exist_ok=True)
        text = path.read_text() if path.exists() else "#\n"
        path.write_text(text if f"\n{finding.example}\n" in text else f"{text}{finding.example}\n")


@pytest.mark.parametrize(("product", "profile"), [("rhel9", "stig"), ("ubuntu2204", "cis_level2_server")])
def test_the_examples_make_the_rules_pass(product, profile, tmp_path):
    installed("oscap", "install openscap-scanner")
    source = installed_file(GUIDE / f"ssg-{product}-ds.xml", "install ssg-debderived and ssg-nondebian")
    root = tmp_path / "root"
    # An empty folder is no platform, so every rule is made to apply.
    Path("guide.xml").write_bytes(re.sub(rb"<[\w.-]+:platform idref=[^>]*/>", b"", source.read_bytes()))
    root.mkdir()
    before, tried = scan(profile, root), []
    for rule in (rule for rule in before.rules.values() if rule.result.failing):
        explanation = explanation_of(before, rule, ())
        assert_fits(explanation.text)
        findings = [finding for finding in explanation.findings if finding.option == 0]
        if all(item.cause is Cause.NO_MATCHING_LINE and item.example and item.path for item in findings):
            write_examples(findings, root)
            tried.append(rule.rule)
    after = scan(profile, root)
    passed = [rule for rule in tried if after.rules[rule].result.passing]
    print(f"{product} {profile}: {len(passed)} of {len(tried)} rules pass")
    assert len(passed) > max(100, 0.9 * len(tried))
