import itertools
import tempfile
from pathlib import Path

from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, rule

from harness import HarnessError, evaluate
from harness.core.evidence import Result
from harness.core.streak import gaps_of
from harness.store.database import Database
from tests.samples import JOURNALS, NOISY, REJECTED, ROOT, RULE, fix, rescanned, results, tried, with_result

_folders = itertools.count()


def mutations(*paths):
    """A real file with a few stretches replaced, cut or repeated."""

    def mutate(data, edits):
        for where, length, insert in edits:
            start = int(where * len(data))
            data = (
                data[:start]
                + (data[start : start + length] * 2 if insert is None else insert)
                + data[start + length :]
            )
        return data

    inserts = (
        st.none()
        | st.binary(max_size=8)
        | st.sampled_from([b"<", b'"', b"\n", b"{", b"\\", b"9" * 30, b"\0"])
    )
    edits = st.lists(st.tuples(st.floats(0, 1), st.integers(0, 60), inserts), min_size=1, max_size=4)
    return st.builds(mutate, st.sampled_from([path.read_bytes() for path in paths]), edits)


journals = st.none() | st.binary(max_size=40) | mutations(*sorted(JOURNALS.glob("noisy.*")))
scans = st.sampled_from([with_result(result) for result in Result]) | mutations(
    results("quoted"), results("plain")
)
configs = st.builds(
    "gap.threshold = {}\narchitect.every = {}\njournal.priority = {}\nhealth.required = {}".format,
    st.integers(1, 4),
    st.integers(1, 4),
    st.integers(0, 7),
    st.sampled_from(["true", "false"]),
)
histories = st.lists(st.sampled_from([*REJECTED, "plain"]), max_size=4) | st.binary(min_size=1, max_size=200)


def surroundings(config, history):
    """A new config and history, the latter either real attempts or garbage."""
    folder = Path(str(next(_folders)))
    folder.mkdir()
    (folder / "harness.toml").write_text(config)
    if isinstance(history, bytes):
        (folder / "history.db").write_bytes(history)
    else:
        for name in history:
            evaluate(**tried(name, db=folder / "history.db"))
    return {"config": folder / "harness.toml", "db": folder / "history.db"}


@settings(max_examples=60)
@given(
    st.sampled_from(
        [{"health": "failed"}, {"health": "ok", "health_file": b"UNHEALTHY"}, {"health_cmd": "exit 1"}]
    ),
    st.just(RULE) | st.text(),
    st.none() | scans | st.binary(),
    journals,
    configs | st.text(),
    histories,
)
def test_a_health_failure_always_reverts(failure, name, scan, journal, config, history):
    evaluation = evaluate(name, scan, journal=journal, **failure, **surroundings(config, history))
    assert (evaluation.verdict, evaluation.mode, evaluation.exit_code) == ("REVERT", "health_failure", 1)


@settings(max_examples=60)
@given(st.sampled_from(["pass", "fixed"]), journals, st.none() | st.integers(), configs, histories)
def test_a_healthy_pass_is_always_accepted(result, journal, fix_exit, config, history):
    around = surroundings(config, history)
    evaluation = evaluate(
        RULE, with_result(result), health="ok", journal=journal, fix_exit=fix_exit, **around
    )
    assert (evaluation.verdict, evaluation.exit_code) == ("ACCEPT", 0)


@settings(max_examples=150)
@given(
    st.sampled_from(
        ["results", "before", "journal", "health_file", "fix", "config", "approach", "target"]
    ).flatmap(
        lambda name: st.tuples(
            st.just(name),
            {
                "results": scans,
                "before": scans,
                "journal": journals,
                "health_file": st.binary(),
                "fix": mutations(*map(fix, REJECTED)),
                "config": mutations(ROOT / "harness.toml"),
            }.get(name, st.text(st.characters())),
        )
    )
)
def test_mutated_input_gives_a_recorded_verdict_or_a_clear_error(mutated):
    name, value = mutated
    if name == "config":
        Path("mutated.toml").write_bytes(value)
        value = "mutated.toml"
    try:
        evaluation = evaluate(**tried("quoted", **{name: value}), db="history.db")
    except HarnessError as error:
        assert error.code and error.message
    else:
        assert evaluation.recorded


class StoredStreak(RuleBasedStateMachine):
    """The model: a list of approaches per target, emptied by an ACCEPT or a health failure."""

    targets = st.sampled_from(["a", "b"])

    def __init__(self):
        super().__init__()
        self.folder = tempfile.TemporaryDirectory()
        self.db = f"{self.folder.name}/history.db"
        self.streaks = {"a": [], "b": []}
        self.numbers = {"a": 0, "b": 0}
        self.open_gaps = set()

    def teardown(self):
        self.folder.cleanup()

    def attempt(self, target, result, **more):
        evaluation = evaluate(
            RULE, rescanned(with_result(result), target, more), target=target, db=self.db, **more
        )
        self.numbers[target] += 1
        model = self.streaks[target]
        assert evaluation.attempt.number == self.numbers[target]
        assert (evaluation.streak.attempts, evaluation.streak.distinct_approaches) == (
            len(model),
            len(set(model)),
        )
        assert evaluation.scanner_gap_detected == (len(set(model)) >= 3)
        return evaluation

    @rule(
        target_=targets, approaches=st.lists(st.integers(0, 3), min_size=1, max_size=3), noisy=st.booleans()
    )
    def rejected(self, target_, approaches, noisy):
        model = self.streaks[target_]
        for approach in approaches:
            raises_gap = approach not in model and len(set(model)) >= 2
            model.append(approach)
            script = f"touch /etc/{approach}".encode()
            payload = self.attempt(target_, "fail", fix=script, journal=NOISY if noisy else None).reengagement
            assert raises_gap == bool(payload and payload.trigger == "scanner_gap")
            self.open_gaps |= {target_} if raises_gap else set()

    @rule(target_=targets, result=st.sampled_from(["fail", "error", "notapplicable"]))
    def undecided(self, target_, result):
        self.attempt(target_, result, fix=b"touch /etc/new", fix_exit=1)

    @rule(target_=targets, healthy=st.booleans())
    def passed(self, target_, healthy):
        self.streaks[target_].clear()
        self.open_gaps -= {target_} if healthy else set()
        self.attempt(target_, "pass", health=healthy)

    @invariant()
    def the_open_gaps_are_the_models(self):
        with Database(self.db) as database, database.read() as history:
            gaps = [gap for trail in history.attempts_by_rule_with_gaps() for gap in gaps_of(trail)]
        assert sorted(gap.target for gap in gaps if gap.status == "open") == sorted(self.open_gaps)


TestStoredStreak = StoredStreak.TestCase
TestStoredStreak.settings = settings(max_examples=15, stateful_step_count=15)
