"""The arguments of `evaluate`, checked. The command passes numbers on as text, and Python may not."""

from collections.abc import Sequence
from contextlib import suppress

from harness.core.text import inert
from harness.errors import HarnessError
from harness.readers.source import Source

_YEAR_SECONDS = 366 * 24 * 3600


def text(value: str | None) -> str | None:
    """None for a blank, which is what an unset shell variable gives."""
    return inert((value or "").strip()) or None


def health_word(health: str | bool | None) -> str | None:
    if health is True:
        return "ok"
    if health is False:
        return "failed"
    if health not in (None, "ok", "failed"):
        raise HarnessError("usage", f"health is {health!r}, and must be 'ok' or 'failed'")
    return health


def commands(health_cmd: str | Sequence[str]) -> Sequence[str]:
    if isinstance(health_cmd, str):
        return [health_cmd]
    return health_cmd


def files(health_file: Source | list[Source] | None) -> list[Source]:
    if health_file is None:
        return []
    if isinstance(health_file, list):
        return health_file
    return [health_file]


def seconds(duration: float | str | None) -> float | None:
    if duration is None:
        return None
    with suppress(ValueError):
        if 0 <= float(duration) <= _YEAR_SECONDS:
            return float(duration)
    raise HarnessError("usage", f"--duration is {duration!r}, and must be in seconds, from 0 to a year")


def exit_code(fix_exit: int | str | None) -> int | None:
    if fix_exit is None:
        return None
    try:
        return int(fix_exit)
    except ValueError:
        raise HarnessError("usage", f"--fix-exit is {fix_exit!r}, and must be a whole number") from None


def require_one_stdin(*sources: Source | None) -> None:
    if sum(isinstance(source, str) and source == "-" for source in sources) > 1:
        raise HarnessError("usage", "only one file can be `-`, since there is one standard input")
