from itertools import islice

import pytest
from hypothesis import given
from hypothesis import strategies as st

from harness.oval.patterns.globs import globs
from harness.oval.patterns.samples import samples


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
