"""Everything that the loop does to a host, behind one object."""

from collections.abc import Mapping, Sequence
from typing import Self

from harness.config.target import HealthSettings, ScanSettings, TargetSettings
from harness.core.evidence import Check
from harness.process import Completed
from harness.target import boot, files, health, journal, scripts
from harness.target.connections.ssh import Ssh
from harness.target.health import Baseline
from harness.target.scanner import Scanner

__all__ = ["Baseline", "Host"]


class Host:
    """One target. Nothing connects until it is first needed."""

    def __init__(self, target: TargetSettings, health: HealthSettings, scan: ScanSettings) -> None:
        self.ssh = Ssh(target)
        self._health = target.health or health
        self._scan = target.scan or scan
        self._scanner = Scanner(self.ssh, self._scan)
        self._marked_files: files.Listing | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.disconnect()

    def apply(self, script: str, timeout: float) -> Completed:
        """Run a fix as root. One that fails or hangs raises nothing."""
        return scripts.apply(self.ssh, script, timeout)

    def baseline(self) -> Baseline:
        """What later health checks compare with. Raises if the host or its scanner cannot be reached."""
        return health.baseline(self.ssh, self._scan.oscap)

    def check_health(self, baseline: Baseline | None) -> list[Check]:
        """`login`, `sudo`, the user's checks, and with a baseline `failed_units` and `scanner`."""
        return health.check_health(self.ssh, self._health, self._scan.oscap, baseline)

    def diagnostics(self) -> str:
        return health.diagnostics(self.ssh)

    def journal_mark(self) -> str:
        """The journal's present end. A restore rewinds the journal, so take a new mark after one."""
        return journal.mark(self.ssh)

    def journal_since(self, mark: str | None) -> bytes | None:
        """JSON lines since a mark, or of this boot. None if the journal cannot be read."""
        return journal.since(self.ssh, mark)

    def mark_files(self) -> None:
        self._marked_files = files.list_files(self.ssh)

    def changed_files(self) -> list[str] | None:
        """The paths on disk that were created, changed or deleted since `mark_files`. None if unknown."""
        if self._marked_files is None or (now := files.list_files(self.ssh)) is None:
            return None
        return files.changes(self._marked_files, now)

    def scan(self, rules: Sequence[str] | None = None) -> bytes:
        """The ARF of the whole profile, or of these full rule ids whether the profile has them or not."""
        return self._scanner.scan(rules)

    @property
    def scan_fallback(self) -> str | None:
        """Why the last scan fell back from a slice to the whole data stream, if it did."""
        return self._scanner.fallback

    def rule_ids(self) -> Mapping[str, tuple[str, ...]]:
        """The content's rules and their aliases. Needs no connection."""
        return self._scanner.rule_ids

    def reboot(self) -> bool:
        """False unless the host is back, and has finished starting up, within `boot_timeout`."""
        return boot.reboot(self.ssh)

    def reconnect(self) -> bool:
        """Call after a restore. False unless the host answers within `boot_timeout`."""
        return boot.reconnect(self.ssh)

    def disconnect(self) -> None:
        """Call before a save, so that the snapshot holds no session of ours."""
        self.ssh.disconnect()

    def write_token(self, token: str) -> None:
        """Leave a short text on the disk. Reading it after a restore tells which state the disk is in."""
        files.write_token(self.ssh, token)

    def read_token(self) -> str | None:
        """None if there is no token. Raises if the host cannot be asked."""
        return files.read_token(self.ssh)

    def remove_token(self) -> None:
        files.remove_token(self.ssh)
