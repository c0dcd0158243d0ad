"""Retrying and polling, built on tenacity.

Every wait goes through `signals.pause`, so that a signal or a fleet's interrupt ends it. tenacity is imported
only when it is needed, because `harness evaluate` must start fast.
"""

import logging
import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, TypeVar

from harness import signals
from harness.errors import HarnessError

if TYPE_CHECKING:
    from tenacity import RetryCallState, retry_base

logger = logging.getLogger(__name__)

T = TypeVar("T")
ErrorTypes = type[HarnessError] | tuple[type[HarnessError], ...]

_MIN_BACKOFF = 0.5
_MAX_BACKOFF = 8.0


def _log_retry(error: BaseException) -> None:
    logger.warning("trying again: %s", error)


@dataclass(frozen=True)
class Retry:
    """Retry policy with exponential backoff, for failures of the connection, the hypervisor or the history.

    There is always a second try, even with a budget of zero seconds.
    """

    seconds: float
    """How long to keep trying, counted from the first failure."""
    on_retry: Callable[[BaseException], None] = _log_retry
    """Called with the first error of each step."""

    def call(self, errors: ErrorTypes, step: Callable[[], T]) -> T:
        """Return the result of `step`, retrying on `errors`. Raise the last error when time is up."""
        from tenacity import retry_if_exception_type

        return self._retry(step, retry_if_exception_type(errors))

    def until(self, is_done: Callable[[T], bool], step: Callable[[], T]) -> T:
        """Return the first result of `step` that satisfies `is_done`, or the last one when time is up."""
        from tenacity import retry_if_result

        return self._retry(step, retry_if_result(lambda result: not is_done(result)))

    def _retry(self, step: Callable[[], T], should_retry: "retry_base") -> T:
        from tenacity import Retrying, wait_exponential

        backoff = wait_exponential(multiplier=_MIN_BACKOFF, max=_MAX_BACKOFF)
        first_failure_at = 0.0

        # `stop_after_delay` would count the first try too, and a scan may fail after minutes of good work.
        def seconds_left(state: "RetryCallState") -> float:
            nonlocal first_failure_at
            elapsed = state.seconds_since_start or 0.0
            if state.attempt_number == 1:
                first_failure_at = elapsed
            return self.seconds - max(elapsed - first_failure_at, state.idle_for)

        retrying = Retrying(
            retry=should_retry,
            wait=lambda state: max(_MIN_BACKOFF, min(backoff(state), seconds_left(state))),
            stop=lambda state: state.attempt_number > 1 and seconds_left(state) <= 0,
            sleep=signals.pause,
            before_sleep=self._report_first_error,
            retry_error_callback=_last_outcome,
        )
        return retrying(step)

    def _report_first_error(self, state: "RetryCallState") -> None:
        assert state.outcome
        error = state.outcome.exception()
        if error and state.attempt_number == 1:
            self.on_retry(error)


RETRY_ONCE = Retry(0)


def repeat(
    step: Callable[[], T],
    until: Callable[[T], bool],
    *,
    retries: int,
    interval: float,
    timeout: float = math.inf,
) -> T:
    """Call `step` at a fixed interval. Return its first result that satisfies `until`, or else its last."""
    if retries <= 0:
        return step()
    from tenacity import Retrying, retry_if_result, stop_after_attempt, stop_after_delay, wait_fixed

    retrying = Retrying(
        retry=retry_if_result(lambda result: not until(result)),
        wait=wait_fixed(interval),
        stop=stop_after_attempt(1 + retries) | stop_after_delay(timeout),
        sleep=signals.pause,
        retry_error_callback=_last_outcome,
    )
    return retrying(step)


def wait_until(condition: Callable[[], bool], *, timeout: float, interval: float) -> bool:
    """Poll `condition`, at least once, and return whether it came true within `timeout`."""
    return repeat(condition, bool, retries=math.ceil(timeout / interval), interval=interval, timeout=timeout)


def _last_outcome(state: "RetryCallState") -> object:
    """Return the last result or raise the last error, in place of tenacity's RetryError."""
    assert state.outcome
    return state.outcome.result()
