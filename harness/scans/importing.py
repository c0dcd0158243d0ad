"""Import results files: read them on every core, and store each as it comes."""

import gc
import os
import re
from collections.abc import Generator, Sequence, Set
from datetime import datetime, timedelta
from functools import partial

from msgspec import Struct
from msgspec.structs import replace

from harness import clock
from harness.config import DEFAULT_TARGET, Config
from harness.core.evidence import Notice
from harness.core.scans import PackedFile, ScanSummary, WholeScan
from harness.core.text import clip, inert, listed
from harness.errors import HarnessError
from harness.parallel import in_parallel
from harness.queries import scans, targets
from harness.readers.source import Source, expand, name_of
from harness.scans import packing
from harness.scans.whole import store_scan, whole_scan
from harness.scap.results import Results, read_every_host
from harness.store.database import Database
from harness.store.history import History

_LONGEST_HOST = 255
_PLACEHOLDER = re.compile(
    rf"(localhost\d?|ip6-localhost|unknown|{DEFAULT_TARGET}|\(?none\)?)(\..*)?|127\.0\.0\.1|::1",
    re.IGNORECASE,
)
_SAME_ROUND = timedelta(hours=12)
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
    database: Database, files: Sequence[str], target: str | None, config: Config
) -> Generator[FileScans, None, None]:
    """Each file is a transaction of its own, so an import that is cut short can simply be run again."""
    with database.read() as history:
        known = history.scans.digests(target)
    for found in in_parallel(partial(_read, target=target, known=known, config=config), files):
        if file := found.file:
            with database.write() as history:
                # Again, since it may have come twice in this import, or in another at the same time.
                if file.digest in history.scans.digests(target):
                    found = FileScans(found.name)
                elif refusal := _refusal_to_merge(history, found, target):
                    found = FileScans(found.name, error=refusal)
                else:
                    for scan in found.scans:
                        store_scan(history, scan, file)
        yield found


def given_scan(history: History, results: Results, target: str | None, config: Config) -> WholeScan:
    """Return a file that is to be judged and not stored. `target` is whose it is, if the user has said."""
    for summary in history.scans.with_digest(results.digest):
        if summary.file is None:  # We made it, and know more of it than the file tells.
            stored = scans.whole(history, summary)
            return WholeScan(replace(stored.summary, target=target or summary.target), stored.rules)
    time, _ = _time_of(results, results.name)
    target = target or target_in(history, results)
    container = config.is_container(target)
    return whole_scan(results, target, results.digest, time=time, file=results.name, container=container)


def target_in(history: History, results: Results) -> str:
    """Return the target that is named as the scanned host is, or that has scans of it, or else that name.

    It is never merely the only target, whose waivers would then pass another host's scan.
    """
    name = _target_of(results)
    known = targets.known(history)
    if name in known or _is_placeholder(name):
        return name
    of_host = [each for each in known if any(scan.host == name for scan in history.scans.summaries(each))]
    return of_host[0] if len(of_host) == 1 else name


def _refusal_to_merge(history: History, found: FileScans, target: str | None) -> Notice | None:
    """As one target, the later of two hosts' scans would hide what fails on the other."""
    if target:
        return None
    for scan in found.scans:
        new = scan.summary
        for old in history.scans.summaries(new.target):
            if _may_be_two_hosts(old, new) and not _is_same_scan(history, old, scan):
                message = (
                    f"{found.name} names its host {new.target}, and so does {old.file or 'a scan of ours'}, "
                    "which may be of another machine; say whose it is with --target"
                )
                return Notice("host_ambiguous", message)
    return None


def _may_be_two_hosts(old: ScanSummary, new: ScanSummary) -> bool:
    if _is_placeholder(new.target):
        return True
    # A host that is built anew gets other addresses too, but seldom on the day of its last scan.
    apart = abs(datetime.fromisoformat(new.time) - datetime.fromisoformat(old.time))
    have_addresses = bool(old.mac_addresses and new.mac_addresses)
    return have_addresses and set(old.mac_addresses).isdisjoint(new.mac_addresses) and apart < _SAME_ROUND


def _is_same_scan(history: History, old: ScanSummary, new: WholeScan) -> bool:
    """Return whether the two are the ARF and the XCCDF results that one call of oscap wrote."""
    if old.time != new.summary.time or old.is_arf == new.summary.is_arf:
        return False
    return scans.results_of(history.scans.whole(old)) == scans.results_of(new)


def _is_placeholder(host: str) -> bool:
    """Return whether it is what a machine or an offline scan has for a name when nobody has given it one."""
    return _PLACEHOLDER.fullmatch(host) is not None


def _read(path: str, target: str | None, known: Set[str], config: Config) -> FileScans:
    name = name_of(path)
    try:
        source = _readable_again(path)
        if packing.digest_of(source) in known:
            return FileScans(name)
        return _scans_in(source, name, target, config)
    except HarnessError as error:
        return FileScans(name, error=Notice(error.code, error.message))
    finally:
        gc.collect()  # A cycle in lxml holds on to a scan that has served.


def _readable_again(path: str) -> Source:
    """A pipe can be read only once."""
    if path != "-" and os.path.isfile(expand(path)):  # noqa: PTH113 (Path.is_file can raise)
        return path
    return b"".join(packing.unpacked(path))


def _scans_in(source: Source, name: str, target: str | None, config: Config) -> FileScans:
    every_host = read_every_host(source)
    if target and len(every_host) > 1:
        hosts = listed([results.host or "(unnamed)" for results in every_host])
        message = f"{name} holds several hosts ({hosts}), and --target names one; leave it out"
        raise HarnessError("host_ambiguous", message)

    file = packing.pack(source)
    found = []
    warnings = []
    for results in every_host:
        time, warning = _time_of(results, name)
        own = target or _target_of(results)
        scan = whole_scan(results, own, file.digest, time=time, file=name, container=config.is_container(own))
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
        return inert(clip(results.findings.target, _LONGEST_HOST))
    return inert(clip(results.host or DEFAULT_TARGET, _LONGEST_HOST))


def _time_of(results: Results, name: str) -> tuple[str, Notice | None]:
    """The time decides which of a target's scans is the latest."""
    now = clock.now()
    stamp = clock.in_utc(results.time)
    if stamp is None:
        return now, Notice("scan_time", f"{name} has no readable end-time, and counts as scanned now")
    if datetime.fromisoformat(stamp) > datetime.fromisoformat(now) + _CLOCK_SLACK:
        message = f"{name} is dated {stamp[:10]}, and counts as scanned now; check the host's clock"
        return now, Notice("scan_time", message)
    return min(stamp, now), None  # Or it would hide what we learn of the host in the next hours.
