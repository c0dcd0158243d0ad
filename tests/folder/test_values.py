"""`[values]` in site.toml reaches the scanner, alone or on top of a tailoring."""

import subprocess
from pathlib import Path

import pytest

from harness.config.answers import Answers
from harness.config.site import Site
from harness.config.target import ScanSettings
from harness.scap.results import read_results
from harness.target.scanner import data_stream
from tests import nights
from tests.command import configure, spawn
from tests.folder.test_tailoring import tailoring
from tests.scap.test_slicing import PROFILE, RULE, stream


def set_up(root, values, scan=""):
    (root / "etc/settings.conf").write_text("limit 5\n")
    Path("content.xml").write_bytes(stream("/etc"))
    Path("ours.xml").write_bytes(tailoring(ours="strict"))
    Path("site.toml").write_text(f"[values]\n{values}")
    configure(f"{nights.folder_target(root)}[scan]\ncontent = 'content.xml'\nprofile = 'strict'\n{scan}")


def result():
    assert spawn("scan", out="scan.xml").code == 0
    return read_results("scan.xml").find("limit").result


@pytest.mark.parametrize("root", ["bookworm", "trixie"], indirect=True)
def test_a_value_wins_over_the_profiles(root):
    set_up(root, "")
    assert result() == "fail"
    set_up(root, "limit = 6")
    assert result() == "pass"
    (scan,) = spawn("scan", "--json").json["scans"]
    assert (scan["profile"], list(scan["tailoring"]["values"].values())) == (f"{PROFILE}strict", ["6"])
    assert scan["tailoring"]["deselected"] == []


def test_a_value_or_its_selector_wins_over_a_tailoring_whose_other_choices_stay(root):
    set_up(root, "", "tailoring = 'ours.xml'")
    assert result() == "pass"
    set_up(root, "limit = 'strict'", "tailoring = 'ours.xml'")
    assert result() == "fail"
    (scan,) = spawn("scan", "--json").json["scans"]
    assert f"{RULE}too" in scan["tailoring"]["deselected"]


@pytest.mark.parametrize("scan", ["", "tailoring = 'ours.xml'"])
def test_another_scanner_takes_the_exported_tailoring(root, scan):
    set_up(root, "limit = 6", scan)
    profile = spawn("export", "tailoring", "--json", out="out.xml").json["profile"]
    Path("settings.conf").write_text("limit 5\n")
    Path("here.xml").write_bytes(stream(Path.cwd()))
    options = ["--tailoring-file", "out.xml", "--profile", profile, "--results-arf", "arf.xml"]
    subprocess.run(["oscap", "xccdf", "eval", *options, "here.xml"], capture_output=True)
    results = read_results("arf.xml")
    assert (results.find("limit").result, results.set_values["xccdf_test_value_limit"]) == ("pass", "6")


@pytest.mark.parametrize(
    ("values", "named"),
    [
        ("limt = 5", "values.limt is not a value of the content; closest: limit"),
        ("limit = 'stirct'", "values.limit must be a number; closest: strict"),
        ("key = 'a$(reboot)'", "would run as code"),
        ("", "there is nothing to tailor"),
    ],
)
def test_a_mistake_is_named(root, values, named):
    set_up(root, values)
    ran = spawn("export", "tailoring")
    assert (ran.code, named in ran.err) == (2, True), ran.err


@pytest.mark.parametrize(("banner", "is_set"), [("Keep out.", True), ("'; reboot; '", False)])
def test_a_banner_never_becomes_part_of_the_contents_scripts(banner, is_set):
    Path("content.xml").write_bytes(stream("/etc").replace(b"value_key", b"value_cis_banner_text"))
    settings = ScanSettings(content=Path("content.xml"), profile="strict")
    tailored = data_stream(settings, Site(answers=Answers(banner=banner))).whole.tailoring
    assert (banner.encode() in (tailored or b"")) == is_set


def test_a_number_that_is_also_a_selector_is_refused(root):
    set_up(root, "limit = 1")
    Path("content.xml").write_bytes(stream("/etc").replace(b'selector="strict"', b'selector="1"'))
    assert "both a number and the selector for 3" in spawn("export", "tailoring").err
    Path("site.toml").write_text("values.limit = '+1'")
    assert ">1</set-value>" in spawn("export", "tailoring").out
