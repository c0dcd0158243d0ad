"""Any night, with faults at any calls, against the same night without them."""

import shutil
from itertools import count
from random import Random

import pytest
from hypothesis import Phase, given, note, settings
from hypothesis import strategies as st

from harness.core import events
from harness.errors import HarnessError
from tests.loop.faults import Fault, Faulty
from tests.loop.model import Killed, Vm, night, stored_attempts

RULES = "abcd"
CULPRITS = ("no-boot", "no-scan", "no-unit", "undo-")
MOST_CALLS = 400
# Each example is a whole night, and shrinking one would take many minutes.
some_nights = settings(max_examples=60, phases=[Phase.explicit, Phase.generate])


@st.composite
def nights(draw):
    """For each rule, up to three scripts: right, useless, harmful, or at odds with another rule.

    In half of the nights the first is the vendor's, and so may go in a group.
    """
    rules = RULES[: draw(st.integers(1, len(RULES)))]
    fixes = {"vendor": draw(st.booleans())}
    for rule in rules:
        other = draw(st.sampled_from(RULES.replace(rule, "")))
        harms = ("ill", f"-{other}", other, "no-boot", "no-scan", "no-unit", f"undo-{rule}")
        kinds = [rule, "nothing", *(f"{rule} {harm}" for harm in harms)]
        scripts = draw(st.lists(st.just(rule) | st.sampled_from(kinds), max_size=3))
        fixes[rule] = [f"{names} {rule}{number}" for number, names in enumerate(scripts)]
    return fixes


def fresh(fixes, faults=()):
    for folder in ("fixes", ".harness"):
        shutil.rmtree(folder, ignore_errors=True)
    return Faulty(Vm(**fixes), faults)


def ending(world):
    """All that a night leaves behind, but for its history."""
    state = night(world, history=world.history)
    vm = world.vm
    # No run can know of a crash that comes after its last look at the host.
    is_broken = vm.is_broken and not world.has_unseen_crash
    return state.outcomes, vm.disk.files, is_broken, vm.snapshots, vm.disk.token


@pytest.mark.parametrize(
    ("fixes", "unfixed"),
    [
        ({"a": ["a"], "b": ["b ill", "b"], "c": ["c -a", "c"], "d": ["x"]}, {"d": "unfixed"}),
        ({"vendor": True, "a": ["a"], "b": ["b"], "c": ["c"]}, {}),
    ],
    ids=["alone", "in a group"],
)
def test_a_fault_at_each_call_of_the_host_and_the_hypervisor_in_turn_changes_nothing(fixes, unfixed):
    calm = fresh(fixes)
    expected = ending(calm)
    assert expected == (dict.fromkeys("abc", "fixed") | unfixed, set("abc"), False, {}, None)
    for number, name in enumerate(calm.calls):
        if name not in ("read", "write"):
            assert ending(fresh(fixes, {number: Fault.DROPPED})) == expected, (number, name)


@some_nights
@given(nights())
def test_a_night_in_groups_ends_as_it_does_with_each_fix_alone(fixes):
    def attempts_and_ending(most):
        world = fresh(fixes | {"vendor": True})
        state = night(world, more=f"run.group = {most}")
        judged = [(attempt.rule, attempt.mode, attempt.fix.script) for attempt in stored_attempts()]
        return judged, state.outcomes, world.vm.disk.files

    assert attempts_and_ending(4) == attempts_and_ending(1)


@some_nights
@given(nights(), st.sampled_from(Fault), st.randoms(use_true_random=False))
def test_with_any_one_fault_a_night_ends_with_the_same_fixes(fixes, fault, random):
    calm = fresh(fixes)
    expected = ending(calm)
    assert ending(fresh(fixes, {random.randrange(len(calm.calls)): fault})) == expected


@some_nights
@given(nights(), st.integers(), st.sampled_from([0.02, 0.1, 0.3]), st.lists(st.integers(0, 80), max_size=2))
def test_with_any_faults_and_kills_the_host_ends_whole_and_no_innocent_fix_is_withdrawn(
    fixes, seed, rate, kills
):
    world = fresh(fixes, scattered_faults(seed, rate))
    stored_events = count()
    was_stopped = False

    def kill_when_due(event):
        if not isinstance(event, events.Working) and next(stored_events) in kills:
            raise Killed

    # Each run that ends early takes at least one fault or kill with it.
    for _ in range(len(world.faults) + len(kills) + 1):
        try:
            state = night(world, kill_when_due, history=world.history, restore=was_stopped)
            break
        except (Killed, HarnessError) as error:
            note(f"a run ended with {error!r}")
            was_stopped |= isinstance(error, HarnessError)  # After kills alone it must need no leave.
            # The faults that no run can cure come to an end before the next.
            world.vm.pause(60)
            world.vm.disk.crashed = False
    else:
        pytest.fail("the run never finished")

    vm = world.vm
    assert "ill" not in vm.disk.files and not vm.disk.booted_with & {"no-boot", "no-scan"}
    assert world.has_unseen_crash or not vm.is_broken
    assert vm.disk.token is None
    for rule, outcome in state.outcomes.items():
        if outcome in ("fixed", "cured"):
            assert rule in vm.disk.files
    for script in withdrawn_scripts():
        assert any(culprit in script for culprit in CULPRITS), script


def scattered_faults(seed, rate):
    random = Random(seed)
    return {call: random.choice(list(Fault)) for call in range(MOST_CALLS) if random.random() < rate}


def withdrawn_scripts():
    return [attempt.fix.script for attempt in stored_attempts() if attempt.withdrawn]
