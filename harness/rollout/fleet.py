"""Take a plan from host to host: in batches, and no further than the first failure."""

import math
import re
from collections.abc import Callable, Iterator, Sequence

from msgspec import Struct

from harness.config import DEFAULT_TARGET
from harness.config.target import TargetSettings
from harness.errors import HarnessError
from harness.loop.fleet import on_each_target

# Neither may be zero, which Ansible would take for all hosts at once.
_HOST_COUNT = re.compile(r"[1-9][0-9]{0,5}")
_SHARE = re.compile(r"([1-9][0-9]?|100)%")

Size = int | str
"""A number of hosts, or a share such as `25%`."""


class FleetResult(Struct):
    codes: dict[str, int] = {}
    """The exit code of each host that came to an end."""
    errors: dict[str, HarnessError] = {}
    untouched: list[str] = []


def parse_batches(text: str) -> list[Size]:
    """Parse sizes such as `1,5,25%`, of which the last repeats."""
    sizes: list[Size] = []
    for size in map(str.strip, text.split(",")):
        if not (_HOST_COUNT.fullmatch(size) or _SHARE.fullmatch(size)):
            raise HarnessError("usage", f"--batches has {size!r}; give numbers or shares, such as 1,5,25%")
        sizes.append(size if size.endswith("%") else int(size))
    return sizes


def roll_out(
    targets: Sequence[TargetSettings],
    work: Callable[[TargetSettings], int],
    sizes: Sequence[Size],
    jobs: int,
    *,
    stop: bool,
) -> FleetResult:
    """Work on each batch in turn. With `stop`, no host is begun once one has failed."""
    result = FleetResult()
    failed: list[str] = []

    def work_unless_stopped(target: TargetSettings) -> None:
        name = target.name or DEFAULT_TARGET
        if stop and failed:
            result.untouched.append(name)
            return
        try:
            result.codes[name] = work(target)
        finally:
            if result.codes.get(name) != 0:
                failed.append(name)

    for batch in _batches(targets, sizes):
        result.errors |= on_each_target(batch, work_unless_stopped, jobs)
    return result


def _batches(targets: Sequence[TargetSettings], sizes: Sequence[Size]) -> Iterator[Sequence[TargetSettings]]:
    start = number = 0
    while start < len(targets):
        size = sizes[min(number, len(sizes) - 1)]
        if isinstance(size, str):  # Rounded down, as Ansible does.
            size = max(math.floor(len(targets) * int(size[:-1]) / 100), 1)
        yield targets[start : start + size]
        start, number = start + size, number + 1
