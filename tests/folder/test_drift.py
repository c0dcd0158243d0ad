"""Two nights on a root folder, with drift planted between."""

import lzma
from pathlib import Path

from lxml import html

from harness.reports import scans
from harness.scap.results import read_results
from harness.store.database import Database
from tests import nights
from tests.command import spawn
from tests.nights import full, switch

TAILORING = f"""<Tailoring xmlns="http://checklists.nist.gov/xccdf/1.2" id="xccdf_org.example_tailoring_site">
<version time="2020-01-01T00:00:00">1</version>
<Profile id="xccdf_org.example_profile_site" extends="xccdf_org.example_profile_server"><title>Site</title>
<select idref="{full("unwanted")}" selected="false"/>
</Profile></Tailoring>"""


def test_the_second_report_leads_with_the_drift(root):
    nights.content(
        switch("fixed"), switch("given", fix=None), switch("steady"), switch("unwanted"), profile="server"
    )
    nights.configure(nights.folder_target(root), workers=["vendor"])
    Path("tailoring.xml").write_text(TAILORING)
    config = Path("harness.toml")
    config.write_text(
        config.read_text().replace("[scan]", "[scan]\ntailoring = 'tailoring.xml'\nprofile = 'site'")
    )
    (root / "etc/given.conf").write_text("enabled yes\n")
    first_night = nights.run()
    assert [event["code"] for event in first_night if event["event"] == "warned"] == ["tailored"]
    assert spawn("report", "run").out.startswith("image: ")

    (root / "etc/fixed.conf").unlink()
    (root / "etc/given.conf").write_text("enabled no\n")
    second_night = nights.run()

    (drift,) = spawn("report", "drift", "--json").json["targets"]
    fixed, given = drift["regressed"]
    assert (drift["changed"], drift["improved"], len(drift["trend"])) == ([], [], 4)
    assert (fixed["rule"], fixed["cause"], fixed["fixed_again"]) == (full("fixed"), "host", True)
    assert fixed["undone_fix"]["attempt"] == nights.attempts("fixed")[0]["attempt"]["id"]
    assert (given["rule"], given["fixed_again"], given["undone_fix"]) == (full("given"), False, None)
    assert "a line like `enabled yes`" in given["explanation"]

    text = spawn("report", "run").out
    assert text.startswith("Drift: passed last time, and failed since (2)\n")
    assert "An accepted fix was undone: attempt 1 by vendor" in text
    assert "66% (tailored, 1 rule left out)" in text
    page = html.fromstring(spawn("report", "html", out="-").out)
    assert [name.text for name in page.xpath("(//section)[1]//code")] == ["fixed", "given"]
    assert spawn("report", "run", run=first_night[-1]["run"]).out.startswith("image: ")

    with Database(".harness/history.db") as database, database.read() as history:
        kept = scans.of_run(history, "image", second_night[-1]["run"])
        files = [lzma.decompress(history.scans.packed_file(scan)) for scan in kept]
    assert [read_results(file).find("fixed").result for file in files] == ["fail", "pass"]
