"""One object for everything that the harness does on a host, except scanning it."""

import logging
import math
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cached_property

from harness.changes.undo import HostNow
from harness.config.answers import Answers
from harness.config.target import HealthSettings
from harness.core.delta import Changed, Delta, FileDelta
from harness.core.effective import Effective
from harness.core.evidence import Check
from harness.core.login import HostFacts, Login
from harness.core.survey import Survey
from harness.errors import HarnessError
from harness.process import Completed
from harness.programs import affected_by
from harness.programs.answers import with_secrets
from harness.programs.packages import PackageManager
from harness.programs.reader import HostReader
from harness.programs.sshd import Sshd
from harness.scap.results import Results
from harness.scap.rule_results import RuleResult
from harness.target import (
    comparison,
    files,
    health,
    inventory,
    journal,
    probes,
    scripts,
    token,
)
from harness.target.connections import Connection
from harness.target.health import UNITS_CHECK, Baseline
from harness.target.inventory import Inventory, InventoryCache

__all__ = ["UNITS_CHECK", "Baseline", "Host"]

logger = logging.getLogger(__name__)

_RECENT = 'find /etc /boot /root /home -maxdepth 5 -xdev ! -type d "$1" "$2 seconds ago" -print0'
_PRINT_MISSING = 'for program; do command -v "$program" >/dev/null || echo "$program"; done'


class Host:
    """A running machine. `FolderHost` is the other kind."""

    boots = True

    def __init__(
        self,
        connection: Connection,
        health_settings: HealthSettings,
        oscap: str,
        answers: Answers,
        *,
        uses_sudo: bool,
    ) -> None:
        self.connection = connection
        self._health_settings = health_settings
        self.answers = answers
        self._oscap = oscap
        self._uses_sudo = uses_sudo
        self._marked: Inventory | None = None
        self._inventories = InventoryCache(connection)
        self._shared_reader: HostReader | None = None

    @cached_property
    def package_manager(self) -> PackageManager | None:
        """Raises if the host cannot be asked."""
        return probes.package_manager(self.connection)

    def apply(self, script: str, timeout: float) -> Completed:
        """Run a fix as root. One that fails, hangs or is cut off raises nothing."""
        return self._apply(self.prepare_for(script), timeout)

    def prepare_for(self, script: str) -> str:
        """Return a script as it is to be sent, and forget what is known of the host's files."""
        self._inventories.invalidate()
        return with_secrets(script, self.answers.secrets())

    def _apply(self, script: str, timeout: float) -> Completed:
        return scripts.apply(self.connection, script, timeout)

    def baseline(self) -> Baseline:
        """Return what later health checks compare with. Raises if the host or its scanner is unreachable."""
        return health.baseline(self.connection, self._oscap)

    def check_health(self, baseline: Baseline | None) -> list[Check]:
        """Run the checks `login`, `sudo`, the user's, and with a baseline `failed_units` and `scanner`."""
        return health.check_health(self.connection, self._health_settings, self._oscap, baseline)

    def checked_units(self) -> Mapping[str, str]:
        """Return the unit of each of the user's checks that has one, by the check's name."""
        return {health.name_of(each): each.unit for each in self._health_settings.check if each.unit}

    def failed_units(self) -> tuple[str, ...]:
        return health.failed_units(self.connection)

    def diagnostics(self) -> str | None:
        return health.diagnostics(self.connection)

    def journal_mark(self) -> str:
        """Return where the journal ends. A restore rewinds the journal, so take a new mark after one."""
        return journal.mark(self.connection)

    def journal_since(self, mark: str | None) -> bytes | None:
        """Return the entries since a mark, or of this boot, as JSON lines. None if they cannot be read."""
        return journal.since(self.connection, mark)

    def now(self) -> float:
        """Return the host's time in seconds since the epoch. Raises if the host cannot be asked."""
        return float(self.connection.require(self.connection.shell("date +%s.%N"), "read the clock").text)

    def take_inventory(self) -> Inventory:
        """Raises if the host cannot be asked."""
        return self._inventories.take(self.package_manager)

    def mark(self, *, reuse: bool = False) -> None:
        """Note the host's state, for `changed`. With `reuse`, an inventory from a moment ago will do."""
        self._marked = None
        if reuse:
            self._marked = self._inventories.recent()
        with _surviving("the host could not be listed"):
            self._marked = self._marked or self._inventory_for_changes()

    def changed(self) -> Delta | None:
        """Return what has changed since `mark`, or None if that is unknown."""
        if self._marked is None:
            return None
        return self.changed_since(self._marked)

    def changed_since(self, before: Inventory) -> Delta | None:
        with _surviving("the changes could not be listed"):
            return self._compare(before, self._inventory_for_changes(before))
        return None

    def _inventory_for_changes(self, like: Inventory | None = None) -> Inventory:
        return self._inventories.take(self.package_manager, like)

    def _compare(self, before: Inventory, after: Inventory) -> Delta:
        spelt = comparison.changed_paths(before, after)

        def read(paths: Sequence[str]) -> list[FileDelta]:
            return comparison.read_from(self.connection, before, after, [spelt[path] for path in paths])

        return comparison.between(self.connection, self.package_manager, before, after, list(spelt), read)

    def recently_changed(self, seconds: float, *, modes_too: bool) -> list[str]:
        """Return the configuration files that were written in the last `seconds`."""
        listed = self.connection.shell(
            _RECENT, "-newerct" if modes_too else "-newermt", str(math.ceil(seconds))
        )
        return listed.text.split("\0")[:-1]

    def state_of(self, delta: Delta) -> HostNow:
        """Return the present state of all that a fix changed. Raises if the host cannot be asked."""
        now = inventory.take_without_files(self.connection, self.package_manager)
        files = comparison.read_now(self.connection, [file.path for file in delta.files])
        packaged = probes.package_files(
            self.connection, self.package_manager, delta.still_installed(now.packages)
        )
        return HostNow(files, now.packages, now.sysctls, now.mounts, packaged, self.package_manager)

    def load_errors(self, paths: Collection[str] | None) -> probes.LoadErrors:
        """Return the load errors of the programs that read these files, or with None of all programs."""
        return probes.load_errors(self.reader(), paths)

    def ignored_files(self) -> Mapping[str, str]:
        return probes.ignored_files(self.reader())

    def displaced_by(self, package: str) -> list[str]:
        """Return the packages that installing this one would remove. Raises if the host cannot be asked."""
        return probes.displaced_by(self.reader(), self.package_manager, package)

    def survey(self, changed: Changed | None) -> Survey:
        """Try what works, and read the settings, as far as a change can affect them. None stands for any."""
        return self.survey_of({program.name for program in affected_by(changed)})

    def survey_of(self, programs: Collection[str]) -> Survey:
        """Survey these programs, and all that runs."""
        reader = self.reader()
        found = probes.survey(reader, programs)
        if self._direct_address:
            found |= probes.reachable_ports(reader, *self._direct_address)
        return found

    def check_login_after_reload(self, paths: Collection[str]) -> list[Check]:
        """If sshd reads one of these files, reload it and log in afresh. Return the checks that then fail."""
        if not (self.boots and any(map(Sshd().reads, paths))):
            return []
        probes.reload_sshd(self.connection)
        checks = health.check_access(self.connection, self._health_settings.timeout)
        return [check for check in checks if not check.ok]

    @contextmanager
    def unchanged(self) -> Iterator[None]:
        """Let the probes in the block share their answers. Nothing in it may change the host."""
        self._shared_reader = HostReader(self.connection)
        try:
            yield
        finally:
            self._shared_reader = None

    def reader(self) -> HostReader:
        """Return a way to ask the host's programs, which holds until the next change."""
        return self._shared_reader or HostReader(self.connection)

    def reader_after(self, script: str) -> HostReader:
        """Return a way to ask what a script would do. Each question runs it in a throwaway copy."""
        return HostReader(scripts.InCopyAfter(self.connection, script))

    @cached_property
    def _direct_address(self) -> tuple[str, int] | None:
        return self.connection.direct_address()

    def restart_checks(self, paths: Collection[str]) -> list[Check]:
        return probes.restart_checks(self.connection, paths)

    def effective(self, results: Results, rules: Sequence[RuleResult]) -> dict[str, Effective]:
        return probes.effective(self.reader(), results, rules, self.answers)

    def facts(self) -> HostFacts | None:
        with _surviving("the host did not say what it is"):
            return probes.facts(self.connection)
        return None

    def read_file(self, path: str) -> files.FileContents:
        return files.read(self.connection, path)

    def look_for_programs(self, programs: Sequence[str]) -> Completed:
        """Run a command that prints the names of the programs that are missing."""
        return self.connection.shell(_PRINT_MISSING, *programs)

    def login(self) -> Login:
        """Raises if the host cannot be asked."""
        login = probes.login(self.connection, uses_sudo=self._uses_sudo)
        return probes.with_firewalls(login, self.connection)

    def reboot(self) -> bool:
        """Reboot, and return whether the host finished starting up within `boot_timeout`."""
        self._inventories.invalidate_listing()
        return self.connection.reboot()

    def reconnect(self) -> bool:
        """Connect again after a restore, and return whether the host answered within `boot_timeout`."""
        self._inventories.invalidate_listing()
        self.connection.allow_password_again()
        return self.connection.reconnect()

    def note_save(self, checkpoint: str) -> None:
        self._inventories.note_save(checkpoint)

    def note_restore(self, checkpoint: str) -> None:
        """Call once the disk is known to have gone back."""
        self._inventories.note_restore(checkpoint)

    def disconnect(self) -> None:
        """Call before a save, so that the checkpoint holds no session of ours."""
        self.connection.disconnect()

    def write_token(self, text: str) -> None:
        token.write(self.connection, text)

    def read_token(self) -> str | None:
        """Return the token, if there is one. Raises if the host cannot be asked."""
        return token.read(self.connection)

    def remove_token(self) -> None:
        token.remove(self.connection)

    @property
    def token_place(self) -> str:
        """What a person deletes to end a run's claim on the host."""
        return f"{token.TOKEN_PATH} on it"


@contextmanager
def _surviving(consequence: str) -> Iterator[None]:
    """Log an error and go on. What is only to be recorded must never end an attempt, even through a bug."""
    try:
        yield
    except (HarnessError, OSError) as error:
        logger.warning("%s: %s", consequence, error)
    except Exception:
        logger.warning(consequence, exc_info=True)
