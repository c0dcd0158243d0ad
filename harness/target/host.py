"""Everything that the harness does on a host, but for scanning it, behind one object."""

from collections.abc import Sequence

from harness.config.target import HealthSettings
from harness.core.evidence import Check
from harness.core.login import Login
from harness.process import Completed
from harness.target import changes, files, health, journal, login, scripts, token
from harness.target.connections import Connection
from harness.target.health import UNITS_CHECK, Baseline

__all__ = ["UNITS_CHECK", "Baseline", "Host"]

_PRINT_MISSING = 'for program; do command -v "$program" >/dev/null || echo "$program"; done'
_IS_NOEXEC = (
    'file=$(mktemp -p "$1") && chmod 700 "$file" && [ ! -x "$file" ]; code=$?; rm -f "$file"; exit $code'
)


class Host:
    def __init__(
        self, connection: Connection, health_settings: HealthSettings, oscap: str, *, uses_sudo: bool
    ) -> None:
        self.connection = connection
        self._health_settings = health_settings
        self._oscap = oscap
        self._uses_sudo = uses_sudo
        self._marked_files: changes.Listing | None = None

    def apply(self, script: str, timeout: float) -> Completed:
        """Run a fix as root. One that fails, hangs or is cut off raises nothing."""
        return scripts.apply(self.connection, script, timeout)

    def baseline(self) -> Baseline:
        """What later health checks compare with. Raises if the host or its scanner cannot be reached."""
        return health.baseline(self.connection, self._oscap)

    def check_health(self, baseline: Baseline | None) -> list[Check]:
        """`login`, `sudo`, the user's checks, and with a baseline `failed_units` and `scanner`."""
        return health.check_health(self.connection, self._health_settings, self._oscap, baseline)

    def failed_units(self) -> tuple[str, ...]:
        return health.failed_units(self.connection)

    def diagnostics(self) -> str:
        return health.diagnostics(self.connection)

    def journal_mark(self) -> str:
        """The journal's present end. A restore rewinds the journal, so take a new mark after one."""
        return journal.mark(self.connection)

    def journal_since(self, mark: str | None) -> bytes | None:
        """JSON lines since a mark, or of this boot. None if the journal cannot be read."""
        return journal.since(self.connection, mark)

    def mark_files(self) -> None:
        self._marked_files = changes.list_files(self.connection)

    def changed_files(self) -> list[str] | None:
        """The paths on disk that were created, changed or deleted since `mark_files`. None if unknown."""
        if self._marked_files is None:
            return None
        listing = changes.list_files(self.connection)
        if listing is None:
            return None
        return changes.changed_paths(self._marked_files, listing)

    def read_file(self, path: str) -> files.FileContents:
        """Raises for anything but a folder or a text file of modest size."""
        return files.read(self.connection, path)

    def look_for_programs(self, programs: Sequence[str]) -> Completed:
        """Its output names those that are missing."""
        return self.connection.shell(_PRINT_MISSING, *programs)

    def forbids_programs_in(self, folder: str) -> bool:
        """Whether it is mounted noexec."""
        return self.connection.shell(_IS_NOEXEC, folder).ok

    def login(self) -> Login:
        """Raises if the host cannot be asked."""
        return login.describe(self.connection, uses_sudo=self._uses_sudo)

    def reboot(self) -> bool:
        """False unless the host is back, and has finished starting up, within `boot_timeout`."""
        return self.connection.reboot()

    def reconnect(self) -> bool:
        """Call after a restore. False unless the host answers within `boot_timeout`."""
        return self.connection.reconnect()

    def disconnect(self) -> None:
        """Call before a save, so that the checkpoint holds no session of ours."""
        self.connection.disconnect()

    def write_token(self, text: str) -> None:
        token.write(self.connection, text)

    def read_token(self) -> str | None:
        """None if there is no token. Raises if the host cannot be asked."""
        return token.read(self.connection)

    def remove_token(self) -> None:
        token.remove(self.connection)
