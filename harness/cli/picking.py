"""Find the attempt that a command is about."""

from collections.abc import Sequence

import click

from harness.cli.options import as_stored
from harness.core.attempt import Attempt
from harness.core.names import short_name
from harness.core.text import inert, listed
from harness.core.verdict import Verdict
from harness.errors import HarnessError
from harness.queries.attempts import targets_of
from harness.store.history import History


def by_id(history: History, attempt_id: str, target: str | None, rule: str | None) -> Attempt:
    # The history holds names with their control characters spelt out, so we must ask for them that way.
    attempt_id, target, rule = inert(attempt_id.strip()), as_stored(target), as_stored(rule)
    attempts: Sequence[Attempt] = ()
    if attempt_id:  # Every id starts with the empty one.
        attempts = history.with_id(attempt_id, target, history.rules.lookup(rule) if rule else None)
    if not attempts:
        raise _not_found(f"no attempt{_among(target, rule)} has the id {attempt_id!r}")
    if len(attempts) > 1:
        candidates = listed([described(attempt) for attempt in attempts], most=3)
        raise HarnessError(
            "attempt_ambiguous",
            f"{attempt_id!r} fits {candidates}; give more of the id, or --rule and --target",
        )
    return attempts[0]


def accepts(history: History, attempt_id: str | None, target: str | None, rule: str | None) -> list[Attempt]:
    """The ACCEPT with this id, or else the rule's on one target, oldest first. Some may be withdrawn."""
    if attempt_id is not None:
        attempt = by_id(history, attempt_id, target, rule)
        if attempt.verdict is not Verdict.ACCEPT:
            raise HarnessError("not_accepted", f"{described(attempt)} was reverted, and so is on no host")
        return [attempt]
    target, rule = as_stored(target), as_stored(rule)
    if not rule:
        raise click.UsageError("give ATTEMPT or --rule")
    attempts = history.attempts(target, history.rules.lookup(rule))
    found = [attempt for attempt in attempts if attempt.verdict is Verdict.ACCEPT]
    if not found:
        raise _not_found(f"no attempt{_among(target, rule)} was accepted")
    if len(targets := targets_of(found)) > 1:
        raise HarnessError("attempt_ambiguous", f"{rule} was fixed on {listed(targets)}; give --target")
    return found


def to_undo(history: History, accepted: Sequence[Attempt]) -> list[Attempt]:
    """Return those of a rule's ACCEPTs that may be on the host, latest first, or else just the latest."""
    withdrawals = history.runs.withdrawals(accepted[0].target)
    taken_out = {id_ for id_, withdrawn in withdrawals.items() if not withdrawn.left_on_host}
    on_host = []
    for attempt in reversed(accepted):
        assert attempt.attempt
        if not (attempt.withdrawn and (attempt.withdrawn.undone or attempt.attempt.id in taken_out)):
            on_host.append(attempt)
    return on_host or [accepted[-1]]


def described(attempt: Attempt) -> str:
    return f"attempt {attempt.number} of {short_name(attempt.rule)} on {attempt.target}"


def _among(target: str | None, rule: str | None) -> str:
    words = f" of {rule}" if rule else ""
    if target:
        words += f" on {target}"
    return words


def _not_found(message: str) -> HarnessError:
    return HarnessError("attempt_not_found", f"{message}; `harness history` lists them")
