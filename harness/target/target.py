"""A target's host and scanner, on one connection."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from harness.config.target import HealthSettings, ScanSettings, TargetSettings
from harness.target.connections import open_connection
from harness.target.host import Host
from harness.target.scanner import Scanner


@dataclass(frozen=True)
class Target:
    host: Host
    scanner: Scanner


@contextmanager
def open_target(settings: TargetSettings, health: HealthSettings, scan: ScanSettings) -> Iterator[Target]:
    """`health` and `scan` hold unless the target has its own. Nothing connects until it is needed."""
    health = settings.health or health
    scan = settings.scan or scan
    with open_connection(settings) as connection:
        yield Target(Host(connection, health, scan.oscap, uses_sudo=settings.sudo), Scanner(connection, scan))
