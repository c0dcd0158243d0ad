"""Ask a host's programs whether they still load, and what they have in force.

Nothing here raises. A probe that fails, even through a bug, knows nothing, and so changes no verdict.
"""

import logging
import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from functools import partial

from harness.core.effective import Effective, InForce
from harness.core.evidence import Check
from harness.oval import in_force
from harness.oval.readings import ProgramAnswer, SettingQuery
from harness.oval.tree import trees_of
from harness.scap.results import Results
from harness.scap.rule_results import RuleResult
from harness.target.connections import Connection
from harness.target.programs import PROGRAMS
from harness.target.programs.base import Asker, NoAnswer, NotInstalled
from harness.target.programs.systemd_units import dying_services

logger = logging.getLogger(__name__)

Complaints = Mapping[str, Sequence[str]]
"""By program. One that did not answer is left out."""

_LINE_NUMBER = re.compile(r"(?<=line )\d+|(?<=:)\d+")


def effective(connection: Connection, results: Results, rules: Iterable[RuleResult]) -> dict[str, Effective]:
    ask = partial(_ask, Asker(connection))
    found = {}
    for rule in rules:
        try:
            found[rule.rule] = in_force.judge(trees_of(results, rule), ask, boots=connection.boots)
        except NotInstalled:
            found[rule.rule] = Effective(InForce.UNKNOWN)
        except NoAnswer as error:
            logger.info("no program told what is in force for %s: %s", rule.rule, error)
            found[rule.rule] = Effective(InForce.UNKNOWN, no_answer=True)
        except Exception:
            logger.warning("could not tell what is in force for %s", rule.rule, exc_info=True)
            found[rule.rule] = Effective(InForce.UNKNOWN, no_answer=True)
    return found


def _ask(host: Asker, query: SettingQuery) -> ProgramAnswer | None:
    for program in PROGRAMS:
        is_its_own = program.reads(query.path) if query.kind == "text" else query.kind in program.kinds
        if is_its_own and (answer := program.answer(query, host)):
            return answer
    return None


def complaints(connection: Connection, paths: Collection[str] | None = None) -> Complaints:
    """What the programs that read these files have against them. With None, of all programs."""
    host = Asker(connection)
    found = {}
    for program in PROGRAMS:
        if not program.checks_loading or (paths is not None and not any(map(program.reads, paths))):
            continue
        try:
            found[program.name] = program.complaints(host)
        except NotInstalled:  # So that a fix which installs it is held to leave it sound.
            found[program.name] = []
        except NoAnswer as error:
            logger.warning("%s did not say whether it loads: %s", program.name, error)
        except Exception:
            logger.warning("could not tell whether %s loads", program.name, exc_info=True)
    return found


def restart_checks(connection: Connection, paths: Collection[str]) -> list[Check]:
    """A failed check if a service that these files set up keeps dying. systemd never calls that failed."""
    try:
        dying = dying_services(Asker(connection), paths) if connection.boots else []
    except NoAnswer as error:
        logger.warning("systemd did not say whether its services stay up: %s", error)
        return []
    return [Check("restarts", ok=False, detail=f"{service} keeps dying") for service in dying[:1]]


def load_checks(before: Complaints | None, after: Complaints) -> list[Check]:
    """A failed check for each program with a new complaint. With None, every complaint is new."""
    checks = []
    for program in sorted(after if before is None else after.keys() & before.keys()):
        known = {_LINE_NUMBER.sub("", line) for line in (before or {}).get(program, ())}
        new = [line for line in after[program] if _LINE_NUMBER.sub("", line) not in known]
        if new:
            checks.append(Check(f"{program} loads", ok=False, detail=new[0], output="\n".join(new)))
    return checks
