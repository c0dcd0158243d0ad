import pytest

from harness import process
from harness.core.events import Scanning
from harness.reports import progress
from harness.target import scanner


@pytest.fixture(autouse=True)
def no_interval(monkeypatch):
    monkeypatch.setattr(scanner, "PROGRESS_INTERVAL", 0)


def test_a_scan_that_is_silent_at_one_rule_still_tells_how_far_it_is(tmp_path):
    told = []

    def tell(done, rule):
        told.append((done, rule))
        if told.count((2, "xccdf_a_rule_slow")) == 3:
            (tmp_path / "go").touch()

    printed = "xccdf_a_rule_1:pass\\nW: oscap: a warning\\nxccdf_a_rule_2:fail\\nxccdf_a_rule_slow:"
    script = f"printf '{printed}' >&2; until [ -e go ]; do sleep 0.05; done; echo pass >&2"
    watcher = scanner.ProgressWatcher(tell)
    assert process.run(["sh", "-c", script], timeout=60, cwd=tmp_path, on_stderr=watcher).ok
    assert told[-1] == (3, None)
    assert progress.line(Scanning(2, 9, "xccdf_a_rule_slow")) == "scanning: 2 of 9 rules done, now at slow"
