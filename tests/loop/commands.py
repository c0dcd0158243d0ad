"""`harness run` from the command line down, on the model VM."""

import json
from contextlib import nullcontext
from pathlib import Path

import pytest

from harness.loop.log import EventLog
from harness.target.target import Target
from tests.loop.model import LADDER, Killed, killable


class Commands:
    def __init__(self, vm, cli, monkeypatch):
        self._cli = cli
        self._monkeypatch = monkeypatch
        Path("harness.toml").write_text(f"target = {{name = 'vm', host = 'model'}}\n{LADDER}")
        monkeypatch.setattr("harness.signals.pause", vm.pause)
        monkeypatch.setattr("harness.signals.install_stop_handlers", lambda: None)
        monkeypatch.setattr("harness.loop.run.open_target", lambda *_, **__: nullcontext(Target(vm, vm)))
        monkeypatch.setattr("harness.loop.run.open_checkpoints", lambda _: vm)

    def run(self, *flags):
        """The events, and last the error if there is one."""
        return [json.loads(line) for line in self._cli("run", "--json", *flags).out.splitlines()]

    def stop_run(self, how, kind, **members):
        """End a run at an event, by KeyboardInterrupt or by Killed, which no handler gets to act on."""
        publish = EventLog._publish
        stopped = []

        def stop(log, stamped):
            publish(log, stamped)
            for event in (logged.event for logged in stamped):
                fits = event.kind == kind and all(getattr(event, key) == members[key] for key in members)
                if fits and not stopped:
                    stopped.append(event)
                    raise how

        with self._monkeypatch.context() as patch:
            patch.setattr(EventLog, "_publish", stop)
            with killable(), pytest.raises(Killed) if how is Killed else nullcontext():
                self.run()
        assert stopped
