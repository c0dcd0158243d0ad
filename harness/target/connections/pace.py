"""The pace of new logins, for a host that limits them.

`ufw limit ssh`, which the Ubuntu STIG requires, rejects the sixth new connection in 30 seconds. Rejected ones
count, so a client that keeps knocking keeps the port shut. Most hosts have no limit, and a fix may bring one
in the middle of a run. So logins go at full speed until the host has shown that it has one.
"""

import logging
import math
import time

from harness import signals

logger = logging.getLogger(__name__)

_WINDOW_SECONDS = 31.0
_MOST_IN_WINDOW = 5
_SAFE_INTERVAL = 6.5


class LoginPace:
    def __init__(self, interval: float) -> None:
        self._interval = interval
        self._last_login = -math.inf
        self._refusals_in_a_row = 0
        self.has_logged_in = False
        """Until then, no refusal can be the answer to logins of ours."""

    def wait_for_turn(self) -> None:
        interval = self._interval
        if self._refusals_in_a_row >= _MOST_IN_WINDOW:
            interval = max(interval, _SAFE_INTERVAL)
        self._wait(interval)
        self.start_interval()

    def start_interval(self) -> None:
        """Also after a restore, which brings back the host's count of the logins before the save."""
        self._last_login = time.monotonic()

    def note(self, *, refused: bool) -> None:
        if refused:
            self._refusals_in_a_row += 1
            self.start_interval()  # A login that timed out has been knocking until now.
        else:
            self._refusals_in_a_row = 0
            self.has_logged_in = True

    def keep_silent(self) -> None:
        """Until a limit has forgotten us."""
        self._wait(_WINDOW_SECONDS)

    def slow_down(self) -> None:
        """The second time, the limit is stricter than ufw's, or others log in from our address."""
        doubled = min(2 * self._interval, _WINDOW_SECONDS)
        self._interval = max(self._interval, doubled, _SAFE_INTERVAL)
        logger.warning("the host seems to limit new logins; making one in %g s at most", self._interval)

    def _wait(self, since_last_login: float) -> None:
        signals.pause(self._last_login + since_last_login - time.monotonic())
