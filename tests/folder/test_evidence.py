"""The evidence of a root folder that took several runs."""

from pathlib import Path

from lxml import html

from harness.scap.results import read_results
from tests import nights
from tests.nights import enable, switch


def results_in(folder):
    """Each scan's kind and how many rules pass in it, in the order of the list of originals."""
    scans = Path(folder, "targets/image/scans")
    names = [line.partition(":")[0] for line in (scans / "ORIGINALS.txt").read_text().splitlines()[1:]]
    assert sorted(names) == sorted(file.name for file in scans.glob("*.xml"))
    passing = [
        sum(rule.result.passing for rule in read_results(scans / name).rules.values()) for name in names
    ]
    return [
        (name.removesuffix(".xml").split("-")[1], count) for name, count in zip(names, passing, strict=True)
    ]


def page_in(folder):
    return html.parse(f"{folder}/report.html").getroot()


def score_in(folder):
    return page_in(folder).find_class("score")[0].text_content().split()[:3]


def test_evidence_covers_every_run_that_fixed_something_and_outlasts_pruning(cli, root, monkeypatch):
    nights.content(switch("one"), switch("two"), switch("late", fix=None), switch("never", fix=None))
    nights.configure(nights.folder_target(root))
    nights.run()
    idle = nights.run()[-1]["run"]
    cli("export", "evidence", out="second")
    assert score_in("second") == ["0%", "→", "50%"]
    assert results_in("second") == [("first", 0), ("closing", 2), ("first", 2), ("closing", 2)]

    nights.scripts("late", enable("late"))
    nights.run()
    cli("scan")
    cli("export", "evidence", out="all")
    assert score_in("all") == ["0%", "→", "75%"]
    assert results_in("all") == [("first", 0), ("closing", 2), ("first", 2), ("closing", 3), ("scan", 3)]
    fixed = page_in("all").xpath("//*[@data-standing='fixed']")
    assert [rule.findtext(".//code") for rule in fixed] == ["one", "two", "late"]
    assert "enabled yes" in fixed[0].find_class("attempt")[0].text_content()
    cli("export", "evidence", out="idle", run=idle)
    assert score_in("idle") == ["50%", "→", "50%"]

    with monkeypatch.context() as later:
        later.setattr("harness.clock.now", lambda: "2999-01-01T00:00:00.000+00:00")
        assert {scan["run"] for scan in cli("prune", "--json", older_than="1d").json["pruned"]} == {idle}
    assert cli("export", "evidence", out="pruned").code == 0
    assert results_in("pruned") == results_in("all")
    for command in (["evidence", "--out", "gone"], ["checklist"]):
        refused = cli("export", *command, run=idle)
        assert (refused.code, "`harness prune`" in refused.err, idle in refused.err) == (2, True, True)
    assert not Path("gone").exists()
    assert cli("report", "html", out="-", run=idle).code == 0
    assert cli("undo", rule="late").code == 0
