import pytest
from hypothesis import given
from hypothesis import strategies as st

from harness.changes.merge import MergeConflict, reverse_edit


def text(words):
    return "".join(f"{word}\n" for word in words).encode()


@pytest.mark.parametrize(
    ("before", "after", "current", "merged"),
    [
        ("ab", "abX", "abXY", "abY"),
        ("", "X", "XY", "Y"),
        ("abc", "aXc", "YaXcZ", "YabcZ"),
        ("abc", "ac", "acY", "abcY"),
        ("abc", "ac", "abcY", "abcY"),
        ("aab", "ab", "abY", "aabY"),
        ("abc", "bc", "Ybc", "Yabc"),
        ("abc", "aXYc", "aXZYc", "abZc"),
    ],
)
def test_only_the_fixs_own_lines_go_back(before, after, current, merged):
    assert reverse_edit(text(before), text(after), text(current)) == text(merged)


@pytest.mark.parametrize(("before", "after", "current"), [("ab", "abX", "abY"), ("abc", "ac", "YZ")])
def test_a_change_to_those_lines_is_a_conflict(before, after, current):
    with pytest.raises(MergeConflict):
        reverse_edit(text(before), text(after), text(current))


@given(st.permutations(range(6)), st.integers(0, 5))
def test_fixes_that_each_append_can_be_undone_in_any_order(order, length):
    original = [f"line {number}" for number in range(length)]
    states = [text([*original, *range(count)]) for count in range(7)]
    current = states[-1]
    for fix in order:
        current = reverse_edit(states[fix], states[fix + 1], current)
    assert current == states[0]
