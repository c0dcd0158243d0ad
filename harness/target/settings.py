"""The parts of `harness.toml` that say how to reach a host and how to check it."""

from typing import Annotated, Literal

from msgspec import Meta, Struct

Seconds = Annotated[float, Meta(gt=0, le=7 * 24 * 3600)]
Command = str | Annotated[tuple[str, ...], Meta(min_length=1)]
"""A line for `sh -c`, or an argument list."""


class Section(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """A table of the config file. An unknown key in it is an error."""


class CheckSettings(Section, frozen=True):
    """`[[health.check]]`"""

    name: str | None = None
    command: Command | None = None
    on: Literal["target", "local"] = "target"
    timeout: Seconds | None = None
    required: bool = True


class HealthSettings(Section, frozen=True):
    """`[health]`"""

    required: bool = False
    timeout: Seconds = 30.0
    check: tuple[CheckSettings, ...] = ()


class TargetSettings(Section, frozen=True):
    """`[target]`"""

    name: str | None = None
    host: str | None = None


class ScanSettings(Section, frozen=True):
    """`[scan]`"""
