from hypothesis import given
from hypothesis import strategies as st

from harness.core.explanation import Cause, Finding
from harness.explain.render import lay_out
from harness.explain.words import Paragraph, sanitize
from tests.explain.content import assert_fits

phrases = st.builds(lambda text, times: sanitize(text * times, 600), st.text(max_size=9), st.integers(1, 80))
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
