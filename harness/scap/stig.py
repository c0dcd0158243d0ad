"""Read a STIG as DISA publishes it, in XCCDF, or from a checklist with its answers."""

import msgspec

from harness.core.names import short_name
from harness.readers.source import MIB, Source, make_rereadable, read_error, read_text
from harness.scap import xml
from harness.scap.checklist import (
    RULE_ID,
    Stig,
    StigRelease,
    StigRequirement,
    benchmark_name,
    read_rule_details,
)
from harness.scap.ckl import read_ckl
from harness.scap.cklb import read_cklb
from harness.scap.xml import Element, block_text_of, text_of, xccdf_tags

_SIZE_LIMIT = 64 * MIB
_CODE = "stig_unreadable"


def read_stigs(source: Source) -> list[Stig]:
    """Return the STIGs in a file. There is at least one, and a checklist may hold several."""
    readable = make_rereadable(source, limit=_SIZE_LIMIT, code=_CODE)
    text = read_text(readable, limit=_SIZE_LIMIT, code=_CODE)
    if text.lstrip().startswith("{"):
        try:
            stigs = read_cklb(text)
        except (msgspec.DecodeError, ValueError, RecursionError) as error:
            raise read_error(source, f"it is not a CKLB checklist: {error}", code=_CODE) from None
    else:
        root = xml.parse(readable, code=_CODE)
        try:
            stigs = _stigs_in_xml(root)
        except ValueError as error:
            raise read_error(source, f"it is not a CKL checklist: {error}", code=_CODE) from None

    # A checklist may be one of ours, for content that cites no STIG.
    stigs = [stig for stig in stigs if stig.answers or _has_disa_rules(stig)]
    if not stigs:
        cause = "it has no rule with an SV- id; give DISA's XCCDF of the STIG, or a checklist of it"
        raise read_error(source, cause, code=_CODE)
    return stigs


def _has_disa_rules(stig: Stig) -> bool:
    return any(RULE_ID.fullmatch(requirement.rule_id) for requirement in stig.requirements)


def _stigs_in_xml(root: Element) -> list[Stig]:
    if root.tag == "CHECKLIST":
        return read_ckl(root)
    return [_read_benchmark(benchmark) for benchmark in root.iter(xccdf_tags("Benchmark"))]


def _read_benchmark(benchmark: Element) -> Stig:
    release = StigRelease(
        benchmark=benchmark_name(benchmark.get("id", "")),
        title=text_of(benchmark.find("{*}title")),
        version=text_of(benchmark.find("{*}version")),
        release=text_of(benchmark.find("{*}plain-text[@id='release-info']")),
    )
    return Stig(release, [_read_rule(rule) for rule in benchmark.iter(xccdf_tags("Rule"))])


def _read_rule(rule: Element) -> StigRequirement:
    details = read_rule_details(rule)
    rule_id = short_name(rule.get("id", ""))
    _, _, number = details.group.rpartition("_")
    legacy_ids = []
    for ident in rule.iterchildren("{*}ident"):
        if ident.get("system", "").endswith("/legacy"):
            legacy_ids.append(text_of(ident))
    return StigRequirement(
        number=number or rule_id,
        rule_id=rule_id,
        stig_id=text_of(rule.find("{*}version")),
        legacy_ids=tuple(legacy_ids),
        title=text_of(rule.find("{*}title")),
        severity=details.severity,
        weight=details.weight,
        group_title=details.group_title,
        discussion=details.discussion,
        check_text=block_text_of(rule.find("{*}check/{*}check-content")),
        fix_text=details.fix_text,
        ccis=details.ccis,
    )
