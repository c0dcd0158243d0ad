from datetime import datetime

import pytest

from harness.cli.run import parse_until
from harness.errors import HarnessError

NOW = datetime(2030, 1, 30, 22, 0)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("23:15", datetime(2030, 1, 30, 23, 15)),
        ("6:30", datetime(2030, 1, 31, 6, 30)),
        ("8h30m", datetime(2030, 1, 31, 6, 30)),
        ("90s", datetime(2030, 1, 30, 22, 1, 30)),
        ("2030-02-01 06:30", datetime(2030, 2, 1, 6, 30)),
    ],
)
def test_a_time_of_day_is_its_next_turn(text, expected):
    assert parse_until(text, NOW) == expected.timestamp()


@pytest.mark.parametrize("text", ["", "soon", "25:00", "8", "2030-01-30T21:59"])
def test_anything_else_is_an_error(text):
    with pytest.raises(HarnessError, match="--until"):
        parse_until(text, NOW)
