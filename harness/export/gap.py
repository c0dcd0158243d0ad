"""`export gap`: a note on one rule, for an assessor or the content's maintainers, that names no host."""

import ipaddress
import re
from collections.abc import Iterable, Iterator
from importlib.metadata import version

from harness.config import DEFAULT_TARGET, Config
from harness.core import streak
from harness.core.attempt import Attempt, Attempts
from harness.core.delta import in_text
from harness.core.effective import Effective, GapKind
from harness.core.evidence import HealthStatus
from harness.core.explanation import Explanation, Finding
from harness.core.masking import masked
from harness.core.names import short_name
from harness.core.secrets import mask
from harness.core.streak import Gap, gaps_of
from harness.core.text import pluralize
from harness.reports import lookup, waivers
from harness.reports.lookup import latest_scanned
from harness.reports.text import Cell, Table, day, markdown_block, markdown_text
from harness.reports.waivers import ListedWaiver
from harness.store.history import History

_PRODUCT = "remediation-harness"

# A script that edits a file with sed spells each dot of a name as `\.` or `[.]`, and maybe each dash as `\-`.
_DOT = r"(?:\\{0,2}\.|\[\.\])"
_DASH = r"(?:\\{0,2}-)"
_LABEL = rf"[a-z0-9](?:[a-z0-9]|{_DASH}){{0,62}}"
# printf's `\n` and a pattern's `\b` end in a letter, yet a name may follow at once.
_START = r"(?:(?<![a-z0-9\\])|(?<=\\[a-z])|(?<=\\)(?![nrtbs]))"
_END = r"(?![a-z0-9])"
_SURE_ENDINGS = "com|net|org|edu|gov|mil"
_FILE_ENDINGS = "sh|so|ko|py|pl|pm|rb|js|gz|xz|db|cf|md|rc|in|te|fc|pp|v4|v6"
# Any two letters may be a country's domain, but for those that more often end a file's name.
_DOMAIN_ENDINGS = (
    f"{_SURE_ENDINGS}|int|biz|cloud|dev|app|tech|arpa|local|localdomain|lan|internal|intranet"
    f"|corp|home|example|test|invalid|(?!{_FILE_ENDINGS})[a-z]{{2}}"
)
# The last two fit more than addresses, such as a time of day, so each match is parsed too.
_MAC = r"(?<![\w:])[0-9a-f]{2}(?:[:-][0-9a-f]{2}){5}(?![\w:])"
_IPV6 = rf"{_START}(?:[0-9a-f]{{0,4}}:){{2,7}}(?:\d{{1,3}}(?:\.\d{{1,3}}){{3}}|[0-9a-f]{{1,4}}|:)?{_END}"
_IPV4 = rf"(?<!\d)(?<!\d\.)\d{{1,3}}(?:{_DOT}\d{{1,3}}){{3}}(?!\.?\d)"
_HOST_SHAPES = (
    # In a URL even a name with no dot is a host's. The user's name goes with it.
    rf"(?<=://)(?:[\w.:%\[\]-]{{1,200}}@)?{_LABEL}(?:\.{_LABEL}){{0,10}}",
    # After a slash, a name with a single dot is more likely a file's, such as /etc/fail2ban/jail.local.
    rf"{_START}(?:(?<![/_-])|{_LABEL}{_DOT})(?:{_LABEL}{_DOT}){{1,10}}"
    rf"(?:{_DOMAIN_ENDINGS})(?![\w-]|{_DOT}\w)",
    # No file ends like this, so it is a host's wherever it stands.
    rf"{_START}(?:{_LABEL}{_DOT}){{1,10}}(?:{_SURE_ENDINGS})(?![\w-])",
    # With a single dot it is more likely a syslog selector, such as auth.info.
    rf"{_START}(?:{_LABEL}{_DOT}){{2,10}}info(?![\w-])",
)
# These say the same on every host, and are often what the rule is about.
_GENERIC_NAMES = re.compile(
    r"localhost(\.localdomain)?|openssh\.com|libssh\.org|lysator\.liu\.se|rc\.local|issue\.net", re.IGNORECASE
)


class HostRedactor:
    """Replaces each host name or address with a numbered placeholder, the same one wherever it stands."""

    def __init__(self, names: Iterable[str]) -> None:
        """Take the names that the site is known to use. Other names are found by their shape."""
        self._known = _pattern_of(names)
        self._numbers: dict[str, dict[str, int]] = {"host": {}, "address": {}}

    def redact(self, text: str) -> str:
        # An IPv6 address may end in an IPv4 one, so it has to go first.
        for pattern in (_MAC, _IPV6, _IPV4):
            text = re.sub(pattern, self._replace_address, text, flags=re.IGNORECASE)
        text = self.redact_known_names(text)
        for pattern in _HOST_SHAPES:
            text = re.sub(pattern, self._replace_host, text, flags=re.IGNORECASE)
        return text

    def redact_known_names(self, text: str) -> str:
        """Replace only the names that were given, and nothing by its shape."""
        if self._known is None:
            return text
        return self._known.sub(self._replace_host, text)

    def _replace_host(self, found: re.Match[str]) -> str:
        name = _unescaped(found[0])
        if _GENERIC_NAMES.fullmatch(name) or _is_generic_address(name):
            return found[0]
        return self._placeholder("host", name)

    def _replace_address(self, found: re.Match[str]) -> str:
        text = _unescaped(found[0])
        is_address = _ip_address(text) or re.fullmatch(_MAC, text)
        if not is_address or _is_generic_address(text):
            return found[0]
        return self._placeholder("address", text)

    def _placeholder(self, kind: str, name: str) -> str:
        numbers = self._numbers[kind]
        if name not in numbers:
            numbers[name] = len(numbers) + 1
        return f"[{kind}-{numbers[name]}]"


def as_markdown(attempts: Attempts, waiver: ListedWaiver | None, names: Iterable[str]) -> str:
    """Describe a rule's latest gap, or its latest attempts if it has had none. `names` are to be removed."""
    gap = None
    if gaps := list(gaps_of(attempts)):
        gap = gaps[-1]
        attempts = _up_to_resolution(attempts, gap)
    note = _GapNote(_since_earlier_accept(attempts), gap, HostRedactor(names))
    return "\n\n".join(note.blocks(waiver))


def host_names(history: History, config: Config) -> set[str]:
    """Return the names of every target and host, since a script for one host may well name another."""
    names = set(lookup.known_targets(history))
    for attempt in history.attempts():
        if attempt.scan.host:
            names.add(attempt.scan.host)
    for target in config.targets:
        if target.name:
            names.add(target.name)
        if target.host:
            _user, _, host = target.host.rpartition("@")
            names.add(host)
    # It names no host, and is a common word in config files.
    names.discard(DEFAULT_TARGET)
    return names


def _up_to_resolution(attempts: Attempts, gap: Gap) -> Attempts:
    """Leave out the attempts that came after the ACCEPT that resolved the gap, if one did."""
    if gap.resolved_by:
        # By time, since attempts that were recorded under two names of a rule may share a number.
        while attempts[-1].time != gap.last_attempt_at:
            attempts = attempts[:-1]
    return attempts


class _GapNote:
    """Writes the note. Text from a host or a person reaches it only through the last four methods."""

    def __init__(self, attempts: Attempts, gap: Gap | None, redactor: HostRedactor) -> None:
        self._attempts = attempts
        self._gap = gap
        self._redactor = redactor
        self._scanned = latest_scanned(attempts) or attempts[-1]

    def blocks(self, waiver: ListedWaiver | None) -> Iterator[str]:
        kind = "Scanner gap" if self._gap else "Attempts"
        yield f"# {kind}: {markdown_text(self._identifier(short_name(self._scanned.rule)))}"
        if self._scanned.title:
            yield self._text(self._scanned.title)
        yield f"{self._summary()} {self._ending()}"
        if waiver:
            yield self._text(waivers.sentence(waiver))
        yield self._versions().as_markdown()

        probed = streak.best_probed_attempt(self._attempts)
        if probed and probed.effective and probed.gap_kind is not GapKind.UNKNOWN:
            yield from self._in_force(probed, probed.effective)
        if explanation := self._explanation():
            yield "## What the scanner wanted, and what it found"
            yield from self._wanted(explanation)
        yield "## What was tried"
        for attempt in self._attempts:
            yield from self._attempt(attempt)
        if vendor_fix := streak.latest_vendor_fix(self._attempts):
            yield "## The content's own fix"
            yield self._block(vendor_fix, "sh")
        yield f"Written by {_PRODUCT} {version(_PRODUCT)}. Names and addresses of hosts are replaced."

    def _summary(self) -> str:
        if self._gap is None:
            return "This is not a scanner gap: too few distinct approaches were rejected."
        approaches = pluralize(self._gap.distinct_approaches, "distinct approach", "distinct approaches")
        rejected = f"The scanner rejected {approaches} in {pluralize(self._gap.attempts, 'attempt')}."
        for attempt in self._attempts:
            if attempt.mode.extends_streak and attempt.health.status is HealthStatus.UNCHECKED:
                return f"{rejected} Health was not checked after each of them."
        return f"{rejected} The host stayed healthy after each of them."

    def _ending(self) -> str:
        last = self._attempts[-1]
        if last.accepted:
            return f"Attempt {last.number} was accepted."
        return "No fix has been accepted since."

    def _versions(self) -> Table:
        scan = self._scanned.scan
        days = day(self._attempts[0].time)
        last_day = day(self._attempts[-1].time)
        if last_day != days:
            days += f" to {last_day}"
        facts = {
            "Rule": self._scanned.rule,
            "Latest result": scan.result,
            "Benchmark": scan.benchmark,
            "Benchmark version": scan.benchmark_version,
            "Profile": scan.profile,
            "Scanner": scan.scanner,
            "Tried": days,
        }
        rows = [(name, self._identifier(value)) for name, value in facts.items() if value]
        return Table(("Item", "Value"), rows)

    def _in_force(self, attempt: Attempt, effective: Effective) -> Iterator[str]:
        finding = (
            f"After attempt {attempt.number} the scanner said fail, and {self._text(effective.in_words)}."
        )
        if attempt.gap_kind is GapKind.SCANNER_BLIND:
            yield "## Evidence of a false positive"
            yield f"{finding} That is what the rule wants."
            yield "That attempt was reverted, so make its changes again before a waiver rests on them."
        else:
            yield "## The program agrees with the scanner"
            yield f"{finding} So nothing here shows a false positive."
        if effective.command and effective.output:
            yield self._block(f"$ {effective.command}\n{effective.output}")
        if attempt.changes:
            yield f"What that attempt changed:\n\n{self._block(in_text(attempt.changes), 'diff')}"

    def _explanation(self) -> Explanation | None:
        if self._gap:
            return self._gap.explanation
        return streak.latest_explanation(self._attempts)

    def _wanted(self, explanation: Explanation) -> Iterator[str]:
        yield self._block(explanation.text)
        # The other options are further ways to pass the same check.
        findings = [finding for finding in explanation.findings if finding.option == 0]
        if findings:
            rows = [self._finding(finding) for finding in findings]
            yield Table(("Where", "Wanted", "Found", "OVAL test"), rows).as_markdown()
        for pattern in dict.fromkeys(finding.pattern for finding in findings):
            if pattern and pattern not in explanation.text:
                yield f"The check's pattern:\n\n{self._block(pattern)}"

    def _finding(self, finding: Finding) -> list[Cell]:
        return [
            self._clean(finding.place),
            self._clean(finding.wanted),
            self._clean(finding.found),
            finding.test_id and self._identifier(finding.test_id),
        ]

    def _attempt(self, attempt: Attempt) -> Iterator[str]:
        attempt = masked(attempt)
        yield f"### Attempt {attempt.number}: {attempt.verdict}, {attempt.mode.replace('_', ' ')}"
        if attempt.approach:
            yield f"Approach: {self._text(attempt.approach.summary)}"
        if attempt.fix.script:
            yield self._block(attempt.fix.script, "sh")
        yield self._text(attempt.reason)
        if attempt.withdrawn:
            yield f"Withdrawn later: {self._text(attempt.withdrawn.reason)}"
        if attempt.accepted:
            for doubt in attempt.doubts:
                yield f"To review: {self._text(doubt)}"

    def _identifier(self, text: str) -> str:
        """Redact only known names, since an id or a version can look like a domain or an address."""
        return self._redactor.redact_known_names(text)

    def _clean(self, text: str) -> str:
        # Secrets first: a placeholder in the middle of one could hide the shape by which it is found.
        return self._redactor.redact(mask(text))

    def _text(self, text: str) -> str:
        # Escaping comes last, since a name with a backslash in it might no longer be recognised.
        return markdown_text(self._clean(text))

    def _block(self, text: str, language: str = "text") -> str:
        return markdown_block(self._clean(text), language)


def _since_earlier_accept(attempts: Attempts) -> Attempts:
    """Return the last attempt, which may itself be an ACCEPT, and those that led up to it."""
    start = len(attempts) - 1
    while start > 0 and not attempts[start - 1].accepted:
        start -= 1
    return attempts[start:]


def _pattern_of(names: Iterable[str]) -> re.Pattern[str] | None:
    """Return a pattern for any of the names, however a script spells it, with its subdomains and domain."""
    known = set()
    for name in names:
        for part in _identifying_parts(name.strip()):
            if part and not _GENERIC_NAMES.fullmatch(part):
                known.add(part.casefold())
    if not known:
        return None

    spellings = []
    # The first alternative that fits wins, so a whole name must come before its first label.
    for name in sorted(known, key=len, reverse=True):
        spellings.append(re.escape(name).replace(r"\.", _DOT).replace(r"\-", _DASH))
    # A name that we know is no escape, whichever letter follows the backslash, as in `\\srv01\share`.
    start = rf"(?:{_START}(?:{_LABEL}{_DOT}){{0,10}}?|(?<=\\))"
    domain = rf"(?:(?:{_DOT}{_LABEL}){{0,10}}{_DOT}(?:{_DOMAIN_ENDINGS})(?![\w-]))?"
    return re.compile(rf"{start}(?:{'|'.join(spellings)}){_END}{domain}", re.IGNORECASE)


def _identifying_parts(name: str) -> list[str]:
    """Return the parts that give a name away: `web01` and `dmz.example.org` for `web01.dmz.example.org`."""
    if _ip_address(name):  # It is found by its shape, and its first number alone gives nothing away.
        return []
    first_label, _, domain = name.partition(".")
    if "." in domain:
        return [name, first_label, domain]
    return [name, first_label]


def _ip_address(text: str) -> ipaddress.IPv4Address | ipaddress.IPv6Address | None:
    try:
        return ipaddress.ip_address(text)
    except ValueError:
        return None


def _unescaped(text: str) -> str:
    text = re.sub(_DOT, ".", text)
    text = re.sub(_DASH, "-", text)
    return text.casefold()


def _is_generic_address(text: str) -> bool:
    """Return whether it is a loopback address, the "any" address or a netmask."""
    address = _ip_address(text)
    if address is None:
        return False
    return address.is_loopback or address.is_unspecified or text.startswith("255.")
