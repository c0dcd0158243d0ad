"""Take out of a root folder's results whatever only a booted host could show."""

import dataclasses
import re
from collections.abc import Mapping, Sequence

from msgspec.structs import replace

from harness.core.delta import UnitFile
from harness.core.evidence import AfterBoot, Result
from harness.oval import applicability
from harness.oval.assumptions import (
    Assumption,
    assume_best_after_boot,
    assume_running_state,
    is_decided_by_unit_files,
    reads_running_state,
    with_assumption,
)
from harness.oval.tree import ResultTree, tests_of, trees_of
from harness.scap.oval import Node, OvalResult
from harness.scap.results import Results
from harness.scap.rule_results import RuleResult

_READS_RUNNING_STATE = re.compile(
    r"(?<![\w/.-])(?:/\S*/)?(?:systemctl|sysctl|findmnt|lsmod|auditctl|ufw|nft|ip6?tables|firewall-cmd|ss|ps|pgrep"
    r"|aa-status|apparmor_status|getenforce|nmcli|ip)\s|(?<![\w/.-])/(?:proc|sys)/"
)
_COMMENT = re.compile(r"^\s*#.*", re.MULTILINE)
_CHECKED = (Result.PASS, Result.FAIL, Result.ERROR, Result.UNKNOWN)


def without_running_state(results: Results, units: Mapping[str, UnitFile]) -> Results:
    """Return the results with `notchecked` for each rule that the disk does not decide."""
    results = dataclasses.replace(results, units_on_disk=units)
    rules = {id_: _judge_by_disk(results, rule) for id_, rule in results.rules.items()}
    return dataclasses.replace(results, rules=rules)


def _judge_by_disk(results: Results, rule: RuleResult) -> RuleResult:
    unseen = replace(rule, result=Result.NOT_CHECKED, after_boot=AfterBoot.UNSEEN)
    if rule.result is Result.NOT_APPLICABLE:
        # The options of a mount, for one, apply once it is mounted.
        return unseen if applicability.would_apply(results, rule, _result_on_disk) else rule
    if rule.result not in _CHECKED:
        return rule
    scripts = [results.check_scripts.get(check.href, "") for check in rule.checks]
    if any(_READS_RUNNING_STATE.search(_COMMENT.sub("", script)) for script in scripts):
        return unseen

    trees = trees_of(results, rule)
    if not any(reads_running_state(test) for test in tests_of(trees)):
        return rule
    if _passes(trees, assume_running_state(False)):  # As when the package of a service is absent.
        return replace(rule, result=Result.PASS)
    if not _passes(trees, assume_best_after_boot()):
        return _wrong_on_disk(rule, trees)
    if _passes(trees, assume_best_after_boot(disk=False)):
        return unseen
    return replace(unseen, after_boot=AfterBoot.RIGHT_ON_DISK)


def _wrong_on_disk(rule: RuleResult, trees: Sequence[ResultTree]) -> RuleResult:
    if any(
        map(is_decided_by_unit_files, tests_of(trees))
    ):  # Without a systemd to ask, the scanner only guessed.
        rule = replace(rule, result=Result.FAIL)
    if _passes(trees, assume_running_state(False, disk=True)):
        return rule  # Running state is only on a side branch, so a fix can pass without it.
    return replace(rule, after_boot=AfterBoot.WRONG_ON_DISK)


def _passes(trees: Sequence[ResultTree], assumption: Assumption) -> bool:
    return all(
        with_assumption(assumption, tree.root, tree.want).result is OvalResult.of(tree.want) for tree in trees
    )


def _result_on_disk(root: Node) -> OvalResult:
    at_best = with_assumption(assume_running_state(True), root, want=True).result
    at_worst = with_assumption(assume_running_state(False), root, want=True).result
    return at_best if at_best is at_worst else OvalResult.NOT_EVALUATED
