import os
import sys

from harness.cli.display import listening
from harness.core.events import Logged, Warned


def test_a_reader_that_has_stopped_holds_up_no_event_and_loses_none(monkeypatch):
    reading, writing = os.pipe()
    with os.fdopen(reading) as reader, os.fdopen(writing, "w") as writer:
        monkeypatch.setattr(sys, "stdout", writer)
        with listening(as_json=True, several=False) as listener:
            for number in range(100):  # Far more than a pipe holds.
                listener(Logged("vm", "run", "time", Warned(f"code{number}", "x" * 10_000)))
            for number in range(100):
                assert f'"code{number}"' in reader.readline()
