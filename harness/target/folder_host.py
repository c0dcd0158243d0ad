"""A root folder as a host: it has files and programs, but no login, no journal and nothing running."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from harness.config.answers import Answers
from harness.config.target import HealthSettings
from harness.core.delta import Delta, FileDelta
from harness.core.evidence import Check
from harness.core.text import as_bytes
from harness.errors import TargetFailed
from harness.process import Completed
from harness.target import comparison, health, inventory, scripts
from harness.target.connections import RootFolder
from harness.target.health import run_checks
from harness.target.host import Baseline, Host
from harness.target.inventory import Inventory
from harness.target.rootfs.workspace import DISK_FULL_ERRNOS, write_atomically

# As on a VM, the script is a file that its own commands cannot eat from stdin.
_APPLY = """
cat >/dev/fix && exec 9</dev/fix && rm /dev/fix || exit
umask 022; DEBIAN_FRONTEND=noninteractive exec "$@" /dev/fd/9 </dev/null
"""


class FolderHost(Host):
    boots = False

    def __init__(
        self, folder: RootFolder, health_settings: HealthSettings, own_oscap: str | None, answers: Answers
    ) -> None:
        """`own_oscap` is None if the scanner is this machine's, which no fix can reach."""
        super().__init__(folder, health_settings, own_oscap or "", answers, uses_sudo=False)
        self._folder = folder
        self._workspace = folder.workspace

    def _apply(self, script: str, timeout: float) -> Completed:
        argv = ["sh", "-c", _APPLY, "harness", *scripts.interpreter_of(script)]
        return self._folder.change(argv, timeout=timeout, stdin=as_bytes(script))

    def baseline(self) -> Baseline:
        if not self._oscap:
            return Baseline((), {})
        return Baseline((), health.scanner_digests(self._folder, self._oscap))

    def check_health(self, baseline: Baseline | None) -> list[Check]:
        """Run the checks `shell`, the user's, and with a baseline `scanner`. `draft` shows if it fails."""
        if baseline and self._folder.in_run and self._workspace.has_lost_draft():
            # Or an ACCEPT whose rule passes without it would be saved, though the folder does not have it.
            return [Check(name="draft", ok=False, detail="the fixes since the last checkpoint were dropped")]
        timeout = self._health_settings.timeout
        checks = [health.check_shell(self._folder, timeout)]
        if not checks[0].ok:
            return checks
        checks += run_checks(self._health_settings.check, timeout=timeout, connection=self._folder)
        if baseline and baseline.scanner:
            checks.append(health.check_scanner(self._folder, self._oscap, baseline, timeout))
        return checks

    def failed_units(self) -> tuple[str, ...]:
        return ()

    def diagnostics(self) -> str | None:
        return None

    def journal_mark(self) -> str:
        return ""

    def journal_since(self, mark: str | None) -> bytes | None:
        return None

    # In a run, the draft holds what has changed since the last checkpoint, and the folder what was there.

    def _inventory_for_changes(self, like: Inventory | None = None) -> Inventory:
        if self._folder.in_run:
            return inventory.take_without_files(self._folder, self.package_manager)
        return super()._inventory_for_changes(like)

    def _compare(self, before: Inventory, after: Inventory) -> Delta:
        if not self._folder.in_run:
            return super()._compare(before, after)
        sides = self._workspace.draft_diff()

        def read(paths: Sequence[str]) -> list[FileDelta]:
            return [
                FileDelta(path, *(comparison.record_from_tree(path, entry) for entry in sides[path]))
                for path in paths
            ]

        return comparison.between(self._folder, self.package_manager, before, after, sorted(sides), read)

    # The token is kept beside the draft, so that the image never holds a file of ours.

    def write_token(self, text: str) -> None:
        with self._reporting():
            self._workspace.prepare()
            write_atomically(self._workspace.token, text.encode())

    def read_token(self) -> str | None:
        with self._reporting():
            if self._workspace.exists() and self._workspace.token.exists():
                return self._workspace.token.read_text() or None
        return None

    def remove_token(self) -> None:
        with self._reporting():
            self._workspace.token.unlink(missing_ok=True)

    @property
    def token_place(self) -> str:
        return str(self._workspace.path)

    @contextmanager
    def _reporting(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            if error.errno in DISK_FULL_ERRNOS:
                raise self._workspace.disk_full_error() from None
            raise TargetFailed(f"cannot use the workspace of {self._folder.name}: {error}") from None
