"""The one place that retries a step after a fault of the connection, the hypervisor or the history."""

import logging
from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, TypeVar

from harness import signals
from harness.errors import HarnessError

if TYPE_CHECKING:
    from tenacity import RetryCallState, retry_base

logger = logging.getLogger(__name__)

T = TypeVar("T")
Faults = type[HarnessError] | tuple[type[HarnessError], ...]

_FIRST_PAUSE = 0.5
_LONGEST_PAUSE = 8.0


def _log(fault: BaseException) -> None:
    logger.warning("trying again: %s", fault)


@dataclass(frozen=True)
class Patience:
    """How long to go on after the first fault. There is always a second try, and each pause doubles."""

    seconds: float
    tell: Callable[[BaseException], None] = _log
    """Hears of a step's first error."""

    def despite(self, faults: Faults, step: Callable[[], T]) -> T:
        """What the step returns. When patience is up, its last error is raised."""
        from tenacity import retry_if_exception_type  # Not above: `evaluate` must start fast.

        return self._retry(step, retry_if_exception_type(faults))

    def until(self, is_final: Callable[[T], bool], step: Callable[[], T]) -> T:
        """The step's first result that is final, or else its last."""
        from tenacity import retry_if_result

        return self._retry(step, retry_if_result(lambda result: not is_final(result)))

    def _retry(self, step: Callable[[], T], needed: "retry_base") -> T:
        from tenacity import Retrying

        first_fault_at = 0.0

        def seconds_left(state: "RetryCallState") -> float:
            nonlocal first_fault_at
            elapsed = state.seconds_since_start or 0.0
            # A scan may be cut off after minutes of good work, which are no part of the wait.
            if state.attempt_number == 1:
                first_fault_at = elapsed
            return self.seconds - max(elapsed - first_fault_at, state.idle_for)

        def next_pause(state: "RetryCallState") -> float:
            doubled = _FIRST_PAUSE * 2.0 ** min(state.attempt_number - 1, 10)
            return max(_FIRST_PAUSE, min(doubled, _LONGEST_PAUSE, seconds_left(state)))

        retrying = Retrying(
            retry=needed,
            wait=next_pause,
            stop=lambda state: state.attempt_number > 1 and seconds_left(state) <= 0,
            sleep=signals.pause,
            before_sleep=self._tell_first_error,
            retry_error_callback=_last_outcome,
        )
        return retrying(step)

    def _tell_first_error(self, state: "RetryCallState") -> None:
        assert state.outcome
        error = state.outcome.exception()
        if error and state.attempt_number == 1:
            self.tell(error)


ONCE_MORE = Patience(0)


def _last_outcome(state: "RetryCallState") -> object:
    assert state.outcome
    return state.outcome.result()
