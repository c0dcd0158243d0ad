"""Nights on a folder, with drift planted between them."""

import subprocess
from pathlib import Path

from harness import clock
from tests import nights
from tests.nights import switch
from tests.scans.scanning import dated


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
    scans = Path("out/targets/image/scans").iterdir()
    assert sorted(scan.name.partition("-")[2] for scan in scans) == ["closing.xml", "first.xml"]
    assert "-enabled no\n+enabled yes" in Path("out/targets/image/changes.md").read_text()


def test_a_fix_that_is_undone_after_an_imported_scan_is_doubted(cli, root):
    nights.content(switch("steady"))
    nights.configure(nights.folder_target(root))
    nights.run()
    cli("export", "evidence", out="out")
    (closing,) = Path("out/targets/image/scans").glob("*-closing.xml")
    Path("later.xml").write_bytes(dated(closing.read_bytes(), clock.now()))
    assert (cli("import", "later.xml", target="image").code, cli("gate", "--strict").code) == (0, 0)
    assert cli("undo", rule="steady", reason="it is in the way").code == 0
    assert cli("gate", "--strict").code == 1
