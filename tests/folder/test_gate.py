"""The gate and `harness scan` on a folder: after drift, an undo, a false pass, and with no kernel."""

import lzma
import re
import subprocess
from pathlib import Path

import pytest

from harness import clock
from harness.store.database import Database
from tests import nights, roots
from tests.command import spawn
from tests.nights import enable, switch
from tests.scans.scanning import dated
from tests.site_file import attestation, decide, waiver

trixie = pytest.mark.parametrize("root", ["trixie"], indirect=True)
ROOT_LOGIN = {
    "name": "root",
    "file": "/etc/ssh/sshd_config",
    "pattern": r"^PermitRootLogin (\w+)$",
    "value": "no",
}


def test_a_run_and_the_doctor_follow_site_toml(cli, root):
    nights.content(switch("waived"), switch("expired"), switch("elsewhere"))
    nights.configure(nights.folder_target(root))
    decide(waiver("wiaved"))
    for command, code in (("run", 2), ("doctor", 1)):
        ran = cli(command)
        assert (ran.code, "closest: waived" in ran.out + ran.err) == (code, True)

    tables = [waiver("waived", targets=["im*"]), waiver("expired", until="2020-01-01")]
    decide(*tables, waiver("elsewhere", targets=["web*"]))
    assert "expired: expired" in cli("doctor").out
    nights.run()
    names = ("waived", "expired", "elsewhere")
    assert [(root / f"etc/{name}.conf").exists() for name in names] == [False, True, True]
    assert cli("gate").code == 0
    (finding,) = cli("export", "poam", "--json").json["findings"]
    assert (finding["rule"], finding["status"]) == (nights.full("waived"), "waived")

    decide(*tables, attestation("expired", "open"))
    assert cli("gate").code == 1 and "fixed; Attested as open" in cli("report", "run").out


def test_the_gate_fails_until_drift_is_fixed_or_waived(cli, root):
    nights.content(switch("fixable", severity="high"), switch("manual", fix=None, severity="low"))
    nights.configure(nights.folder_target(root))
    (root / "etc/manual.conf").write_text("enabled yes\n")
    nights.run()
    assert cli("gate").code == 0

    for name in ("fixable", "manual"):
        (root / f"etc/{name}.conf").write_text("enabled no\n")
    nights.run("--rule", "manual")
    ran = cli("gate")
    assert (ran.code, "2 rules to fix or waive" in ran.out, "/etc/manual.conf" in ran.out) == (1, True, True)

    nights.run()
    assert (cli("gate").code, cli("gate", severity="high").code) == (1, 0)
    cli("waive", rule="manual", reason="a ticket")
    assert cli("gate").code == 0

    assert cli("export", "evidence", out="out").code == 0
    subprocess.run(["sha256sum", "--quiet", "-c", "SHA256SUMS"], cwd="out", check=True)
    scans = Path("out/targets/image/scans").glob("*.xml")
    # Those of the first run and of the last. The one between kept no fix.
    assert sorted(scan.name.partition("-")[2] for scan in scans) == ["closing.xml"] * 2 + ["first.xml"] * 2
    assert "-enabled no\n+enabled yes" in Path("out/targets/image/changes.md").read_text()


def closing_scan(cli):
    cli("export", "evidence", out="out")
    (closing,) = Path("out/targets/image/scans").glob("*-closing.xml")
    return closing


def import_the_next_scan(cli):
    """What oscap alone says of the folder, which has not changed since its last scan."""
    with Database(".harness/history.db") as database, database.read() as history:
        results = lzma.decompress(history.scans.packed_file(history.scans.summaries("image")[-1]))
    Path("next.xml").write_bytes(dated(results, clock.now()))
    assert cli("import", "next.xml").code == 0


def standing(cli):
    """By the gate, by the figure for compliance and by the checklist."""
    (figure,) = re.findall(r"(?:after|results) +(\d+%)", cli("report", "run").out)
    return cli("gate").code, figure, re.findall(r"<STATUS>(\w+)", cli("export", "checklist").out)


PASSES, FAILS = (0, "100%", ["NotAFinding"]), (1, "0%", ["Open"])


@pytest.mark.parametrize("imported_between", [False, True])
def test_a_rule_whose_fix_is_undone_fails(cli, root, imported_between):
    nights.content(switch("steady"))
    nights.configure(nights.folder_target(root))
    nights.run()
    closing = closing_scan(cli)
    if imported_between:
        import_the_next_scan(cli)
    assert standing(cli) == PASSES
    assert cli("undo", rule="steady", reason="it is in the way").code == 0
    assert standing(cli) == FAILS
    assert "it is in the way" in cli("gate").out
    assert cli("gate", results=closing).code == 1

    (root / "etc/steady.conf").write_text("enabled yes\n")
    spawn("scan")
    assert standing(cli) == PASSES


def test_a_fix_that_is_only_withdrawn_is_still_on_the_host(cli, root):
    nights.content(switch("steady"))
    nights.configure(nights.folder_target(root))
    nights.run()
    cli("withdraw", rule="steady", reason="not for other hosts")
    assert (cli("gate").code, cli("gate", "--strict").code) == (0, 1)
    cli("undo", rule="steady")
    assert cli("gate").code == 1


@pytest.mark.parametrize("in_the_run", [True, False])
def test_a_rule_that_passed_through_an_undone_fix_fails(cli, root, in_the_run):
    first, second = switch("first", fix=enable("first") + enable("second")), switch("second", fix=None)
    nights.content(first, switch("apart"), *[second] * in_the_run)
    nights.configure(nights.folder_target(root))
    nights.run()
    if not in_the_run:
        nights.content(first, switch("apart"), second)
        spawn("scan")
    assert "now fails too: second" in cli("undo", rule="first").out
    cli("waive", rule="first", reason="it is in the way")
    ran = cli("gate")
    assert (ran.code, re.findall(r"FAILED (\w+)", ran.out)) == (1, ["second"])
    assert cli("export", "checklist", run="last").out.count("<STATUS>NotAFinding") == 1


def with_a_false_pass(root, **more):
    (root / "etc/ssh/sshd_config.d/10-site.conf").write_text("PermitRootLogin yes\n")
    with (root / "etc/ssh/sshd_config").open("a") as config:
        config.write("PermitRootLogin no\n")
    nights.content(ROOT_LOGIN)
    nights.configure(nights.folder_target(root), **more)


@trixie
def test_a_pass_that_is_not_in_force_fails_until_the_program_is_asked_again(cli, root):
    with_a_false_pass(root)
    assert nights.outcomes(nights.run()) == {"root": "unfixed"}
    assert standing(cli) == FAILS
    assert "10-site.conf" in cli("gate").out
    closing = closing_scan(cli)
    assert cli("gate", results=closing, db="another.db").code == 1

    import_the_next_scan(cli)
    assert standing(cli) == FAILS
    assert cli("gate", results="next.xml").code == 1
    assert "<STATUS>Open" in cli("export", "checklist", results="next.xml").out
    assert cli("report", "drift", "--json").json["targets"][0]["improved"] == []

    (root / "etc/ssh/sshd_config.d/10-site.conf").write_text("Nonsense 1\nPermitRootLogin yes\n")
    ran = spawn("scan", out="unanswered.xml")
    assert ("no answer from the program: root" in ran.err, " 0% " in ran.out) == (True, True)
    assert cli("report", "drift", "--json").json["targets"][0]["improved"] == []
    assert cli("gate", results="unanswered.xml").code == 1
    assert cli("gate", "--strict", results="unanswered.xml", db="another.db").code == 1
    cli("import", "unanswered.xml")
    assert standing(cli) == FAILS

    (root / "etc/ssh/sshd_config.d/10-site.conf").unlink()
    assert spawn("scan").code == 0
    assert standing(cli) == PASSES


@trixie
def test_a_run_fixes_a_pass_that_is_not_in_force(cli, root):
    with_a_false_pass(root, workers=("reuse", "vendor", "derive"))
    assert "root: derive" in spawn("run", "--dry-run").err
    assert nights.outcomes(nights.run()) == {"root": "fixed"}
    assert standing(cli) == PASSES
    assert "\nPermitRootLogin yes" not in "\n" + (root / "etc/ssh/sshd_config.d/10-site.conf").read_text()


@trixie
def test_a_scan_only_reads_and_tells_the_gate_and_drift(cli, root):
    with_a_false_pass(root)
    site = root / "etc/ssh/sshd_config.d/10-site.conf"
    site.write_text("")
    assert spawn("scan").code == 0
    assert standing(cli) == PASSES

    site.write_text("PermitRootLogin yes\n")
    before = roots.describe(root, "etc"), roots.describe(root, "var")
    ran = spawn("scan", "--json", out="scan.xml")
    assert (ran.code, ran.err, ran.json["scans"][0]["counts"]) == (0, "", {"fail": 1})
    assert (roots.describe(root, "etc"), roots.describe(root, "var")) == before
    assert standing(cli) == FAILS
    (regressed,) = cli("report", "drift", "--json").json["targets"][0]["regressed"]
    assert "10-site.conf" in regressed["explanation"]
    assert cli("gate", results="scan.xml", db="another.db").code == 1


def test_a_scan_goes_on_after_a_target_that_fails(cli, root):
    nights.content(switch("steady"))
    targets = nights.folder_target("nowhere", "gone", "[[target]]") + nights.folder_target(
        root, table="[[target]]"
    )
    nights.configure(targets)
    ran = spawn("scan", "--json")
    assert (ran.code, [scan["target"] for scan in ran.json["scans"]]) == (2, ["image"])
    assert ran.json["error"]["message"].startswith("gone: ")
    assert "one target" in spawn("scan", out="scan.xml").err


def test_an_images_gate_tells_what_waits_for_a_boot_and_judges_the_file_alike(cli, root):
    running = {"pattern": r"^kernel\.ostype = (\w+)$", "value": "Other", "sysctl": "kernel.ostype"}
    fix = "echo 'kernel.ostype = Other' >/etc/running.conf"
    nights.content(switch("steady"), switch("running", fix=fix, **running))
    nights.configure(nights.folder_target(root))
    assert nights.outcomes(nights.run()) == {"steady": "fixed", "running": "after_boot"}
    closing = closing_scan(cli)
    for source in ({}, {"results": closing}, {"results": closing, "db": "another.db"}):
        ran = cli("gate", **source)
        assert (ran.code, "1 passed, 1 waiting for a boot" in ran.out) == (0, True)
        assert cli("gate", "--json", **source).json["targets"][0]["after_boot"] == 1


def without_a_kernel(root, more=""):
    nights.content(
        {"name": "kernel", "package": "linux-base"}, switch("login", needs="kernel"), switch("plain")
    )
    nights.configure(nights.folder_target(root, more=more), "run.hold = ['kernel']")


def test_an_image_with_no_kernel_is_refused(cli, root):
    without_a_kernel(root)
    findings = spawn("doctor", "--json").json["findings"]
    assert [each["check"] for each in findings if each["status"] == "failed"] == ["kernel"]
    for command in (["run"], ["run", "--dry-run"], ["scan"]):
        ran = spawn(*command)
        assert (ran.code, "leaves out 1 rule" in ran.err, "container = true" in ran.err) == (2, True, True)
    assert not (root / "etc/plain.conf").exists()


def test_a_container_needs_no_kernel_but_its_scan_alone_does_not_say_so(cli, root):
    without_a_kernel(root, "container = true")
    assert spawn("doctor").code == 0
    nights.run()
    cli("waive", rule="kernel", reason="a container")
    assert cli("gate").code == 0
    import_the_next_scan(cli)
    assert cli("gate").code == 0

    without_a_kernel(root)
    import_the_next_scan(cli)
    assert "<STATUS>Not_Applicable" not in cli("export", "checklist").out
    for source in ({}, {"results": "next.xml"}):
        ran = cli("gate", **source)
        assert (ran.code, "container = true" in ran.err) == (2, True)
