"""What the history keeps of a scan.

A summary and the rules are kept, so that no report has to read the file again. The file itself is kept byte
for byte, packed with xz whatever it came in.
"""

import hashlib
import lzma
from collections import Counter
from collections.abc import Iterator, Mapping

from msgspec.structs import replace

from harness.core.effective import Effective
from harness.core.evidence import Result
from harness.core.run import count_results
from harness.core.scans import PackedFile, ScannedRule, ScanRecord, ScanSummary
from harness.core.secrets import mask, mask_values
from harness.core.text import escape_controls
from harness.explain import explain, hollow_pass_warning
from harness.oval.applicability import rules_without_kernel
from harness.readers.source import Source, read_chunks
from harness.reports.scans import with_effective
from harness.scap.outline import CheckDigests, outline_of
from harness.scap.results import Results
from harness.scap.rule_results import RuleResult
from harness.scap.tailoring import tailoring_of
from harness.scap.xml import SIZE_LIMIT
from harness.store.history import History

# An ARF shrinks to about a 25th. The higher presets take far longer than reading it does.
_XZ_PRESET = 1


def scan_record(
    results: Results,
    target: str,
    digest: str,
    *,
    time: str,
    file: str | None = None,
    run: str | None = None,
    final: bool = False,
    effective: Mapping[str, Effective] | None = None,
    container: bool = False,
    site: str | None = None,
) -> ScanRecord:
    """Summarise results for the history. `effective` is None if no program was asked for its values."""
    if findings := results.findings:
        effective = findings.effective if findings.probed else None
        container = container or findings.container

    uses: Counter[str] = Counter()
    for rule in results.rules.values():
        uses.update(rule.aliases)
    checks = CheckDigests(results)
    without_kernel = set(rules_without_kernel(results))
    rules = {}
    for id_, rule in results.rules.items():
        if rule.result is not Result.NOT_SELECTED:
            own_aliases = tuple(alias for alias in rule.aliases if uses[alias] == 1)
            scanned = _scanned_rule(results, rule, own_aliases, checks.of(rule))
            if id_ in without_kernel and not container:
                scanned = replace(scanned, hollow="it does not apply only because there is no kernel package")
            rules[id_] = with_effective(scanned, (effective or {}).get(id_))

    tailoring = tailoring_of(results)
    if tailoring:
        tailoring = replace(tailoring, values=mask_values(tailoring.values))
    summary = ScanSummary(
        target=target,
        time=time,
        digest=digest,
        file=file,
        run=run,
        final=final,
        is_arf=results.is_arf,
        host=results.host,
        scanner=results.scanner,
        benchmark=results.benchmark,
        benchmark_version=results.benchmark_version,
        profile=results.profile,
        tailoring=tailoring,
        counts=count_results(rule.result_in_force for rule in rules.values()),
        probed=effective is not None,
        unanswered=sum(each.no_answer for each in (effective or {}).values()),
        by_rule=effective is None and _was_made_by_rule(results),
        without_kernel=len(without_kernel),
        container=container,
        mac_addresses=results.mac_addresses,
        site=site,
    )
    return ScanRecord(summary, rules)


def store_scan(history: History, scan: ScanRecord, file: PackedFile) -> None:
    """Store a scan, and learn its rules' names, so that a waiver by any of them holds."""
    history.scans.append(scan, file)
    learnt = set(history.rules.ids())
    for id_, rule in scan.rules.items():
        if escape_controls(id_) not in learnt:
            history.rules.learn(escape_controls(id_), map(escape_controls, rule.aliases))


def digest_of(source: Source) -> str:
    digest = hashlib.sha256()
    for chunk in unpacked(source):
        digest.update(chunk)
    return digest.hexdigest()


def pack(source: Source) -> PackedFile:
    digest = hashlib.sha256()
    compressor = lzma.LZMACompressor(preset=_XZ_PRESET)
    pieces = []
    for chunk in unpacked(source):
        digest.update(chunk)
        pieces.append(compressor.compress(chunk))
    pieces.append(compressor.flush())
    return PackedFile(digest.hexdigest(), b"".join(pieces))


def unpacked(source: Source) -> Iterator[bytes]:
    return read_chunks(source, limit=SIZE_LIMIT, code="results_unreadable")


def _was_made_by_rule(results: Results) -> bool:
    """Return whether the scan left out rules that its profile, with any tailoring, selects."""
    scanned = {id_ for id_, rule in results.rules.items() if rule.result is not Result.NOT_SELECTED}
    outline = outline_of(results.content, results.content.profiles)
    if not results.content.rules or results.profile not in (None, *outline.profiles):
        return len(scanned) == 1 < len(results.rules)  # The profile is not at hand, but none has one rule.
    # oscap itself leaves out a rule whose `requires` or `conflicts` is not met.
    return any(
        rule.id not in scanned and not rule.depends_on_others for rule in outline.selected_by(results.profile)
    )


def _scanned_rule(
    results: Results, rule: RuleResult, aliases: tuple[str, ...], check: str | None
) -> ScannedRule:
    return ScannedRule(
        rule=rule.rule,
        result=rule.result,
        title=rule.title,
        severity=rule.severity,
        references=rule.references,
        aliases=aliases,
        after_boot=rule.after_boot,
        override=rule.override and mask(rule.override),
        values=mask_values(results.profile_values(rule)),
        check=check,
        explanation=_explanation(results, rule),
        hollow=hollow_pass_warning(results, rule),
    )


def _explanation(results: Results, rule: RuleResult) -> str | None:
    if rule.parse_error:
        return mask(rule.parse_error)
    if rule.result.is_open and (explanation := explain(results, rule)):
        return explanation.text
    return None
