"""`export checklist`: exactly one entry for each requirement, in DISA's words if we were given them."""

from collections.abc import Iterator, Sequence

from msgspec.structs import replace

from harness.core.evidence import Notice
from harness.core.names import key_of
from harness.core.text import counted, listed
from harness.errors import HarnessError
from harness.export.assessment import Assessment
from harness.export.checklist_entries import entry_of, in_words_of_content
from harness.export.citations import CitingRule, RulesOfEach, cited_requirements, keys_of_ids, rules_of_each
from harness.scap.checklist import RULE_ID, Checklist, Stig, StigRequirement


def checklist_of(assessment: Assessment, stigs: Sequence[Stig]) -> tuple[Checklist, list[Notice]]:
    """With its warnings. Of `stigs`, the one that the scan is about is used."""
    if not assessment.rules:
        raise HarnessError("results_empty", "no rule was scanned, and a checklist must have one")
    if stigs:
        stig = _stig_scanned(stigs, assessment.rules)
        release = stig.release
        rules = rules_of_each(stig.requirements, assessment.rules)
        warnings = list(_differences(stig, rules, assessment.rules))
    else:
        release = assessment.content
        rules = _requirements_of_content(assessment.rules)
        warnings = list(_missing_texts(list(rules), release.benchmark))

    # A requirement of which a part was not checked is not known to be met.
    left_out = rules_of_each(list(rules), assessment.left_out)
    entries = [entry_of(each, [*rules[each], *left_out[each]]) for each in rules]
    checklist = Checklist(host=assessment.host, comment=assessment.comment, stig=release, entries=entries)
    return checklist, warnings


def _requirements_of_content(rules: Sequence[CitingRule]) -> RulesOfEach:
    requirements = cited_requirements(rules)
    current: set[str] = set()
    for requirement in requirements:
        current |= keys_of_ids(requirement.ids)

    described = {}
    for requirement, citing in rules_of_each(requirements, rules).items():
        # Where content cites SV- ids, an id that came with none is one that DISA has retired.
        retired = []
        for rule in citing:
            retired += [id_ for id_ in rule.disa_ids if key_of(id_) not in current]
        with_ids = replace(requirement, legacy_ids=tuple(dict.fromkeys(retired)))
        described[in_words_of_content(with_ids, citing)] = citing
    return described


def _missing_texts(requirements: Sequence[StigRequirement], benchmark: str) -> Iterator[Notice]:
    without_cci = sum(not requirement.ccis for requirement in requirements)
    without_fix = sum(not requirement.fix_text for requirement in requirements)
    if without_cci or without_fix:
        yield Notice(
            "texts_missing",
            f"of {counted(len(requirements), 'entry', 'entries')}, a CCI is missing in {without_cci} and "
            f"a fix text in {without_fix}, and the stigid is the content's, {benchmark}; for DISA's, "
            "give --stig the STIG's XCCDF or a blank checklist",
        )


def _stig_scanned(stigs: Sequence[Stig], rules: Sequence[CitingRule]) -> Stig:
    def requirements_cited(stig: Stig) -> int:
        return sum(bool(citing) for citing in rules_of_each(stig.requirements, rules).values())

    stig = max(stigs, key=requirements_cited)
    if not requirements_cited(stig):
        names = listed([each.release.benchmark for each in stigs], last="or")
        message = f"no scanned rule cites a requirement of {names}; give the STIG that the profile is for"
        raise HarnessError("stig_mismatch", message)
    return stig


def _differences(stig: Stig, rules_of: RulesOfEach, scanned: Sequence[CitingRule]) -> Iterator[Notice]:
    """Content and STIG are released apart, and seldom agree in full."""
    name = stig.release.benchmark
    placed: set[str] = set()
    revised = []
    for requirement, rules in rules_of.items():
        placed.update(rule.report.rule for rule in rules)
        if any(_cites_other_revision(rule, requirement) for rule in rules):
            revised.append(requirement.stig_id or requirement.number)

    left_out = []
    for rule in scanned:
        if rule.report.rule not in placed:
            left_out.append(f"{rule.name} ({rule.report.after or 'not scanned'})")
    if left_out:
        message = f"{name} has no requirement for {counted(len(left_out), 'scanned rule')}"
        yield Notice("not_in_stig", f"{message}, which the checklist leaves out: {listed(left_out)}")
    if revised:
        message = f"the content was written for another revision of {counted(len(revised), 'requirement')}"
        yield Notice("stig_revised", f"{message} of {name}: {listed(revised)}")
    if stig.is_answered:
        yield Notice(
            "answers_ignored", "the checklist given is not blank, and its answers are not taken over"
        )


def _cites_other_revision(rule: CitingRule, requirement: StigRequirement) -> bool:
    cited = [id_ for id_ in rule.cited(RULE_ID) if key_of(id_) == key_of(requirement.rule_id)]
    with_revision = [id_ for id_ in cited if id_.endswith("_rule")]
    return bool(with_revision) and requirement.rule_id not in with_revision
