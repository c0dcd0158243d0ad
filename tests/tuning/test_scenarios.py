import csv
import json
from itertools import permutations
from pathlib import Path

import pytest

from harness import evaluate
from harness.tuning.scenario import OverrideKind, load, presets
from tests.samples import REJECTED, RULE, fix, tried


@pytest.fixture(autouse=True)
def gap_then_fix(scratch_folder):
    for name in (*REJECTED, "plain"):
        evaluate(**tried(name))


def feature(name, value):
    return {"target_kind": "feature_node", "name": name, "value": value}


def latent(name, value):
    return {"target_kind": "latent_node", "name": name, "value": value}


def verdict(value):
    return {"target_kind": "target", "value": value}


def scenario(*targets, mode="hard_interventional"):
    Path("scenario.json").write_text(json.dumps({"intervention": {"mode": mode, "targets": targets}}))
    return "scenario.json"


@pytest.mark.parametrize(
    ("targets", "accepted", "modes_changed", "gaps", "payloads", "saved"),
    [
        ([feature("health", "failed")], 0, 4, 0, 1, 0),
        ([feature("rule", "pass")], 4, 3, 0, 0, 0),
        ([feature("rule", "fail")], 0, 1, 1, 2, 1),
        ([feature("journal", "noisy")], 1, 3, 1, 1, 1),
        ([latent("approach", "one")], 1, 0, 0, 1, 0),
        ([latent("mode", "inconclusive")], 0, 4, 0, 1, 0),
        ([latent("gap", False)], 1, 0, 0, 1, 0),
        ([latent("gap", True)], 1, 0, 1, 3, 3),
        ([verdict("REVERT")], 0, 0, 1, 1, 1),
        ([feature("health", "failed"), latent("mode", "passed")], 4, 3, 0, 0, 0),
        ([latent("mode", "passed"), verdict("REVERT")], 0, 3, 0, 0, 0),
    ],
)
def test_all_that_follows_from_an_override_is_recomputed(
    cli, targets, accepted, modes_changed, gaps, payloads, saved
):
    totals = cli("replay", "--json", scenario=scenario(*targets)).json["totals"]
    keys = ("accepted_after", "modes_changed", "gaps_after", "payloads_after", "attempts_saved")
    assert [totals[key] for key in keys] == [accepted, modes_changed, gaps, payloads, saved]


@pytest.mark.parametrize("value", ["ACCEPT", "REVERT"])
def test_an_overwritten_verdict_opens_and_closes_no_gap(cli, value):
    for name in (*REJECTED, *REJECTED):
        evaluate(**tried(name))
    totals = cli("replay", "--json", scenario=scenario(verdict(value))).json["totals"]
    assert (totals["gaps_before"], totals["gaps_after"]) == (2, 2)


def test_a_host_held_healthy_has_no_scan_to_go_by(cli):
    evaluate(RULE, health="failed", target="down")
    replay = cli("replay", "--json", scenario=scenario(feature("health", "ok")), target="down").json
    assert replay["changes"][0]["replayed"]["mode"] == "inconclusive"
    assert [caveat["code"] for caveat in replay["cannot_tell"]] == ["not_scanned"]


@pytest.mark.parametrize(
    ("targets", "complaint"),
    [
        ([feature("weather", "ok")], "health, rule, journal"),
        ([feature("mode", "passed")], "health, rule, journal"),
        ([{"target_kind": "latent_node", "value": True}], "approach, mode, gap"),
        ([{"target_kind": "node", "name": "gap", "value": True}], "feature_node, latent_node, target"),
        ([{"target_kind": "\ud800", "value": True}], "not UTF-8"),
        ([{**verdict("ACCEPT"), "name": ""}], 'was given ""'),
        ([{**verdict("ACCEPT"), "name": "verdict"}], "takes no name"),
        ([{**verdict("ACCEPT"), "weight": 1}], "unknown key"),
        ([{"target_kind": "target"}], "`value`"),
        ([verdict("maybe")], '"ACCEPT", "REVERT"'),
        ([feature("health", True)], '"ok", "failed"'),
        ([latent("gap", "true")], "true, false"),
        ([latent("gap", 1)], "value"),
        ([latent("mode", "refused")], "not one of"),
        ([latent("approach", " ")], "some text"),
        ([feature("rule", "pass"), feature("rule", "fail")], "collide on rule"),
        ([verdict("ACCEPT"), verdict("ACCEPT")], "collide on verdict"),
        ([], "need each other"),
    ],
)
def test_bad_targets_are_refused(cli, targets, complaint):
    error = cli("replay", "--json", scenario=scenario(*targets), out="out").json["error"]
    assert error["code"] == "scenario_invalid"
    assert complaint in error["message"]
    assert not Path("out").exists()


@pytest.mark.parametrize(
    ("options", "complaint"),
    [
        ({"set": "gap.threshold"}, "KEY=VALUE"),
        ({"set": "gap.treshold=4"}, "gap.threshold"),
        ({"set": "gap.threshold=0"}, "gap.threshold: Expected `int` >= 1"),
        ({"set": "policy.order=random"}, "rule-first, journal-first"),
        ({"set": "policy.on_regression=keep"}, "revert, warn"),
        ({"set": "policy.order=\udce9"}, "not UTF-8"),
        ({"set": "journal.priority=loud"}, "loud"),
        ({"set": "journal.priority=9"}, "<= 7"),
        ({"set": "journal.ignore=['(']"}, "bad pattern"),
        ({"scenario": "nothing"}, "keep-everything"),
        ({"scenario": "x" * 300}, "keep-everything"),
        ({"scenario": "."}, "cannot read"),
        ({"scenario": fix("plain")}, "not valid TOML"),
        ({"out": fix("plain") / "below"}, "cannot write"),
    ],
)
def test_bad_options_are_refused(cli, options, complaint):
    ran = cli("replay", **options)
    assert ran.code == 2
    assert complaint in ran.err


def test_targets_are_refused_in_an_observational_scenario(cli):
    assert "need each other" in cli("replay", scenario=scenario(verdict("ACCEPT"), mode="observational")).err


def test_an_unknown_mode_is_refused_with_the_known_ones(cli):
    assert "observational, hard_interventional" in cli("replay", scenario=scenario(mode="soft")).err


def test_a_scenario_may_spell_its_keys_as_set_does(cli):
    keys = {"gap.threshold": 4, "intervention.mode": "hard_interventional"}
    Path("flat.json").write_text(json.dumps({**keys, "intervention": {"targets": [verdict("REVERT")]}}))
    assert load("flat.json") == load(scenario(verdict("REVERT")), ["gap.threshold=4"])
    for other in ({"threshold": 5}, 5):
        Path("twice.json").write_text(json.dumps({"gap.threshold": 4, "gap": other}))
        assert "gap.threshold collides" in cli("replay", scenario="twice.json").err


def test_there_is_a_preset_of_each_kind_and_each_changes_something(cli):
    assert sorted(load(name).intervention.targets[0].target_kind for name in presets()) == sorted(
        OverrideKind
    )
    for name in presets():
        assert cli("replay", "--json", scenario=name).json["changes"]


def test_the_signature_depends_on_the_targets_and_not_on_their_order():
    targets = [feature("rule", "fail"), feature("health", "ok"), latent("gap", True), verdict("REVERT")]
    (only,) = {load(scenario(*order)).intervention for order in permutations(targets)}
    assert load(scenario(*targets[:3], verdict("ACCEPT"))).intervention.signature != only.signature


def test_only_the_effective_config_has_the_fixed_values_and_it_runs_again(cli):
    targets = [latent("approach", "a secret"), feature("rule", "notapplicable")]
    first = cli("replay", "--json", scenario=scenario(*targets), set="gap.threshold=2", out="out").json
    config, manifest, table = (
        Path("out", name).read_text() for name in ("effective-config.json", "manifest.json", "rules.csv")
    )
    stamp = {"mode": "hard_interventional", "signature": first["intervention"]["signature"]}
    assert json.loads(config)["intervention"] == {**stamp, "targets": targets[::-1]}
    assert json.loads(manifest)["intervention"] == stamp
    (row,) = csv.DictReader(table.splitlines())
    assert (row["intervention_mode"], row["intervention_signature"]) == tuple(stamp.values())
    for private in ("a secret", "notapplicable", "inconclusive", "PermitRootLogin", "sshd_config"):
        assert private not in manifest + table
    assert cli("replay", "--json", scenario="out/effective-config.json").json == first
    Path("edited.json").write_text(config.replace("a secret", "another"))
    assert "`signature` is not that of these targets" in cli("replay", scenario="edited.json").err


def test_an_observational_replay_never_mentions_an_intervention(cli):
    ran = cli("replay", "--json", scenario=scenario(mode="observational"), set="gap.threshold=4", out="out")
    files = [file.read_text() for file in Path("out").iterdir()]
    assert len(files) == 3
    assert "intervention" not in "".join([ran.out, *files])


def test_set_outranks_the_scenario(cli):
    Path("two.toml").write_text("[gap]\nthreshold = 2\n[architect]\nevery = 5")
    settings = cli("replay", "--json", scenario="two.toml", set="gap.threshold=4").json["set"]
    assert settings == {"gap.threshold": 4, "architect.every": 5}


def test_names_stay_text_in_the_table_and_on_the_terminal(cli):
    hostile = "=cmd()\x1b[2J"
    evaluate(**tried("quoted", target=hostile, worker=hostile))
    shown = [
        cli("replay", scenario="keep-everything", out="out"),
        cli("report", "loop"),
        cli("report", "workers"),
    ]
    assert all("=cmd()" in ran.out and "\x1b" not in ran.out for ran in shown)
    assert "\n'=cmd()" in Path("out/rules.csv").read_text()
