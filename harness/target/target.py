"""Open a target: its host and its scanner, on one connection."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from harness.config.site import NO_DECISIONS, Site
from harness.config.target import HealthSettings, ScanSettings, TargetSettings
from harness.target.connections import RootFolder, open_connection
from harness.target.folder_host import FolderHost
from harness.target.host import Host
from harness.target.scanner import Scanner


@dataclass(frozen=True)
class Target:
    host: Host
    scanner: Scanner
    is_container: bool = False
    """Whether the config says that it is a container image, and so is meant to have no kernel."""


@contextmanager
def open_target(
    settings: TargetSettings,
    health: HealthSettings,
    scan: ScanSettings,
    site: Site = NO_DECISIONS,
    *,
    in_run: bool = False,
) -> Iterator[Target]:
    """Open a target. A root folder accepts fixes only with `in_run`.

    `health` and `scan` are the shared settings. A target's own, as loaded, already include them.
    """
    health = settings.health or health
    scan = settings.scan or scan
    if settings.sudo_password:
        settings.sudo_password.require()
    with open_connection(settings, in_run=in_run) as connection:
        host: Host
        borrowed = None
        if isinstance(connection, RootFolder):
            borrowed = connection.borrow_scanner(scan.oscap)
            host = FolderHost(connection, health, None if borrowed else scan.oscap, site.answers)
        else:
            host = Host(connection, health, scan.oscap, site.answers, uses_sudo=settings.sudo)
        yield Target(host, Scanner(connection, scan, site, borrowed), settings.container)
