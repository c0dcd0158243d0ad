"""Commands in a root folder, each in a sandbox of its own. See `rootfs` for the layers."""

import logging
import re
import shlex
import shutil
import tempfile
from collections.abc import Sequence
from functools import partial
from pathlib import Path

from msgspec.structs import replace

from harness import process
from harness.config.target import TargetSettings
from harness.errors import TargetFailed
from harness.process import OUTPUT_CAP, Completed, Watcher
from harness.target.connections.base import Connection
from harness.target.rootfs import draft, fitness, isolation, lent_scanner, transaction
from harness.target.rootfs.workspace import Workspace

logger = logging.getLogger(__name__)

# All mounts are made in a namespace that ends with the command, so that not even a kill leaves one behind.
# Layers go by their links in the stage, since an overlay's options cannot spell every path. `mountpoints`
# lies over the folder, which may lack them or have links in their place.
_VIEW_TO_CHANGE = f"{draft.MOUNT},lowerdir=mountpoints:folder,upperdir=draft,workdir=work /dev/root view"
_VIEW_TO_READ = f"""
mount -n -t tmpfs tmpfs scratch; mkdir scratch/upper scratch/work
layers=folder; [ ! -e draft ] || layers=draft:folder
chown --reference="${{layers%:*}}" scratch/upper; chmod --reference="${{layers%:*}}" scratch/upper
{draft.MOUNT},lowerdir=mountpoints:$layers,upperdir=scratch/upper,workdir=scratch/work /dev/root view"""
# bubblewrap hands on this machine's own /dev/null and the like, whose mode root could change.
_ISOLATED = 'mount -n --rbind -o ro /dev /dev; exec "$@" 9<filter'
_ON_THIS_MACHINE = 'mount -n --bind view folder; cd "$OLDPWD"; exec "$@"'
_BEGUN = b"+"
# The shell stays, as the first process: that one must reap orphans, and gets no signal from inside.
_FIRST_PROCESS = f'printf {_BEGUN.decode()}; "$@"; exit'
_LONGEST_HOSTNAME = 63


class RootFolder(Connection):
    """Only `change` leaves anything behind, and that in the draft."""

    boots = False

    def __init__(self, settings: TargetSettings, *, in_run: bool) -> None:
        """With `in_run`, the caller holds the folder's lock, and what a killed process left is cleared up."""
        self.workspace = Workspace(settings)
        if in_run:
            self._recover()
        fitness.require(self.workspace, to_change=in_run)
        self.name = str(self.workspace.folder)
        self.in_run = in_run
        hostname = re.sub(r"[^A-Za-z0-9.-]", "-", settings.name or self.workspace.folder.name)
        self._isolation = isolation.command(hostname[:_LONGEST_HOSTNAME], network=settings.network)
        self._lent: lent_scanner.LentScanner | None = None
        self._stage: Path | None = None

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
        on_stderr: Watcher | None = None,
    ) -> Completed:
        """Always as root. What the command writes is gone when it ends."""
        mounts: Sequence[str] = ()
        if self._lent and self._lent.is_run_by(argv):  # A mount for each library doubles a sandbox's cost.
            mounts = self._lent.mounts
        return self._isolated(_VIEW_TO_READ, mounts, argv, timeout, stdin, cap, on_stderr)

    def change(self, argv: Sequence[str], *, timeout: float, stdin: bytes) -> Completed:
        """Run a command that writes to the draft. Drops the draft and raises if that ran out of room."""
        assert self.in_run
        workspace = self.workspace
        command = partial(self._isolated, _VIEW_TO_CHANGE, (), argv, timeout, stdin, OUTPUT_CAP)
        try:
            workspace.prepare()
            if not draft.has_room(workspace.path):
                raise workspace.full_error()
            workspace.note_fix()
            if completed := draft.run_with_room(workspace.path, command):
                return completed
            workspace.drop_untrusted_draft()
        except OSError as error:
            raise TargetFailed(f"cannot use the workspace of {self.name}: {error}") from None
        raise TargetFailed(
            f"the disk of the workspace {workspace.path.parent} ran out of room during the fix, so all "
            "that the fix wrote was dropped"
        )

    def run_locally(self, argv: Sequence[str], *, timeout: float) -> Completed:
        """It finds the draft in the folder's place, or it would check the image without the fix."""
        if not self.in_run:
            return super().run_locally(argv, timeout=timeout)
        return process.run(self._with_mounts(_VIEW_TO_READ, _ON_THIS_MACHINE, argv), timeout=timeout)

    def borrow_scanner(self, oscap: str) -> Sequence[str] | None:
        """How to run this machine's oscap from now on, if the folder has none and the machine has."""
        if self.shell('command -v "$1"', oscap).ok:
            return None
        self._lent = lent_scanner.find(oscap)
        if self._lent is None:
            return None
        return self._lent.argv

    def disconnect(self) -> None:
        """Nothing stays open between commands."""

    def reconnect(self) -> bool:
        return self.run(["true"], timeout=60).ok

    def reboot(self) -> bool:
        raise NotImplementedError("a root folder does not boot")

    def by_hand(self, argv: Sequence[str]) -> str:
        return shlex.join(["bwrap", "--bind", self.name, "/", *argv])

    def __exit__(self, *_: object) -> None:
        try:
            if self._stage:
                shutil.rmtree(self._stage)
            if self.in_run:
                self.workspace.remove_if_unused()
        except OSError as error:
            logger.warning("could not tidy up after %s: %s", self.name, error)

    def _recover(self) -> None:
        """Make the folder whole, and drop the draft: it may be incomplete, or older than the folder."""
        fitness.require_image(self.workspace)
        try:
            transaction.recover(self.workspace)
            if self.workspace.exists():
                self.workspace.drop_untrusted_draft()
        except OSError as error:
            fault = f"what an earlier run left cannot be cleared up ({error}); mend that, and run again"
            raise fitness.unusable(self.workspace.folder, fault) from None

    def _isolated(
        self,
        view: str,
        mounts: Sequence[str],
        argv: Sequence[str],
        timeout: float,
        stdin: bytes,
        cap: int,
        on_stderr: Watcher | None = None,
    ) -> Completed:
        inside = [*self._isolation, *mounts, "sh", "-c", _FIRST_PROCESS, "harness", *argv]
        outside = self._with_mounts(view, _ISOLATED, inside)
        completed = process.run(
            outside, timeout=timeout, stdin=stdin, cap=len(_BEGUN) + cap, on_stderr=on_stderr
        )
        if not completed.stdout.startswith(_BEGUN):
            return replace(completed, code=None, cut_off=True, fault="could not start in its sandbox")
        if completed.code is not None and completed.code < 0:  # Somebody on this machine ended bubblewrap.
            completed = replace(completed, code=None, cut_off=True, fault=completed.ending)
        return replace(completed, stdout=completed.stdout.removeprefix(_BEGUN))

    def _with_mounts(self, view: str, then: str, argv: Sequence[str]) -> list[str]:
        if not self.in_run:  # It may hold no lock, so a run may have begun to write since.
            fitness.require_whole(self.workspace)
        try:
            if self.in_run:
                self.workspace.prepare()
            self._stage = self._stage or self._set_stage()
        except (OSError, RuntimeError) as error:
            raise fitness.unusable(self.workspace.folder, str(error)) from None
        script = f'set -e; cd "$1"; shift; {view}\n{then}'
        private = ["unshare", "--mount", "--propagation", "private"]
        return [*private, "sh", "-c", script, "harness", str(self._stage), *argv]

    def _set_stage(self) -> Path:
        # In the workspace, what a kill leaves goes when the run ends.
        stage = Path(tempfile.mkdtemp(prefix="harness-", dir=self.workspace.path if self.in_run else None))
        for name in ("view", "scratch", *(f"mountpoints/{name}" for name in ("proc", "dev", "sys", "run"))):
            (stage / name).mkdir(parents=True)
        (stage / "folder").symlink_to(self.workspace.folder)
        if self.in_run:
            (stage / "draft").symlink_to(self.workspace.draft)
            (stage / "work").symlink_to(self.workspace.overlay_work)
        isolation.write_filter(stage / "filter")
        return stage
