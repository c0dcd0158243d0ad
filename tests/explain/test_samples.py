from itertools import islice

import pytest
from hypothesis import given
from hypothesis import strategies as st

from harness.core.explanation import Cause, Finding
from harness.explain.layout import lay_out
from harness.explain.paragraph import Paragraph
from harness.explain.words import visible
from harness.oval.patterns.globs import globs
from harness.oval.patterns.samples import samples
from tests.explain.content import assert_fits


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
    assert globs(pattern) == expected


@given(st.text(r"ab1 ()[]{}|*+?\^$.:=!<,-", max_size=30))
def test_any_text_can_be_taken_for_a_pattern(pattern):
    assert globs(pattern)
    assert all("7" in sample.text for sample in islice(samples(pattern, "7"), 20))


phrases = st.builds(lambda text, times: visible(text * times, 600), st.text(max_size=9), st.integers(1, 80))
findings = st.builds(Finding, st.just(Cause.MISSING), phrases, phrases, phrases, pattern=phrases)
paragraphs = st.builds(
    Paragraph, phrases.map("{}.".format), findings, st.lists(phrases, max_size=5).map(tuple)
)


@given(
    st.lists(paragraphs, min_size=1, max_size=15),
    st.lists(phrases, max_size=3),
    st.lists(phrases, max_size=3),
)
def test_the_text_always_fits(paragraphs, closing, optional):
    assert_fits(lay_out(paragraphs, closing, optional))
