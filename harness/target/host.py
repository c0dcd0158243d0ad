"""Everything that the harness does on a host, but for scanning it, behind one object."""

import logging
import math
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager

from harness.changes.undo import HostNow
from harness.config.target import HealthSettings
from harness.core.delta import Delta, FileDelta
from harness.core.effective import Effective
from harness.core.evidence import Check
from harness.core.login import HostFacts, Login
from harness.errors import HarnessError
from harness.process import Completed
from harness.scap.results import Results
from harness.scap.rule_results import RuleResult
from harness.target import files, health, journal, login, packages, probes, scripts, token
from harness.target.changes import comparison, picture
from harness.target.changes.album import Album
from harness.target.changes.picture import Picture
from harness.target.connections import Connection
from harness.target.health import UNITS_CHECK, Baseline

__all__ = ["UNITS_CHECK", "Baseline", "Host"]

logger = logging.getLogger(__name__)

_RECENT = 'find /etc /boot /root /home -maxdepth 5 -xdev ! -type d "$1" "$2 seconds ago" -print0'
_PRINT_MISSING = 'for program; do command -v "$program" >/dev/null || echo "$program"; done'
_IS_NOEXEC = (
    'file=$(mktemp -p "$1") && chmod 700 "$file" && [ ! -x "$file" ]; code=$?; rm -f "$file"; exit $code'
)


class Host:
    """A running machine. `FolderHost` is the other kind."""

    boots = True

    def __init__(
        self, connection: Connection, health_settings: HealthSettings, oscap: str, *, uses_sudo: bool
    ) -> None:
        self.connection = connection
        self._health_settings = health_settings
        self._oscap = oscap
        self._uses_sudo = uses_sudo
        self._marked: Picture | None = None
        self._album = Album(connection)

    def apply(self, script: str, timeout: float) -> Completed:
        """Run a fix as root. One that fails, hangs or is cut off raises nothing."""
        self._album.note_change()
        return scripts.apply(self.connection, script, timeout)

    def baseline(self) -> Baseline:
        """What later health checks compare with. Raises if the host or its scanner cannot be reached."""
        return health.baseline(self.connection, self._oscap)

    def check_health(self, baseline: Baseline | None) -> list[Check]:
        """`login`, `sudo`, the user's checks, and with a baseline `failed_units` and `scanner`."""
        return health.check_health(self.connection, self._health_settings, self._oscap, baseline)

    def failed_units(self) -> tuple[str, ...]:
        return health.failed_units(self.connection)

    def diagnostics(self) -> str | None:
        return health.diagnostics(self.connection)

    def journal_mark(self) -> str:
        """The journal's present end. A restore rewinds the journal, so take a new mark after one."""
        return journal.mark(self.connection)

    def journal_since(self, mark: str | None) -> bytes | None:
        """JSON lines since a mark, or of this boot. None if the journal cannot be read."""
        return journal.since(self.connection, mark)

    def now(self) -> float:
        """By its own clock, in seconds since the epoch. Raises if the host cannot be asked."""
        return float(self.connection.require(self.connection.shell("date +%s.%N"), "read the clock").text)

    def picture(self) -> Picture:
        """Raises if the host cannot be asked."""
        return self._album.take()

    def mark(self, *, reuse: bool = False) -> None:
        """With `reuse`, the picture from after the fix before will do, if that was a moment ago."""
        self._marked = None
        if reuse:
            self._marked = self._album.recent()
        with _surviving("the host could not be listed"):
            self._marked = self._marked or self._picture_for_changes()

    def changed(self) -> Delta | None:
        """Since `mark`. None if unknown."""
        if self._marked is None:
            return None
        return self.changed_since(self._marked)

    def changed_since(self, before: Picture) -> Delta | None:
        with _surviving("the changes could not be listed"):
            return self._compare(before, self._picture_for_changes(before))
        return None

    def _picture_for_changes(self, like: Picture | None = None) -> Picture:
        return self._album.take(like)

    def _compare(self, before: Picture, after: Picture) -> Delta:
        spelt = comparison.changed_paths(before, after)

        def read(paths: Sequence[str]) -> list[FileDelta]:
            return comparison.read_from(self.connection, before, after, [spelt[path] for path in paths])

        return comparison.between(self.connection, before, after, list(spelt), read)

    def recently_changed(self, seconds: float, *, modes_too: bool) -> list[str]:
        """The configuration that was written in that time, as far as the host will tell."""
        listed = self.connection.shell(
            _RECENT, "-newerct" if modes_too else "-newermt", str(math.ceil(seconds))
        )
        return listed.text.split("\0")[:-1]

    def state_of(self, delta: Delta) -> HostNow:
        """How all that a fix changed stands now. Raises if the host cannot be asked."""
        now = picture.without_files(self.connection)
        files = comparison.read_now(self.connection, [file.path for file in delta.files])
        packaged = packages.files_of(self.connection, delta.still_installed(now.packages))
        return HostNow(files, now.packages, now.sysctls, now.mounts, packaged)

    def complaints(self, paths: Collection[str] | None) -> probes.Complaints:
        """What the programs that read these files have against them. With None, of all programs."""
        return probes.complaints(self.connection, paths)

    def restart_checks(self, paths: Collection[str]) -> list[Check]:
        return probes.restart_checks(self.connection, paths)

    def effective(self, results: Results, rules: Sequence[RuleResult]) -> dict[str, Effective]:
        return probes.effective(self.connection, results, rules)

    def facts(self) -> HostFacts | None:
        with _surviving("the host did not say what it is"):
            return login.facts(self.connection)
        return None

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
        self._album.note_new_disk()
        return self.connection.reboot()

    def reconnect(self) -> bool:
        """Call after a restore. False unless the host answers within `boot_timeout`."""
        self._album.note_new_disk()
        return self.connection.reconnect()

    def note_save(self, checkpoint: str) -> None:
        self._album.note_save(checkpoint)

    def note_restore(self, checkpoint: str) -> None:
        """Call once the disk is known to have gone back."""
        self._album.note_restore(checkpoint)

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

    @property
    def token_place(self) -> str:
        """What a person deletes to end a run's claim on the host."""
        return f"{token.TOKEN_PATH} on it"


@contextmanager
def _surviving(consequence: str) -> Iterator[None]:
    """What is only to be recorded must never end an attempt, even through a bug."""
    try:
        yield
    except (HarnessError, OSError) as error:
        logger.warning("%s: %s", consequence, error)
    except Exception:
        logger.warning(consequence, exc_info=True)
