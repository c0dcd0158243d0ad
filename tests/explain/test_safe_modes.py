"""A mode that an explanation offers is one that a person would set."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from harness.oval.resources import ModeBits
from tests.explain.content import bits, field


@pytest.mark.parametrize(
    ("found", "wanted", "example"),
    [
        (0o666, {"oread": False}, "0640"),
        (0o777, {"oread": False}, "0751"),
        (0o666, {"gread": False}, "0600"),
        (0o664, {"oread": False}, "0660"),
        (0o4777, {"suid": False}, "0755"),
    ],
)
def test_the_example_is_sensible(content, found, wanted, example):
    scan = content.scan(content.file_test("/etc/crontab", *bits(**wanted)), {"/etc/crontab": ("", found)})
    assert (scan.finding().value, scan.finding().wanted.endswith(f"such as {example}")) == (example, True)


def test_a_shared_folder_gets_the_sticky_bit_and_stays_writable(content, tmp_path):
    (tmp_path / "shared").mkdir()
    (tmp_path / "shared").chmod(0o777)
    open_to_all = content.filter("file", "include", *bits(sticky=False, owrite=True))
    no_name = '<filename xmlns:xsi="http://www.w3.org/2001/XMLSchema-instance" xsi:nil="true"/>'
    folder = content.object("file", field("path", tmp_path / "shared"), no_name, open_to_all)
    assert content.scan(content.test("file", folder, exists="none_exist")).finding().value == "1777"


modes = st.integers(0, 0o7777)


@given(modes, modes, modes, st.booleans())
def test_the_example_is_accepted_and_grants_nothing_unasked(found, required, forbidden, is_folder):
    forbidden &= ~required
    example = ModeBits(required, forbidden, either=False).example(found, is_folder=is_folder)
    assert (example & required, example & forbidden, example & ~(found | required)) == (required, 0, 0)
    assert not example & ~required & 0o002 or (is_folder and example & 0o1000)
