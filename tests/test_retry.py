import pytest

from harness import signals
from harness.errors import CheckpointFailed, TargetFailed
from harness.retry import ONCE_MORE, Patience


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
        Patience(30, told.append).despite(TargetFailed, fail)
    assert (pauses, len(told)) == ([0.5, 1, 2, 4, 8, 8, 6.5], 1)


def test_another_kind_of_error_is_not_retried(pauses):
    with pytest.raises(TargetFailed):
        Patience(30).despite(CheckpointFailed, fail)
    assert pauses == []


def test_there_is_always_a_second_try_and_its_result_is_returned(pauses):
    assert ONCE_MORE.until(lambda number: number > 5, iter([1, 2, 3]).__next__) == 2
