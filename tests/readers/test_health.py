import pytest

from harness.readers.health import read_health


@pytest.mark.parametrize(
    "data",
    [
        b"HEALTHY",
        b"\n HEALTHY: 0 UNHEALTHY\r\n",
        b'{"healthy": true}',
        "HEALTHY\n".encode("utf-16"),
        b"\xef\xbb\xbfHEALTHY",
    ],
)
def test_a_clear_yes_is_healthy(data):
    assert read_health(data).ok


@pytest.mark.parametrize(
    "source",
    [
        b"UNHEALTHY",
        b"NOT HEALTHY",
        b"HEALTHY?",
        b"healthy: false",
        b"HEALTHY: no",
        b"HEALTHY = false",
        b"HEALTHYISH",
        b"",
        b'{"healthy": false}',
        b'{"healthy": "true"}',
        b'{"healthy": 1}',
        b'{"healthy": false, "healthy": true}',
        b'{"db": {"healthy": true}}',
        b'{"healthy": true',
        "absent.txt",
    ],
)
def test_anything_else_is_a_failure(source):
    assert not read_health(source).ok
