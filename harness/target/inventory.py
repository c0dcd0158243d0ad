"""The inventory of a host: its files, copies of its configuration, and what is installed and running.

Comparing two inventories shows what a fix changed. A run keeps the latest in a cache, so that the next costs
little or nothing. `harness mark` stores one on this machine, for `evaluate --scan` to compare with.

A function that takes a connection raises TargetFailed if the host cannot be asked.
"""

import hashlib
import io
import logging
import os
import re
import tarfile
import time
from collections.abc import Mapping, Sequence
from pathlib import Path

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from harness.config.target import TargetSettings
from harness.core.delta import UNLISTED_SYSCTLS, FileRecord, FileType
from harness.core.paths import fit_to_keep, is_key
from harness.core.regressions import EarlierResult
from harness.core.survey import Survey
from harness.errors import HarnessError
from harness.folders import state_folder
from harness.programs import systemd_units
from harness.programs.packages import PackageManager, parse_versions
from harness.target import listing
from harness.target.connections import Connection
from harness.target.listing import Listing, parse_state
from harness.target.probes import LoadErrors

logger = logging.getLogger(__name__)

_MAX_COPY_SIZE = 256 << 10
_MAX_TOTAL_SIZE = 128 << 20
_CACHE_SECONDS = 60
"""What others change in this time, before a fix begins, would be taken for the fix's doing."""

# Nobody knows beforehand what a fix will change, so these are copied before it runs.
_CONFIGURATION = re.compile(
    rb"/etc/(?!selinux/.*/(?:policy|active)/)"
    rb"|/boot/(?:grub2?/[^/]+$|loader/)"
    rb"|/(?:root|home/[^/]+)/\.(?:[^/]+|ssh/[^/]+)$"
    rb"|/usr/share/pam-configs/|/var/lib/pam/|/var/spool/cron/"
    rb"|/var/lib/authselect/[^/]+$|/(?:var/lib|etc)/selinux/[^/]+/active/[^/]+\.local$"
    rb"|/usr/(?:local/)?lib/(?:(?:sysctl|modprobe|tmpfiles|pam)\.d/|systemd/(?:system/|[^/]+\.conf))"
)
# tar exits 1 if a file changes as it is read.
_FETCH = "tar -c --null --no-recursion --hard-dereference --ignore-failed-read -P -T - -f - || [ $? = 1 ]"
_DIGESTS = "xargs -0 sha256sum --zero -- || true"
# Only the sysctls that can be set.
_LIST_SYSCTLS = f"""
cd /proc/sys; left_out='.*({UNLISTED_SYSCTLS}).*'
find * -regextype posix-extended -type f -perm -600 ! -regex "$left_out" -exec grep -s '' {{}} + || :
"""
_LIST_MOUNTS = "findmnt --raw --noheadings --output TARGET,OPTIONS || :"
_LIST_IN_USE = r"""
find /proc/[0-9]*/fd /proc/[0-9]*/cwd -maxdepth 1 -lname '/*' -perm -u+w -printf '%l\n' 2>/dev/null || :
"""
_TRANSIENT_MOUNT = re.compile(r"/(?:run|sys|proc|snap|var/lib/(?:docker|containers|kubelet))/")


class Inventory(Struct, frozen=True):
    """The state of a host at one time."""

    packages: Mapping[str, str]
    units: Mapping[str, str]
    sysctls: Mapping[str, str]
    mounts: Mapping[str, str]
    in_use: frozenset[str]
    """The files that processes have open for writing, and the folders that they work in."""
    listing: Listing = Listing()
    copies: Mapping[bytes, bytes] = {}
    """The contents of the configuration files, by path."""

    @property
    def files(self) -> Mapping[bytes, bytes]:
        return self.listing.files


class InventoryCache:
    """Takes inventories of one host, reusing the last as far as it can.

    It must be told of everything that the harness does to the host.
    """

    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        self._latest: Inventory | None = None
        self._can_update = False
        """Whether the disk has only moved forward since `_latest`, so that ctimes show all its changes."""
        self._fresh_until = 0.0
        self._at_checkpoint: tuple[str, Inventory | None] = ("", None)

    def take(self, manager: PackageManager | None, like: Inventory | None = None) -> Inventory:
        """Take a new inventory. `like` is one from elsewhere, whose copies of files may be reused."""
        connection = self._connection
        earlier = self._latest or like
        now = take_without_files(connection, manager)
        if earlier and self._can_update and now.mounts.keys() == earlier.mounts.keys():
            listed = listing.update(connection, earlier.listing)
        else:
            listed = listing.list_all(connection)
        self._latest = replace(now, listing=listed, copies=_copy_configuration(connection, listed, earlier))
        # The overlay of a root folder gives its folders other inodes at each mount.
        self._can_update = connection.boots
        self._fresh_until = time.monotonic() + _CACHE_SECONDS
        return self._latest

    def recent(self) -> Inventory | None:
        """Return the latest inventory, if it is fresh and we have not changed the host since."""
        if time.monotonic() < self._fresh_until:
            return self._latest
        return None

    def invalidate(self) -> None:
        self._fresh_until = 0.0

    def invalidate_listing(self) -> None:
        """Make the next listing a full one.

        Call this after a restore, and after a boot, in which files may be written before the clock is set.
        """
        self.invalidate()
        self._can_update = False

    def note_save(self, checkpoint: str) -> None:
        if self._can_update:
            self._at_checkpoint = (checkpoint, self._latest)

    def note_restore(self, checkpoint: str) -> None:
        """Go back to the inventory of a checkpoint. Call this once the disk is known to have gone back."""
        name, saved = self._at_checkpoint
        if name == checkpoint:
            self._latest = saved
            self._can_update = True


def take_without_files(connection: Connection, manager: PackageManager | None) -> Inventory:
    """Take an inventory of what is installed and running, and leave out the files."""
    running = [systemd_units.LIST_RUNNING, _LIST_SYSCTLS, _LIST_MOUNTS, _LIST_IN_USE]
    if not connection.boots:
        running = [":"] * len(running)
    script = "set -e\n"
    for part in (manager.list_packages if manager else ":", *running):
        script += f"({part}\n); printf '\\0'\n"
    completed = connection.require(connection.shell(script, timeout=120, cap=64 << 20), "list what runs")
    installed, unit_states, sysctls, mounts, in_use, _ = completed.text.split("\0")
    return Inventory(
        parse_versions(installed),
        systemd_units.parse_states(unit_states),
        _parse_sysctls(sysctls),
        _parse_mounts(mounts),
        frozenset(in_use.splitlines()),
    )


def _parse_sysctls(output: str) -> dict[str, str]:
    """Return values by the names that sysctl(8) uses, in which the dot of an interface's name is a slash."""
    found = {}
    for line in output.splitlines():
        path, _, value = line.partition(":")
        found[path.translate(str.maketrans("./", "/."))] = " ".join(value.split())
    return found


def _parse_mounts(output: str) -> dict[str, str]:
    found = {}
    for line in output.splitlines():
        point, _, options = line.partition(" ")
        if not _TRANSIENT_MOUNT.match(point):
            found[point] = options
    return found


# Copies of files


def can_be_copied(path: bytes, record: FileRecord) -> bool:
    """Return whether it is a small regular file, and neither a log nor a private key."""
    is_small_file = record.type is FileType.FILE and record.size <= _MAX_COPY_SIZE
    return is_small_file and not record.is_log and not is_key(path.decode(errors="replace"))


def fetch_files(connection: Connection, paths: Sequence[bytes]) -> dict[bytes, bytes]:
    """Return the contents of these files. One that has gone meanwhile is left out."""
    if not paths:
        return {}
    completed = connection.shell(_FETCH, stdin=b"\0".join(paths), timeout=300, cap=_MAX_TOTAL_SIZE)
    found = {}
    with tarfile.open(fileobj=io.BytesIO(connection.require(completed, "copy files").stdout)) as archive:
        for member in archive:
            if member.isfile() and (file := archive.extractfile(member)):
                found[os.fsencode(member.name)] = file.read()
    return found


def hash_files(connection: Connection, paths: Sequence[bytes]) -> dict[bytes, str]:
    """Return the SHA-256 of each of these files that can be read. This never raises."""
    if not paths:
        return {}
    completed = connection.shell(_DIGESTS, stdin=b"\0".join(paths), timeout=120)
    return {line[66:]: line[:64].decode() for line in completed.stdout.split(b"\0")[:-1]}


def _copy_configuration(
    connection: Connection, listed: Listing, earlier: Inventory | None
) -> dict[bytes, bytes]:
    """Return copies of the configuration files. Only those that changed since `earlier` are fetched."""
    copies, missing = {}, []
    for path in filter(_CONFIGURATION.match, listed.files):
        state = listed.files[path]
        if earlier and earlier.files.get(path) == state:
            if path in earlier.copies:
                copies[path] = earlier.copies[path]
        elif can_be_copied(path, parse_state(state)):
            missing.append(path)
    for path, data in fetch_files(connection, missing).items():
        kept = fit_to_keep(path.decode(errors="replace"), data)
        if kept is not None:
            copies[path] = kept
    return copies


# Marks


class Mark(Struct, frozen=True):
    """What `harness mark` stores. Its copies of files are unmasked, so only its user can read it."""

    time: float
    inventory: Inventory
    load_errors: LoadErrors
    results: Mapping[str, EarlierResult] = {}
    """The result of each rule that was scanned, by its id."""
    survey: Survey | None = None


def save_mark(target: TargetSettings, mark: Mark) -> None:
    file = _mark_file(target)
    try:
        file.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        temporary = file.with_suffix(f".{os.getpid()}")
        temporary.write_bytes(msgspec.msgpack.encode(mark))
        temporary.replace(file)
    except OSError as error:
        raise HarnessError(
            "mark_failed", f"cannot write the mark to {file.parent}: {error.strerror}"
        ) from None


def load_mark(target: TargetSettings) -> Mark | None:
    """Return the target's mark, or None if there is none or it cannot be read."""
    try:
        return msgspec.msgpack.decode(_mark_file(target).read_bytes(), type=Mark)
    except FileNotFoundError:
        return None
    except (OSError, msgspec.DecodeError) as error:
        logger.warning(
            "cannot read the mark (%s), so the changes are unknown; run `harness mark` before a fix", error
        )
        return None


def delete_mark(target: TargetSettings) -> None:
    """Delete the target's mark. Call this when the harness itself changes the target."""
    try:
        _mark_file(target).unlink(missing_ok=True)
    except OSError as error:
        logger.warning("could not delete an outdated mark: %s", error)


def _mark_file(target: TargetSettings) -> Path:
    places = (target.root and target.root.resolve(), target.ssh_config and target.ssh_config.resolve())
    identity = repr((target.name, target.host, target.port, *places))
    return state_folder() / "marks" / hashlib.sha256(os.fsencode(identity)).hexdigest()[:32]
