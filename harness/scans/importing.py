"""Import results files: find them, read them on every core, and store each as it comes."""

import gc
import os
import re
from collections.abc import Generator, Sequence, Set
from datetime import datetime, timedelta
from functools import partial
from pathlib import Path

from msgspec import Struct
from msgspec.structs import replace

from harness import clock
from harness.config import DEFAULT_TARGET, Config
from harness.core.evidence import Notice
from harness.core.scans import PackedFile, ScanRecord, ScanSummary
from harness.core.text import clip, escape_controls, join_items
from harness.errors import HarnessError
from harness.parallel import parallel_map
from harness.readers.source import Source, expand_user, name_of
from harness.reports import lookup, scans
from harness.scans import records
from harness.scans.records import scan_record, store_scan
from harness.scap.results import Results, read_every_host
from harness.store.database import Database
from harness.store.history import History

_LONGEST_HOST = 255
_PLACEHOLDER_HOST = re.compile(
    rf"(localhost\d?|ip6-localhost|unknown|{DEFAULT_TARGET}|\(?none\)?)(\..*)?|127\.0\.0\.1|::1",
    re.IGNORECASE,
)
_MIN_TIME_TO_REBUILD = timedelta(hours=12)
# A time with no zone is taken for UTC, and so may be ahead by as much as a zone is.
_CLOCK_SLACK = timedelta(hours=15)


# An archive that cannot be read is among them, so that its error says what to do.
_SUFFIXES = (".xml", ".arf", ".xccdf", ".gz", ".bz2", ".xz", ".zip", ".zst")


class FileScans(Struct, frozen=True):
    """The outcome of importing one file. With neither scans nor an error, it was in the history already."""

    name: str
    scans: tuple[ScanRecord, ...] = ()
    file: PackedFile | None = None
    warnings: tuple[Notice, ...] = ()
    error: Notice | None = None


def import_files(
    database: Database, files: Sequence[str], target: str | None, config: Config
) -> Generator[FileScans, None, None]:
    """Import the files, each in its own transaction, so that an import that is cut short can be run again."""
    with database.read() as history:
        known = history.scans.digests(target)
    for found in parallel_map(partial(_read, target=target, known=known, config=config), files):
        if file := found.file:
            with database.write() as history:
                # Again, since it may have come twice in this import, or in another at the same time.
                if file.digest in history.scans.digests(target):
                    found = FileScans(found.name)
                elif refusal := _ambiguous_host_error(history, found, target):
                    found = FileScans(found.name, error=refusal)
                else:
                    for scan in found.scans:
                        store_scan(history, scan, file)
        yield found


def scan_to_judge(history: History, results: Results, target: str | None, config: Config) -> ScanRecord:
    """Return the scan in a file that is judged and not stored. `target` is whose it is, if the user said."""
    for summary in history.scans.with_digest(results.digest):
        if summary.file is None:  # We made it, and know more of it than the file tells.
            stored = scans.load(history, summary)
            return ScanRecord(replace(stored.summary, target=target or summary.target), stored.rules)
    time, _ = _time_of(results, results.name)
    target = target or target_in(history, results)
    container = config.is_container(target)
    return scan_record(results, target, results.digest, time=time, file=results.name, container=container)


def target_in(history: History, results: Results) -> str:
    """Return the target that is named as the scanned host is, or that has scans of it, or else that name.

    It is never merely the only target, whose waivers would then pass another host's scan.
    """
    name = _target_of(results)
    known = lookup.known_targets(history)
    if name in known or _is_placeholder(name):
        return name
    of_host = [each for each in known if any(scan.host == name for scan in history.scans.summaries(each))]
    return of_host[0] if len(of_host) == 1 else name


def files_in(paths: Sequence[str]) -> tuple[list[str], list[str]]:
    """Return the files to read, and those in folders that are not named like results. Skips hidden ones."""
    files: list[str] = []
    skipped: list[str] = []
    for path in paths:
        if path == "-" or not os.path.isdir(expand_user(path)):  # noqa: PTH112 (Path.is_dir can raise)
            files.append(path)
        else:
            _walk(expand_user(path), files, skipped)
    return list(dict.fromkeys(files)), skipped


def _ambiguous_host_error(history: History, found: FileScans, target: str | None) -> Notice | None:
    """Refuse a scan that may be of another host of that name, since one would hide the other's failures."""
    if target:
        return None
    for scan in found.scans:
        new = scan.summary
        for old in history.scans.summaries(new.target):
            is_other_format = old.is_arf != new.is_arf and scans.is_same_scan(history, old, scan)
            if _may_be_two_hosts(old, new) and not is_other_format:
                message = (
                    f"{found.name} names its host {new.target}, and so does {old.file or 'a scan of ours'}, "
                    "which may be from another machine; name its target with --target"
                )
                return Notice("host_ambiguous", message)
    return None


def _may_be_two_hosts(old: ScanSummary, new: ScanSummary) -> bool:
    if _is_placeholder(new.target):
        return True
    # A host that is built anew gets other addresses too, but seldom on the day of its last scan.
    apart = abs(datetime.fromisoformat(new.time) - datetime.fromisoformat(old.time))
    have_addresses = bool(old.mac_addresses and new.mac_addresses)
    return (
        have_addresses
        and set(old.mac_addresses).isdisjoint(new.mac_addresses)
        and apart < _MIN_TIME_TO_REBUILD
    )


def _is_placeholder(host: str) -> bool:
    """Return whether it is what a machine or an offline scan has for a name when nobody has given it one."""
    return _PLACEHOLDER_HOST.fullmatch(host) is not None


def _read(path: str, target: str | None, known: Set[str], config: Config) -> FileScans:
    name = name_of(path)
    try:
        source = _rereadable(path)
        if records.digest_of(source) in known:
            return FileScans(name)
        return _scans_in(source, name, target, config)
    except HarnessError as error:
        return FileScans(name, error=Notice(error.code, error.message))
    finally:
        gc.collect()  # A cycle in lxml holds on to a scan that has served.


def _rereadable(path: str) -> Source:
    """Return a source that can be read twice. A pipe cannot, so it is read into memory."""
    if path != "-" and os.path.isfile(expand_user(path)):  # noqa: PTH113 (Path.is_file can raise)
        return path
    return b"".join(records.unpacked(path))


def _scans_in(source: Source, name: str, target: str | None, config: Config) -> FileScans:
    every_host = read_every_host(source)
    if target and len(every_host) > 1:
        hosts = join_items([results.host or "(unnamed)" for results in every_host])
        message = f"{name} holds several hosts ({hosts}), but --target names one; leave out --target"
        raise HarnessError("host_ambiguous", message)

    file = records.pack(source)
    found = []
    warnings = []
    for results in every_host:
        time, warning = _time_of(results, name)
        own = target or _target_of(results)
        scan = scan_record(
            results, own, file.digest, time=time, file=name, container=config.is_container(own)
        )
        if not scan.rules:
            raise HarnessError("results_empty", f"{name} has no result for any rule; check the profile")
        found.append(scan)
        if warning:
            warnings.append(warning)
        if target is None and _is_placeholder(scan.summary.target):
            message = (
                f"{name} names its host {scan.summary.target}, as other machines may too; "
                "any further scan of that name needs --target"
            )
            warnings.append(Notice("host_unnamed", message))
    return FileScans(name, tuple(found), file, tuple(warnings))


def _target_of(results: Results) -> str:
    if results.findings:
        return escape_controls(clip(results.findings.target, _LONGEST_HOST))
    return escape_controls(clip(results.host or DEFAULT_TARGET, _LONGEST_HOST))


def _time_of(results: Results, name: str) -> tuple[str, Notice | None]:
    """Return the scan's time, which decides which of a target's scans is the latest, and any warning."""
    now = clock.now()
    stamp = clock.to_utc(results.time)
    if stamp is None:
        return now, Notice("scan_time", f"{name} has no readable end-time, and counts as scanned now")
    if datetime.fromisoformat(stamp) > datetime.fromisoformat(now) + _CLOCK_SLACK:
        message = f"{name} is dated {stamp[:10]}, and counts as scanned now; check the host's clock"
        return now, Notice("scan_time", message)
    return min(stamp, now), None  # Or it would hide what we learn of the host in the next hours.


def _walk(top: Path, files: list[str], skipped: list[str]) -> None:
    # A folder that cannot be listed is passed on as a file, and so is named with its cause.
    for folder, subfolders, names in os.walk(top, onerror=lambda error: files.append(error.filename)):
        subfolders[:] = sorted(name for name in subfolders if not name.startswith("."))
        for name in sorted(names):
            if name.startswith("."):
                continue
            path = Path(folder, name)
            # To open a named pipe would be to wait for ever.
            if name.casefold().endswith(_SUFFIXES) and not path.is_fifo():
                files.append(str(path))
            else:
                skipped.append(str(path))
