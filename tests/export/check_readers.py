"""Other people's programs read our checklists. `make check-checklist` installs them and runs this."""

import json
import os
import subprocess
from collections import Counter
from pathlib import Path

import pytest

from tests.corpus import CORPUS, needs_corpus
from tests.export.checklists import STIG, items
from tests.reports.nights import hostile_night
from tests.samples import results

READERS = Path(os.environ.get("HARNESS_READERS", ".venv/readers")).absolute()
IN_SAF = {"Open": "failed", "NotAFinding": "passed", "Not_Reviewed": "skipped", "Not_Applicable": "skipped"}
IN_STIG_MANAGER = {
    "Open": "fail",
    "NotAFinding": "pass",
    "Not_Reviewed": "notchecked",
    "Not_Applicable": "notapplicable",
}
SOURCES = [
    pytest.param({"results": results("plain")}, id="content"),
    pytest.param({"results": results("plain"), "stig": STIG}, id="stig"),
    pytest.param({}, id="hostile"),
    pytest.param({"results": CORPUS / "whole/rhel9-stig.xml.xz"}, id="rhel9", marks=needs_corpus),
    pytest.param({"results": CORPUS / "whole/ubuntu2404-stig.xml.xz"}, id="ubuntu", marks=needs_corpus),
    pytest.param({"results": CORPUS / "public/scc-rhel8.xml.xz"}, id="disa", marks=needs_corpus),
]


def node(*arguments):
    environment = {**os.environ, "HOME": str(Path.cwd()), "SAF_SKIP_NEW_VERSION_CHECK": "true"}
    done = subprocess.run([READERS / "bin/node", *arguments], capture_output=True, text=True, env=environment)
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.mark.parametrize("options", SOURCES)
def test_saf_and_stig_manager_read_every_entry(cli, options):
    if not options:
        hostile_night()
    ran = cli("export", "checklist", **options)
    written = items(ran)
    Path("host.ckl").write_text(ran.out)
    cli("export", "checklist", out="host.cklb", **options)

    node(READERS / "node_modules/.bin/saf", "convert", "ckl2hdf", "-i", "host.ckl", "-o", "hdf.json")
    controls = json.loads(Path("hdf.json").read_text())["profiles"][0]["controls"]
    assert {control["id"]: control["results"][0]["status"] for control in controls} == {
        number: IN_SAF[item["STATUS"]] for number, item in written.items()
    }

    # STIG Manager cuts a rule's id at 45 characters.
    wanted = Counter((item["Rule_ID"][:45], IN_STIG_MANAGER[item["STATUS"]]) for item in written.values())
    for file in ("host.ckl", "host.cklb"):
        parsed = json.loads(node(Path(__file__).with_name("stig_manager.mjs"), READERS, file))
        (checklist,) = parsed["checklists"]
        assert Counter((review["ruleId"], review["result"]) for review in checklist["reviews"]) == wanted
        if "stig" in options:
            assert (checklist["benchmarkId"], checklist["revisionStr"]) == ("Demo_Linux_STIG", "V2R3")
    print(len(written), "entries:", dict(Counter(item["STATUS"] for item in written.values())))
