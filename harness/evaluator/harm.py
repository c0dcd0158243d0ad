"""Find what a fix took away or loosened: by a survey of the host, its delta, and the rules' tests."""

import logging
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from stat import S_ISVTX, S_IWOTH

from harness import programs
from harness.changes.generated import is_generated
from harness.config import DEFAULT_TARGET, Config
from harness.config.target import TargetSettings
from harness.core import survey
from harness.core.delta import Changed, Delta, FileType, Transitions
from harness.core.effective import InForce
from harness.core.evidence import Notice
from harness.core.names import select, short_name
from harness.core.survey import GROUP_MEMBERS, PART_OF_A_PACKAGE, Loss, Stake
from harness.core.text import join_items
from harness.evaluator.evidence import Evidence
from harness.evaluator.watch import Watch
from harness.oval.footprint import footprint_of
from harness.oval.loosening import loosened_lines
from harness.programs.sysctl import Sysctl
from harness.scap.results import Results
from harness.target.host import Host

logger = logging.getLogger(__name__)

_GROUP_AND_OTHERS = 0o077
_SETUID_AND_SETGID = 0o6000


def allowed_rules(
    config: Config, target: TargetSettings, rule_ids: Mapping[str, Iterable[str]]
) -> frozenset[str]:
    """Return the ids of the rules whose losses site.toml allows. Raises for a rule that the content lacks."""
    allowed = config.site_of(target).allowed_rules(target.name or DEFAULT_TARGET)
    return frozenset(
        id_
        for name in allowed
        for id_ in select(name, rule_ids, "the content, which an [[allow]] in site.toml names")
    )


def with_losses(evidence: Evidence, host: Host, watch: Watch) -> Evidence:
    """Add the losses, and a failed check for any that the site has not allowed."""
    before, delta = watch.survey, evidence.delta
    if before is None:
        return evidence
    changed = delta.touched if delta else None
    is_put_off = watch.is_tried_again(evidence)
    after = {} if is_put_off else host.survey(changed)
    found = [*survey.lost_abilities(before, after), *programs.loosened(before, after)]
    if delta:
        found += losses_in(delta)
    found += _loosened_in_scans(evidence, watch)
    if not is_put_off:
        found += _no_longer_in_force(host, watch, changed)
    losses = survey.weigh(found, _subjects_of_rules(evidence, watch), consent=watch.has_consent)

    warnings = list(evidence.warnings)
    if allowed := [loss.what for loss in losses if loss.consented]:
        warnings.append(Notice("allowed", f"site.toml allows this fix to {join_items(allowed)}"))
    checks = [*evidence.checks, *survey.checks_of(losses)]
    return replace(
        evidence, checks=checks, survey=after, is_survey_put_off=is_put_off, losses=losses, warnings=warnings
    )


def losses_in(delta: Delta) -> Iterator[Loss]:
    """Yield the losses that a delta shows by itself."""
    for file in delta.files:
        old, new = file.before, file.after
        if old is None or new is None:
            continue
        if old.type is FileType.LINK and new.type is FileType.FILE and not is_generated(file):
            yield Loss(f"replace the link {file.path} with a file", Stake.SIDE_EFFECT)
        rights = _GROUP_AND_OTHERS | (_SETUID_AND_SETGID if new.type is FileType.FILE else 0)
        is_unguarded = new.type is FileType.FOLDER and new.mode & S_IWOTH and old.mode & ~new.mode & S_ISVTX
        if old.type is new.type and (new.mode & ~old.mode & rights or is_unguarded):
            yield Loss(
                f"loosen the mode of {file.path} from {old.mode:04o} to {new.mode:04o}", is_loosening=True
            )
    for key, (was, now) in delta.sysctls.items():
        order = Sysctl().order_of(key)
        if order and was and now and order.is_looser(now, was):
            yield Loss(f"loosen {key} in the running kernel from {was} to {now}", is_loosening=True)


def _loosened_in_scans(evidence: Evidence, watch: Watch) -> Iterator[Loss]:
    """Yield what the rules' own comparisons show, in the files of programs that cannot tell it themselves."""
    after = evidence.results
    if after is None:
        return
    scanned = [rule for rule, result in after.by_rule.items() if result.passing and rule in watch.scans]
    for rule in scanned:
        try:
            lines = list(loosened_lines(watch.scans[rule], after, rule))
        except Exception:  # One odd rule must not end the attempt.
            logger.warning("could not compare the values of %s", rule, exc_info=True)
            continue
        for line in lines:
            path = line.after.path
            if not any(program.orders and program.reads(path) for program in programs.PROGRAMS):
                what = f"loosen `{line.before.text.strip()}` in {path} to `{line.after.text.strip()}`"
                yield Loss(what, is_loosening=True)


def _no_longer_in_force(host: Host, watch: Watch, changed: Changed | None) -> Iterator[Loss]:
    """Yield the other rules whose settings the fix has put out of force, as by ending a PAM stack early.

    A program that knows which way its settings are stricter has told that already.
    """
    names = {program.name for program in programs.affected_by(changed) if not program.orders}
    for rule, program in watch.in_force.items():
        if program in names and rule not in watch.rules:
            results = watch.scans[rule]
            effective = host.effective(results, [results.rules[rule]])[rule]
            if effective.status is InForce.UNMET:
                what = f"put {short_name(rule)} out of force"
                yield Loss(what, cause=effective.in_words, program=program, is_loosening=True)


def _subjects_of_rules(evidence: Evidence, watch: Watch) -> set[str]:
    """Return the units, packages and settings that the fix's rules are about, as globs."""
    results, subjects = evidence.results, set()
    if results is None or evidence.rule_result is None:
        return set()
    if evidence.effective and evidence.effective.setting:
        subjects.add(evidence.effective.setting.lower())
    packages = evidence.delta.packages if evidence.delta else {}
    for rule in watch.rules or [evidence.rule_result.rule]:
        subjects |= subjects_of_rule(results, rule, packages)
    return subjects


def subjects_of_rule(results: Results, rule: str, packages: Transitions) -> set[str]:
    """`packages` are those that its fix has changed."""
    footprint = footprint_of(results, results.rules[rule])
    subjects = set(footprint.units)
    if footprint.searches and footprint.paths == ("/etc/group",):
        subjects.add(GROUP_MEMBERS)
    # A check also reads a package only to see whether it applies.
    for package in packages.keys() & footprint.packages if not footprint.searches else ():
        is_installed = packages[package][1] is not None
        # A package takes its services along, and one that comes may displace its rival.
        subjects.update(["*"] if is_installed else [package, PART_OF_A_PACKAGE])
    return subjects
