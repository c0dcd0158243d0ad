"""Say before any change whether a step is to run on a host, or be skipped, held or refused. This only reads.

A step is refused for harm that can be foreseen. The checks after it catch the rest.
"""

import logging
import re
from collections.abc import Iterator
from typing import NamedTuple

from harness import programs
from harness.core import survey
from harness.core.evidence import AfterBoot, Result
from harness.core.fix import Action, Change
from harness.core.names import short_value_id
from harness.core.secrets import mask
from harness.core.survey import Findings, Loss
from harness.core.text import join_items
from harness.evaluator.harm import subjects_of_rule
from harness.fixes import lockouts
from harness.programs.accounts import Accounts
from harness.programs.reader import NoAnswer
from harness.rollout.classes import may_change_accounts
from harness.rollout.outcomes import Outcome
from harness.rollout.plan import Step
from harness.rollout.state import Visit
from harness.target.guard import script as guard_script

logger = logging.getLogger(__name__)

_FORWARDING = re.compile(r"\bnet\.ipv[46]\.(?:ip_forward|conf\.\w+\.forwarding)\b")
_MOST_REASONS = 3


class Decision(NamedTuple):
    outcome: Outcome
    reason: str


def decide(visit: Visit, step: Step) -> Decision | None:
    """Return why the step is not to run, or None if it is."""
    if visit.plan.is_edited(step):
        return Decision(Outcome.REFUSED, "it was edited after the plan was made; make the plan again")
    if reason := _why_skipped(visit, step):
        return Decision(Outcome.SKIPPED, reason)
    has_consent = step.rule in visit.allowed
    if not has_consent and (why := _why_held(visit, step)):
        return Decision(Outcome.HELD, f"{why}; an [[allow]] in site.toml lets it run")
    objections = [*_other_values(visit, step), *_lockouts(visit, step)]
    if step.installs or step.removes:
        objections += guard_script.package_objections(visit.host.connection, step.installs, step.removes)
    if not has_consent:
        objections += [f"it would {loss.what}" for loss in [*_loosened(visit, step), *_lost(visit, step)]]
    if objections:
        return Decision(Outcome.REFUSED, join_items(objections, _MOST_REASONS))
    return None


def is_needed(visit: Visit, step: Step) -> bool:
    """Return whether the step's rule failed when it was last scanned."""
    result = visit.scans.results.get(step.rule)
    return bool(result and result.is_open) or visit.scans.after_boot.get(step.rule) is AfterBoot.WRONG_ON_DISK


def _why_skipped(visit: Visit, step: Step) -> str | None:
    if step.rule not in visit.scans.results:
        return "the profile does not select its rule"
    if waiver := visit.waivers.get(step.rule):
        return f"its rule is waived: {waiver.reason}"
    if is_needed(visit, step):
        return None
    if after_boot := visit.scans.after_boot.get(step.rule):
        return after_boot.in_words
    result = visit.scans.results[step.rule]
    if result is Result.NOT_APPLICABLE:
        return "its rule does not apply"
    return "its rule passes" if result.passing else f"the scanner says {result}"


def _why_held(visit: Visit, step: Step) -> str | None:
    if step.kind.is_held:
        return f"its class is {step.kind}: {step.kind.why_held}"
    # A router, and a host of containers or VMs, lives by this.
    for key in dict.fromkeys(_FORWARDING.findall(step.script)) if visit.host.boots else ():
        if visit.host.read_file(f"/proc/sys/{key.replace('.', '/')}").text.strip() == "1":
            return f"it changes the network, since this host forwards packets ({key} = 1)"
    return None


def _other_values(visit: Visit, step: Step) -> Iterator[str]:
    results = visit.scans.latest[step.rule]
    for id_, raw in results.profile_values(results.rules[step.rule]).items():
        name, value = short_value_id(id_), mask(raw)
        if step.values.get(name, value) != value:
            yield f"it was proven with {name} = {step.values[name]}, and not with {value}"


def _lockouts(visit: Visit, step: Step) -> Iterator[str]:
    """The twin may have had another login than this host."""
    removed = "\n".join(line[1:] for line in step.diff.splitlines() if re.match("-(?!-- /)", line))
    if visit.host.boots and (how := lockouts.by_changes(_written(step), removed, visit.login)):
        yield f"it would lock us out: it {how}"


def _written(step: Step) -> list[Change]:
    """Return the lines that the step wrote on the twin, by file."""
    lines: dict[str, list[str]] = {}
    path = None
    for line in step.diff.splitlines():
        if header := re.match(r"\+\+\+ (/.*)", line):
            path = header[1]
        elif path and line.startswith("+"):
            lines.setdefault(path, []).append(line[1:])
    return [Change(Action.APPEND, "", path, tuple(each)) for path, each in lines.items()]


def _loosened(visit: Visit, step: Step) -> Iterator[Loss]:
    for change in _written(step):
        assert change.subject
        for program in programs.PROGRAMS:
            if not (program.reads(change.subject) and program.name in visit.survey):
                continue
            own = visit.survey[program.name].settings
            values = {each.name: each.value for each in own if not (each.scope or each.is_default)}
            for new in filter(None, (program.setting_in(change.subject, line) for line in change.lines)):
                order, old = program.order_of(new.name), values.get(new.name)
                if order and old and order.is_looser(new.value, old):
                    yield Loss(f"loosen {new.name} in {program.name} {order.describe(new.value, old)}")


def _lost(visit: Visit, step: Step) -> list[Loss]:
    """Run the script in a throwaway copy, and see what the accounts that the twin may lack would lose."""
    accounts = Accounts()
    if accounts.name not in visit.survey or not may_change_accounts(step.script, step.diff):
        return []
    copy = visit.host.reader_after(step.code)
    try:
        after = {accounts.name: Findings(tuple(accounts.abilities(copy)), tuple(accounts.settings(copy)))}
    except NoAnswer as error:
        logger.warning("the fix for %s could not be tried in a copy: %s", step.rule, error)
        return []
    found = [*survey.lost_abilities(visit.survey, after), *programs.loosened(visit.survey, after)]
    return survey.weigh(found, subjects_of_rule(visit.scans.latest[step.rule], step.rule, {}), consent=False)
