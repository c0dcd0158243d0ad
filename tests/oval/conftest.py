import pytest

from tests.explain.content import Content


@pytest.fixture
def content():
    return Content()
