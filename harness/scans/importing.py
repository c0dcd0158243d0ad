"""Import results files: read them on every core, and store each as it comes."""

import gc
import os
from collections.abc import Generator, Sequence, Set
from datetime import UTC, datetime, timedelta
from functools import partial

from msgspec import Struct

from harness import clock
from harness.config import DEFAULT_TARGET
from harness.core.evidence import Notice
from harness.core.scans import PackedFile, WholeScan
from harness.core.text import clip, inert, listed
from harness.errors import HarnessError
from harness.parallel import in_parallel
from harness.readers.source import Source, expand, name_of
from harness.scans import packing
from harness.scans.whole import whole_scan
from harness.scap.results import Results, read_every_host
from harness.store.database import Database
from harness.store.history import History

_LONGEST_HOST = 255
# A time with no zone is taken for UTC, and so may be ahead by as much as a zone is.
_CLOCK_SLACK = timedelta(hours=15)


class FileScans(Struct, frozen=True):
    """What came of one file. With neither scans nor an error, it was in the history already."""

    name: str
    scans: tuple[WholeScan, ...] = ()
    file: PackedFile | None = None
    warnings: tuple[Notice, ...] = ()
    error: Notice | None = None


def import_files(
    database: Database, files: Sequence[str], target: str | None
) -> Generator[FileScans, None, None]:
    """Each file is a transaction of its own, so an import that is cut short can simply be run again."""
    with database.read() as history:
        known = history.scans.digests(target)
    for found in in_parallel(partial(_read, target=target, known=known), files):
        if file := found.file:
            with database.write() as history:
                # Again, since it may have come twice in this import, or in another at the same time.
                if file.digest in history.scans.digests(target):
                    found = FileScans(found.name)
                else:
                    _store(history, found.scans, file)
        yield found


def _store(history: History, scans: Sequence[WholeScan], file: PackedFile) -> None:
    learnt = set(history.rules.ids())
    for scan in scans:
        history.scans.append(scan, file)
        # So that a waiver by any of a rule's names holds.
        for id_, rule in scan.rules.items():
            if inert(id_) not in learnt:
                history.rules.learn(inert(id_), map(inert, rule.aliases))


def _read(path: str, target: str | None, known: Set[str]) -> FileScans:
    name = name_of(path)
    try:
        source = _readable_again(path)
        if packing.digest_of(source) in known:
            return FileScans(name)
        return _scans_in(source, name, target)
    except HarnessError as error:
        return FileScans(name, error=Notice(error.code, error.message))
    finally:
        gc.collect()  # A cycle in lxml holds on to a scan that has served.


def _readable_again(path: str) -> Source:
    """A pipe can be read only once."""
    if path != "-" and os.path.isfile(expand(path)):  # noqa: PTH113 (Path.is_file can raise)
        return path
    return b"".join(packing.unpacked(path))


def _scans_in(source: Source, name: str, target: str | None) -> FileScans:
    every_host = read_every_host(source)
    if target and len(every_host) > 1:
        hosts = listed([results.host or "(unnamed)" for results in every_host])
        message = f"{name} holds several hosts ({hosts}), and --target names one; leave it out"
        raise HarnessError("host_ambiguous", message)

    file = packing.pack(source)
    scans = []
    warnings = []
    for results in every_host:
        time, warning = _time_of(results, name)
        scan = whole_scan(results, target or _target_of(results), file.digest, time=time, file=name)
        if not scan.rules:
            raise HarnessError("results_empty", f"{name} has no result for any rule; check the profile")
        scans.append(scan)
        if warning:
            warnings.append(warning)
        if target is None and scan.summary.target.partition(".")[0] == "localhost":
            message = f"{name} names its host {scan.summary.target}, as other machines may too; give --target"
            warnings.append(Notice("host_unnamed", message))
    return FileScans(name, tuple(scans), file, tuple(warnings))


def _target_of(results: Results) -> str:
    return inert(clip(results.host or DEFAULT_TARGET, _LONGEST_HOST))


def _time_of(results: Results, name: str) -> tuple[str, Notice | None]:
    """The time decides which of a target's scans is the latest."""
    now = clock.now()
    try:
        time = datetime.fromisoformat((results.time or "").strip())
        time = time.replace(tzinfo=time.tzinfo or UTC).astimezone(UTC)
    except (ValueError, OverflowError):
        return now, Notice("scan_time", f"{name} has no readable end-time, and counts as scanned now")
    stamp = time.isoformat(timespec="milliseconds")
    if time > datetime.fromisoformat(now) + _CLOCK_SLACK:
        message = f"{name} is dated {time:%Y-%m-%d}, and counts as scanned now; check the host's clock"
        return now, Notice("scan_time", message)
    return stamp, None
