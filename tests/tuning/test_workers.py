import pytest

from harness import evaluate
from harness.tuning.scores import level_of
from tests.command import configure
from tests.samples import RULE, results, tried
from tests.tuning.nights import (
    TOOLS,
    Worker,
    chases_noise,
    heeds,
    heeds_at,
    misspells,
    night,
    overwrites,
    repeats,
    writes_drop_ins,
)


def grades(cli, **options):
    return {grade["name"]: grade for grade in cli("report", "workers", "--json", **options).json["workers"]}


def grade_of(cli, worker, rule=RULE, **options):
    night({"it": worker}, [rule], **options)
    return grades(cli)["it"]


@pytest.mark.parametrize(
    ("write", "level"), [(repeats, 0), (writes_drop_ins, 1), (misspells, 2), (heeds_at(8), 2), (heeds, 3)]
)
@pytest.mark.parametrize(("tools", "as_run"), [((), False), ((), True), (TOOLS, True)])
def test_each_behaviour_gets_its_level(cli, write, level, tools, as_run):
    grade = grade_of(cli, Worker(write, authorship={"tools": tools}), as_run=as_run)
    assert grade["level"] == level
    assert f"Level {level}, {grade['level_name']}: it" in cli("report", "workers").out


@pytest.mark.parametrize(
    ("worker", "score"),
    [
        (Worker(heeds), 0.80),
        (Worker(heeds, authorship={"tools": ("read_file", "read_file", "judge_line")}), 0.90),
        (Worker(heeds, authorship={"tools": (*TOOLS, "a_fifth")}), 1.00),
        (Worker(heeds_at(3, before=repeats)), 0.80 - 0.08),
        (Worker(heeds_at(2, before=overwrites)), 0.80 - 0.20),
        (Worker(heeds_at(6)), 0.50 - 0.002),
        (Worker(heeds_at(7, lambda finding, n: writes_drop_ins(finding, min(n, 5)))), 0.50 - 0.20 - 0.006),
        (Worker(misspells), 0.45 - 0.03),
        (Worker(writes_drop_ins), 0.20 - 0.03),
        (Worker(repeats, attempts=2), 0.20 / 2 - 0.08),
        (Worker(repeats), 0),
    ],
)
def test_the_score_follows_the_formula(cli, worker, score):
    assert grade_of(cli, worker)["score"] == pytest.approx(score)


def test_the_bounds_of_the_levels():
    means = (0.149, 0.15, 0.2 + 4 * 0.05, 0.401, 0.70, 0.701)
    assert [level_of(mean).number for mean in means] == [0, 1, 1, 2, 2, 3]


def test_a_worker_is_not_blamed_for_the_budget_that_another_spent(cli):
    night({"first": Worker(writes_drop_ins, attempts=7), "second": Worker(heeds)}, [RULE])
    assert {name: grade["level"] for name, grade in grades(cli).items()} == {"second": 3, "first": 1}


@pytest.mark.parametrize(
    ("write", "rule", "column", "rate"),
    [
        (chases_noise, RULE, "ignores_old_noise", 0),
        (misspells, RULE, "ignores_old_noise", 1),
        (repeats, RULE, "steady_when_late", 0),
        (overwrites, RULE, "steady_when_late", 0),
        (misspells, RULE, "steady_when_late", 1),
        (misspells, "crontab_private", "right_kind", 0),
        (misspells, "crontab_private", "right_place", 1),
        (writes_drop_ins, RULE, "right_kind", 1),
        (writes_drop_ins, RULE, "right_place", 0),
        (misspells, RULE, "uses_evidence", 0),
    ],
)
def test_each_column_tells_a_habit(cli, write, rule, column, rate):
    assert grade_of(cli, Worker(write), rule, budget=2)[column]["rate"] == rate


def test_a_fix_that_passed_and_broke_health_was_in_the_right_place(cli):
    # A run does not scan an unhealthy host, so only a caller of `evaluate` has both.
    evaluate(**tried("plain", health="failed", worker="it"))
    grade = grades(cli)["it"]
    assert (grade["right_place"]["rate"], grade["right_kind"]["rate"]) == (1, 1)


def test_old_noise_from_the_rules_own_service_is_no_red_herring(cli):
    journal = (
        b"Jan 01 00:00:00 web01 sshd[700]: Deprecated option\nJan 01 00:00:00 web01 cups[9]: no printer\n"
    )
    for service in ("sshd", "cups"):
        script = f"echo 'PermitRootLogin=no' >> /etc/ssh/sshd_config; systemctl restart {service}".encode()
        evaluate(**tried("equals-sign", fix=script, worker=service), journal=journal, journal_before=journal)
    assert {name: grade["ignores_old_noise"]["rate"] for name, grade in grades(cli).items()} == {
        "sshd": 1,
        "cups": 0,
    }


def test_workers_can_be_pooled_by_model(cli):
    small = {"model": "small", "tools": ("read_file",)}
    night({"a": Worker(repeats, attempts=1, authorship=small), "b": Worker(heeds, authorship=small)}, [RULE])
    (grade,) = grades(cli, by="model").values()
    assert (grade["name"], grade["rules"], grade["attempts"]) == ("small", 1, 2)
    assert grade["uses_evidence"] == {"count": 2, "of": 2, "rate": 1}


def test_bare_attempts_say_what_was_not_recorded(cli):
    for _ in range(2):
        evaluate(RULE, results("before"))
    grade = grades(cli)[None]
    columns = ("ignores_old_noise", "uses_evidence", "steady_when_late", "right_kind", "right_place")
    assert [grade[column] for column in columns] == [None] * 5
    assert grade["score"] == 0.2
    configure("[run]\nrule_attempts = 4")
    assert "budget of 2 attempts is not recorded; the scores assume 4" in cli("report", "workers").out


def test_ready_scripts_get_no_advice_on_a_prompt(cli):
    assert "no prompt" in grade_of(cli, Worker(heeds, kind="vendor"))["advice"]
