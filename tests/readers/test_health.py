import pytest

from harness.readers.health import read_health


@pytest.mark.parametrize(
    "data",
    [
        b"HEALTHY",
        b"\n HEALTHY: 0 UNHEALTHY\r\n",
        b'{"healthy": true}',
        b"HEALTHY: no errors in 0.5 s",
        b"HEALTHY: 0.5 s",
        b"HEALTHY: 0% loss, off-site backup ok",
        b"HEALTHY: 0/5 checks failed",
        b"HEALTHY\nhealthy=3 unhealthy=0 total=3\nUnhealthy units:  0\n0 services unhealthy",
        b"HEALTHY: web\nHEALTHY: db\nunhealthy: 0\n",
        b'{"healthy": true, "unhealthy": [], "db": {"healthy": true, "errors": 0}}',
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
        b"HEALTHY: FALSE because the site is gone",
        b"HEALTHY: no (the site is gone)",
        b"HEALTHY: 0/3",
        b"HEALTHY\nweb-0 UNHEALTHY",
        b"HEALTHY\nworker 0 UNHEALTHY",
        b"HEALTHY\nUNHEALTHY: 0% disk free",
        b"HEALTHY\n\x1b[31mUNHEALTHY\x1b[0m: db",
        b"HEALTHY\ndb healthy=0 since noon",
        b"HEALTHY\nunhealthy_count=3",
        b'{"healthy": true, "unhealthy_services": ["db"]}',
        b"HEALTHY: cache\r\nUNHEALTHY: queue\r\n",
        b"HEALTHY: cache, queue unhealthy",
        b"HEALTHY: cache\nqueue is not healthy",
        b"HEALTHY: cache\nqueue healthy=false",
        b"HEALTHY: 2, UNHEALTHY: 10",
        b"HEALTHY: errors 0 UNHEALTHY: queue",
        b"HEALTHY\nUNHEALTHY: no answer from the queue",
        b'{"healthy": true, "checks": [{"name": "db", "healthy": false}]}',
        b'{"healthy": true, "db": {"status": "unhealthy"}}',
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
