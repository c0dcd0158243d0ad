from itertools import islice

import pytest
from hypothesis import given
from hypothesis import strategies as st

from harness.oval.patterns import Pattern, matches, to_globs
from harness.oval.samples import samples


@pytest.mark.parametrize(
    ("pattern", "value", "first"),
    [
        (r"^[\s]*a.b[\s]*=[\s]*(.*)$", "2", "a.b=2"),
        (r"^auth\s+gate\.so.*retry=(\d+)", "3", "auth gate.so retry=3"),
        (r"^id!=(?:4294967295|unset)$", None, "id!=unset"),
        (r"""^(["']?)on\1$""", None, "on"),
        (r"^\[a\]\s*\n*\s*b$", None, "[a]\nb"),
        (r"^[Rr][Oo]{2}t:(?!x)[[:digit:]]$", None, "ROOt:1"),
    ],
)
def test_the_first_sample_is_the_natural_one(pattern, value, first):
    assert next(samples(pattern, value)).text == first


@pytest.mark.parametrize(
    ("pattern", "expected"),
    [
        (r"^/etc/gate(\.d/.*)?$", ["/etc/gate", "/etc/gate.d/*"]),
        (r"^/etc/(a|b)-auth$", ["/etc/a-auth", "/etc/b-auth"]),
        (r"^/a$|^/b/[^/]+\.sh$", ["/a", "/b/*.sh"]),
        (r"\.conf$", ["*.conf"]),
    ],
)
def test_path_patterns_read_as_globs(pattern, expected):
    assert to_globs(pattern) == expected


@given(st.text(r"ab1 ()[]{}|*+?\^$.:=!<,-", max_size=30))
def test_any_text_can_be_taken_for_a_pattern(pattern):
    assert to_globs(pattern)
    assert all("7" in sample.text for sample in islice(samples(pattern, "7"), 20))


@pytest.mark.parametrize("source", ["(", "a)(b", "((a{999}){999}){999}"])
def test_a_broken_or_huge_pattern_is_not_run(source):
    assert not Pattern(source).usable


@pytest.mark.parametrize(
    ("source", "text"),
    [(r"^(a|aa)+$", "a" * 200 + "!"), (r"(a|aa)+$", ("a" * 20 + "!") * 2000)],
    ids=["at one position", "a little at each position"],
)
def test_a_runaway_pattern_is_stopped_and_not_run_again(source, text):
    pattern = Pattern(source)
    assert pattern.find_all(text) is None
    assert pattern.search(text) is None
    assert not pattern.usable


def test_a_search_that_was_stopped_is_not_taken_for_a_miss():
    assert matches(r"^(b|bb)+$", "b" * 200 + "!") is None


@pytest.mark.parametrize(
    ("source", "text", "found"),
    [
        (r"(?m)^$", "a\n", []),
        (r"a\h(b)", "a\xa0b", [("a\xa0b", "b")]),
        (r"\w+", "café", [("caf",)]),
        (r"a\Z", "a\n", [("a",)]),
        (r"\Qa.b", "axb a.b", [("a.b",)]),
        (r"b|(a)", "ab", [("a", "a"), ("b", "")]),
        (r"x*", "axb", [("",), ("x",), ("",), ("",)]),
    ],
)
def test_patterns_match_as_in_pcre(source, text, found):
    assert Pattern(source).find_all(text) == found


def test_a_line_that_is_not_utf8_can_be_searched():
    assert matches(r"^on # caf.$", b"on # caf\xe9".decode(errors="surrogateescape"))
