"""Run commands in an image's root folder, each in a sandbox of its own. `rootfs` explains the layers."""

import logging
import shlex
from collections.abc import Sequence
from functools import partial

from harness.config.target import TargetSettings
from harness.errors import TargetFailed
from harness.process import OUTPUT_CAP, Completed, OutputCallback
from harness.target.connections.base import Connection, shell_argv
from harness.target.rootfs import preflight, transaction
from harness.target.rootfs.sandbox import Sandbox
from harness.target.rootfs.workspace import Workspace

logger = logging.getLogger(__name__)


class RootFolder(Connection):
    """A connection to a root folder. Only `change` leaves anything behind, and only in the draft."""

    boots = False

    def __init__(self, settings: TargetSettings, *, in_run: bool) -> None:
        """With `in_run`, the caller holds the folder's lock, and what a killed process left is cleaned up."""
        self.workspace = Workspace(settings)
        self.name = str(self.workspace.folder)
        self.in_run = in_run
        if in_run:
            self._recover()
        preflight.require_usable(self.workspace, to_change=in_run)
        self._sandbox = Sandbox(self.workspace, settings, in_run=in_run)

    def run(
        self,
        argv: Sequence[str],
        *,
        timeout: float,
        stdin: bytes = b"",
        root: bool = False,
        fresh: bool = False,
        once: bool = False,
        cap: int = OUTPUT_CAP,
        on_stderr: OutputCallback | None = None,
    ) -> Completed:
        """Run a command, always as root. What it writes is gone when it ends."""
        return self._sandbox.run(argv, timeout=timeout, stdin=stdin, cap=cap, on_stderr=on_stderr)

    def shell_in_copy(self, script: str, *args: str, timeout: float, cap: int) -> Completed:
        return self._sandbox.run(shell_argv(script, args), timeout=timeout, stdin=b"", cap=cap, offline=True)

    def change(self, argv: Sequence[str], *, timeout: float, stdin: bytes) -> Completed:
        """Run a command that writes to the draft. If the disk fills up, drop the draft and raise."""
        assert self.in_run
        fix = partial(self._sandbox.run, argv, timeout=timeout, stdin=stdin, writes_draft=True)
        try:
            return self.workspace.run_fix(fix)
        except OSError as error:
            raise TargetFailed(f"cannot use the workspace of {self.name}: {error}") from None

    def run_locally(self, argv: Sequence[str], *, timeout: float) -> Completed:
        """Run a program on this machine. In a run, it sees the folder with the fix that is on trial."""
        if self.in_run:
            return self._sandbox.run_outside(argv, timeout=timeout)
        return super().run_locally(argv, timeout=timeout)

    def borrow_scanner(self, oscap: str) -> Sequence[str] | None:
        """Return the command that runs this machine's oscap, if the folder has none and the machine has."""
        if self.shell('command -v "$1"', oscap).ok:
            return None
        return self._sandbox.lend_scanner(oscap)

    def command_line(self, argv: Sequence[str]) -> str:
        return shlex.join(["bwrap", "--bind", self.name, "/", *argv])

    def reconnect(self) -> bool:
        return self.run(["true"], timeout=60).ok

    def reboot(self) -> bool:
        raise NotImplementedError("a root folder does not boot")

    def __exit__(self, *_: object) -> None:
        try:
            self._sandbox.close()
            if self.in_run:
                self.workspace.remove_if_unused()
        except OSError as error:
            logger.warning("could not remove the temporary files of %s: %s", self.name, error)

    def _recover(self) -> None:
        """Finish or roll back an interrupted write, and drop the draft, which may be incomplete or stale."""
        preflight.require_image(self.workspace)
        try:
            transaction.recover(self.workspace)
            if self.workspace.exists():
                self.workspace.drop_untrusted_draft()
        except OSError as error:
            problem = f"cleaning up after an earlier run failed ({error}); fix that, and run again"
            raise preflight.unusable_error(self.workspace.folder, problem) from None
