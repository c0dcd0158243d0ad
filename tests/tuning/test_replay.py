import sqlite3
import tempfile
from contextlib import closing
from pathlib import Path

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from harness import evaluate
from harness.core import judge
from harness.core.attempt import Fix
from harness.core.policy import Policy
from harness.core.verdict import Mode
from harness.evaluator.evaluate import judge_attempt
from harness.evaluator.evidence import Evidence
from harness.evaluator.record import record
from harness.store.database import Database
from harness.tuning.replay import Replayer
from harness.tuning.scenario import Scenario
from tests.command import configure
from tests.loop import model
from tests.samples import FULL_RULE, NOISY, REJECTED, RULE, fix, results, tried, with_result
from tests.tuning.nights import DB, Worker, heeds_at, misspells, night

CCE = "CCE-90001-1"


def replayed(cli, *assignments):
    return cli("replay", "--json", *(f"--set={assignment}" for assignment in assignments)).json


def changed_modes(replay):
    return [(change["recorded"]["mode"], change["replayed"]["mode"]) for change in replay["changes"]]


def caveats(replay):
    return {caveat["code"]: caveat["attempts"] for caveat in replay["cannot_tell"]}


def entries(*priorities):
    return "\n".join(
        f'{{"MESSAGE": "trouble", "PRIORITY": "{priority}"}}' for priority in priorities
    ).encode()


def never_judged(mode, db=DB):
    script = Fix(fix("quoted").read_text())
    attempt = judge_attempt(Evidence(), Policy(), target="default", rule=FULL_RULE, fix=script)
    with Database(db) as database:
        record(database, judge.unjudged(attempt, mode, ""))


def without_cce(name):
    return tried(name, results=results(name).read_bytes().replace(CCE.encode(), b"CCE-1-1"))


POLICIES = ("", "[gap]\nthreshold = 2", "[architect]\nevery = 1", '[journal]\npriority = "crit"')
POLICIES += ('[policy]\non_regression = "warn"',)
SCANNED = st.builds(
    lambda scan, name, more: {**scan(name), **more},
    st.sampled_from([tried, without_cce]),
    st.sampled_from([*REJECTED, *REJECTED, "plain", "overwrite"]),
    st.sampled_from(
        [
            *({}, {}, {"journal": NOISY}, {"fix": None}, {"fix_exit": 1}, {"health": "failed"}),
            *({"health": None}, {"target": "other"}, {"before": results("before")}),
            {"results": with_result("notchecked")},
        ]
    ),
)
UNSCANNED = st.fixed_dictionaries({"rule": st.sampled_from([RULE, CCE]), "health": st.just("failed")})
STEPS = st.one_of(
    SCANNED, SCANNED, UNSCANNED, st.sampled_from([*POLICIES, "withdraw", Mode.REFUSED, Mode.INTERRUPTED])
)
LINKED_MID_STREAK = [
    without_cce("drop-in"),
    {"rule": CCE, "health": "failed"},
    without_cce("quoted"),
    without_cce("equals-sign"),
    tried("quoted"),
]


def make_history(steps, db):
    configure("")
    last = None
    for step in steps:
        if isinstance(step, Mode):
            never_judged(step, db)
        elif isinstance(step, dict):
            last = evaluate(**step, db=db)
        elif step != "withdraw":
            configure(step)
        elif last:
            evaluate(last.rule, target=last.target, health="failed", attempt_id=last.attempt.id, db=db)


def decided(attempt):
    payload = attempt.reengagement and (attempt.reengagement.trigger, attempt.reengagement.recommendation)
    return (
        attempt.verdict,
        attempt.mode,
        attempt.accepted,
        attempt.streak,
        attempt.scanner_gap_detected,
        payload,
    )


@settings(max_examples=20)
@given(st.lists(STEPS, min_size=4, max_size=12))
@example(LINKED_MID_STREAK)
def test_an_observational_replay_equals_the_record(cli, steps):
    db = tempfile.mkdtemp(dir=".") + "/history.db"
    make_history(steps, db)
    with Database(db) as database, database.read() as history:
        recorded, rejudged = [], []
        for attempts in history.attempts_by_rule():
            recorded += attempts
            rejudged += Replayer(Scenario()).replay(attempts)[0]
        assert len(rejudged) == len(history.attempts())
    assert [decided(attempt) for attempt in rejudged] == [decided(attempt) for attempt in recorded]
    replay = cli("replay", "--json", db=db).json
    assert replay["changes"] == []
    assert "intervention" not in replay
    assert replay["totals"]["gaps_after"] == len(cli("report", "gaps", "--all", "--json", db=db).json["gaps"])


def test_an_observational_replay_equals_a_run(cli):
    model.night(model.Vm(a=["a ill", "a"], b=["b no-boot"], c=["x", "y", "z", "c"], d=["d"]))
    replay = replayed(cli)
    assert (replay["changes"], replay["cannot_tell"]) == ([], [])
    assert [replay["totals"][key] for key in ("attempts", "gaps_after", "payloads_after")] == [7, 1, 1]


def test_what_lay_beyond_the_gap_that_ended_a_rule_is_unknown(cli):
    """The fourth script would have passed."""
    model.night(model.Vm(c=["x", "y", "z", "c"]))
    assert caveats(replayed(cli, "gap.threshold=4")) == {"cut_short": 1}
    assert caveats(replayed(cli, "gap.threshold=2")) == {}
    assert "cost nothing" not in cli("replay").out


def test_a_rule_that_was_fixed_or_out_of_attempts_was_not_cut_short(cli):
    night({"late": Worker(heeds_at(5))}, [RULE], target="a")
    night({"never": Worker(misspells)}, [RULE], target="b", budget=3)
    assert caveats(replayed(cli, "gap.threshold=4")) == {}


def test_a_name_that_was_linked_late_is_owned_up_to(cli):
    make_history(LINKED_MID_STREAK, DB)
    assert "linked_late" not in caveats(replayed(cli))
    assert caveats(replayed(cli, "gap.threshold=2"))["linked_late"] == 3


def test_reports_and_replays_leave_the_history_as_it_was(cli):
    night({"model": Worker(heeds_at(5))})
    before = Path(DB).read_bytes()
    with closing(sqlite3.connect(DB)) as watcher:
        version = watcher.execute("PRAGMA data_version").fetchall()
        for command in ("report loop", "report workers", "replay --scenario keep-everything --out out"):
            assert cli(*command.split()).code == 0
        assert watcher.execute("PRAGMA data_version").fetchall() == version
    assert Path(DB).read_bytes() == before


def test_the_old_order_loses_the_good_fixes_that_left_noise(cli):
    evaluate(**tried("plain", target="noisy", journal=NOISY))
    evaluate(**tried("plain", target="old noise", journal=NOISY, journal_before=NOISY))
    evaluate(**tried("plain", target="unread"))
    evaluate(**tried("plain", target="broken", journal=NOISY, health="failed"))
    evaluate(**tried("plain", target="withdrawn", journal=NOISY, attempt_id="a"))
    evaluate(RULE, target="withdrawn", health="failed", attempt_id="a")
    replay = replayed(cli, "policy.order=journal-first")
    lost = {change["target"]: change["good_fix_lost"] for change in replay["changes"]}
    assert lost == {"noisy": True, "withdrawn": False}
    assert (replay["totals"]["verdicts_changed"], replay["totals"]["good_fixes_lost"]) == (2, 1)
    assert caveats(replay) == {"journal_unchecked": 1, "other_course": 2}
    assert "good fix lost" in cli("replay", set="policy.order=journal-first").out


def test_the_old_order_cannot_be_configured(cli):
    configure('[policy]\norder = "journal-first"')
    assert "unknown key policy.order" in cli("evaluate", **tried("plain")).err


@pytest.mark.parametrize(
    ("threshold", "saved", "lost"), [(3, 2 + 3, 1), (4, 1 + 2, 1), (5, 0 + 1, 0), (7, 0, 0)]
)
def test_stopping_at_a_gap_saves_attempts_and_costs_late_successes(cli, threshold, saved, lost):
    night({"late": Worker(heeds_at(5))}, [RULE], target="a")
    night({"never": Worker(misspells)}, [RULE], target="b", budget=6)
    totals = replayed(cli, f"gap.threshold={threshold}")["totals"]
    assert (totals["attempts_saved"], totals["seconds_saved"] or 0) == (saved, 10 * saved)
    assert (totals["late_successes_lost"], totals["verdicts_changed"]) == (lost, 0)


def test_a_fix_on_a_later_night_is_no_late_success(cli):
    night({"never": Worker(misspells)}, [RULE], budget=3)
    night({"better": Worker(heeds_at(1))}, [RULE])
    assert replayed(cli)["stops"] == []


def test_time_that_was_not_recorded_is_not_made_up(cli):
    for name in (*REJECTED, "plain"):
        evaluate(**tried(name))
    assert caveats(replayed(cli)) == {"untimed": 1}
    assert "saved 1 attempt (time: not recorded) and cost 1 late success." in cli("replay").out


@pytest.mark.parametrize(
    ("journal", "setting", "changes", "in_doubt"),
    [
        (entries(4), "journal.priority=err", [("journal_errors", "scanner_rejected")], False),
        (entries(4, 3), "journal.priority=3", [], False),
        (entries(*[4] * 60, 3), "journal.priority=err", [], True),
        (entries(6), "journal.priority=info", [], True),
        (entries(4), "journal.priority=info", [], False),
        (entries(4), "journal.ignore=['^trou']", [("journal_errors", "scanner_rejected")], False),
    ],
)
def test_the_journal_is_read_again_as_far_as_it_was_kept(cli, journal, setting, changes, in_doubt):
    evaluate(**tried("quoted", journal=journal))
    replay = replayed(cli, setting)
    assert (changed_modes(replay), "noise_not_kept" in caveats(replay)) == (changes, in_doubt)


def test_a_regression_can_be_replayed_as_a_warning(cli):
    evaluate(**tried("overwrite", before=results("before")))
    assert changed_modes(replayed(cli, "policy.on_regression=warn")) == [("health_failure", "passed")]


def test_payloads_follow_the_policy(cli):
    for name in REJECTED:
        evaluate(**tried(name))
    totals = replayed(cli, "architect.every=1")["totals"]
    assert (totals["payloads_before"], totals["payloads_after"]) == (1, 3)


def test_an_attempt_that_was_never_judged_stays_so(cli):
    never_judged(Mode.REFUSED)
    replay = cli("replay", "--json", scenario="keep-everything").json
    assert (replay["changes"], caveats(replay)) == ([], {"never_judged": 1})
