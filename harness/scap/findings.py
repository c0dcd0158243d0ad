"""What the harness knows of a scan beyond the scanner's results, as a fact in the copies that it hands out.

A root folder's scan shows the running state of the machine that scanned, and no scan shows a pass that is not
in force. With this fact, the file alone is judged as the stored scan is. Other tools pass over it.
"""

from collections.abc import Mapping

import msgspec
from lxml import etree
from msgspec import Struct
from msgspec.structs import replace

from harness.core.document import to_json
from harness.core.effective import Effective
from harness.core.evidence import AfterBoot, Result
from harness.core.masking import masked
from harness.core.scans import WholeScan
from harness.errors import HarnessError
from harness.scap.content import Content
from harness.scap.rule_results import RuleResult, rule_results
from harness.scap.xml import Element, tag_prefix

FACT = "urn:remediation-harness:fact:findings"


class OnDisk(Struct, frozen=True):
    """A rule's result in a root folder, with running state set aside."""

    scanner_result: Result
    result: Result
    after_boot: AfterBoot | None


class Findings(Struct, frozen=True, kw_only=True):
    target: str
    container: bool
    probed: bool
    effective: Mapping[str, Effective]
    """Of the passes that are not in force, and of the rules whose program gave no answer."""
    on_disk: Mapping[str, OnDisk]

    def applied_to(self, rules: Mapping[str, RuleResult]) -> dict[str, RuleResult]:
        """Return the results as the harness had them. One that a person has changed since is kept."""
        applied = dict(rules)
        for id_, noted in self.on_disk.items():
            if id_ in rules and rules[id_].result is noted.scanner_result:
                applied[id_] = replace(rules[id_], result=noted.result, after_boot=noted.after_boot)
        return applied


def read_findings(test_result: Element, name: str) -> Findings | None:
    fact = _fact(test_result)
    if fact is None:
        return None
    try:
        return msgspec.json.decode(fact.text or "", type=Findings)
    except msgspec.DecodeError as error:
        raise HarnessError("results_unreadable", f"cannot read {name}: {FACT} is damaged: {error}") from None


def add_findings(test_result: Element, scan: WholeScan) -> None:
    """Note in a TestResult what the stored scan of it adds."""
    on_disk = {}
    for id_, stated in rule_results(test_result, Content()).items():
        rule = scan.rules.get(id_)
        if rule and (rule.after_boot or rule.result is not stated.result):
            on_disk[id_] = OnDisk(stated.result, rule.result, rule.after_boot)
    findings = Findings(
        target=scan.summary.target,
        container=scan.summary.container,
        probed=scan.summary.probed,
        effective={
            id_: rule.effective
            for id_, rule in scan.rules.items()
            if rule.effective and (rule.is_false_pass or rule.is_unanswered)
        },
        on_disk=on_disk,
    )
    ns = tag_prefix(test_result)
    facts = test_result.find(f"{ns}target-facts")
    assert facts is not None  # oscap always names itself there.
    fact = etree.SubElement(facts, f"{ns}fact", name=FACT, type="string")
    fact.text = to_json(masked(findings))


def _fact(test_result: Element) -> Element | None:
    ns = tag_prefix(test_result)
    return test_result.find(f"{ns}target-facts/{ns}fact[@name='{FACT}']")
