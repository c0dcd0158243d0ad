import threading

import pytest

from harness import signals
from harness.errors import CheckpointFailed, TargetFailed
from harness.retry import RETRY_ONCE, Retry, wait_until


@pytest.fixture
def pauses(monkeypatch):
    made = []
    monkeypatch.setattr(signals, "pause", made.append)
    return made


def fail():
    raise TargetFailed("no route")


def test_pauses_double_up_to_a_limit_and_end_with_the_last_error(pauses):
    told = []
    with pytest.raises(TargetFailed, match="no route"):
        Retry(30, told.append).call(TargetFailed, fail)
    assert (pauses, len(told)) == ([0.5, 1, 2, 4, 8, 8, 6.5], 1)


def test_another_kind_of_error_is_not_retried(pauses):
    with pytest.raises(TargetFailed):
        Retry(30).call(CheckpointFailed, fail)
    assert pauses == []


def test_there_is_always_a_second_try_and_its_result_is_returned(pauses):
    assert RETRY_ONCE.until(lambda number: number > 5, iter([1, 2, 3]).__next__) == 2


def test_polling_ends_when_the_condition_holds_or_time_is_up(pauses):
    assert wait_until(iter([False, False, True]).__next__, timeout=60, interval=1)
    assert not wait_until(lambda: False, timeout=4, interval=2)
    assert pauses == [1, 1, 2, 2]


def test_a_condition_is_tried_once_even_when_no_time_is_left(pauses):
    assert wait_until(lambda: True, timeout=-1, interval=1)
    assert not wait_until(lambda: False, timeout=0, interval=1)
    assert pauses == []


def test_an_interrupt_ends_a_wait():
    interrupt = threading.Event()
    interrupt.set()
    with signals.interruptible_by(interrupt), pytest.raises(KeyboardInterrupt):
        wait_until(lambda: False, timeout=600, interval=600)
