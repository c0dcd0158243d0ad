"""How far a scan has come, from what `oscap --progress` prints meanwhile."""

import re
import time
from collections.abc import Callable

Progress = Callable[[int, str | None], None]
"""Is told how many rules are done, and which one the scanner is at."""

INTERVAL = 30.0
# oscap prints a rule's id when it takes the rule up, and ends the line with the result.
_RULE = re.compile(rb"(xccdf_[^\s:]+):([a-z]*)$")
_LONGEST_LINE = 1 << 12


class ProgressWatcher:
    """A scan that is over within the interval says nothing."""

    def __init__(self, progress: Progress) -> None:
        self._progress = progress
        self._done = 0
        self._open_line = b""
        self._last_told = time.monotonic()

    def __call__(self, chunk: bytes) -> None:
        *lines, open_line = (self._open_line + chunk).split(b"\n")
        self._open_line = open_line[-_LONGEST_LINE:]
        self._done += sum(_RULE.search(line) is not None for line in lines)
        if time.monotonic() - self._last_told < INTERVAL:
            return
        self._last_told = time.monotonic()
        at = _RULE.search(self._open_line)
        self._progress(self._done, at[1].decode(errors="replace") if at else None)
