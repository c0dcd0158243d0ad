"""`harness run` and `harness undo` from the command line down, on the model VM."""

import json
from contextlib import nullcontext
from pathlib import Path

import pytest

from harness.changes.undo import HostNow
from harness.core.delta import Delta, FileDelta, FileRecord, FileType
from harness.loop.log import EventLog
from harness.target.target import Target
from tests.loop.model import LADDER, Killed, Vm, killable

_EMPTY = FileRecord(FileType.FILE, 0o644, 0, 0, modified="1", data=b"")


class UndoableVm(Vm):
    """It records the files that a fix makes. It is not healthy with /uses-N unless it has /N."""

    def changed(self):
        made = sorted(self.disk.files - self._marked)
        return Delta(super().changed().touched, [FileDelta(f"/{name}", None, _EMPTY) for name in made])

    def state_of(self, delta):
        return HostNow({f"/{name}": _EMPTY for name in self.disk.files}, {}, {}, {}, ())

    def apply(self, script, timeout):
        removals = [line.replace(" -f", "") for line in script.splitlines() if line.startswith("rm -f ")]
        return super().apply("\n".join(removals) or script, timeout)

    @property
    def is_broken(self):
        needed = {name.removeprefix("uses-") for name in self.disk.files if name.startswith("uses-")}
        return super().is_broken or not needed <= self.disk.files


class Commands:
    def __init__(self, vm, cli, monkeypatch):
        self._cli = cli
        self._monkeypatch = monkeypatch
        Path("harness.toml").write_text(f"target = {{name = 'vm', host = 'model'}}\n{LADDER}")
        monkeypatch.setattr("harness.signals.pause", vm.pause)
        monkeypatch.setattr("harness.signals.install_stop_handlers", lambda: None)
        for module in ("harness.loop.run", "harness.loop.undo"):
            monkeypatch.setattr(f"{module}.open_target", lambda *_, **__: nullcontext(Target(vm, vm)))
            monkeypatch.setattr(f"{module}.open_checkpoints", lambda _: vm)

    def run(self, *flags):
        """The events, and last the error if there is one."""
        return [json.loads(line) for line in self._cli("run", "--json", *flags).out.splitlines()]

    def undo(self, rule, *flags):
        return self._cli("undo", "--json", *flags, rule=rule).json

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
