"""Take host names and addresses out of text that is to leave the site."""

import ipaddress
import re
from collections.abc import Iterable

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
_OF_NO_HOST = re.compile(
    r"localhost(\.localdomain)?|openssh\.com|libssh\.org|lysator\.liu\.se|rc\.local|issue\.net", re.IGNORECASE
)


class HostRedactor:
    """Replaces each name or address with a numbered placeholder, the same one wherever it stands."""

    def __init__(self, names: Iterable[str]) -> None:
        """`names` are those that the site is known to use. Others are found by their shape."""
        self._known = _pattern_of(names)
        self._numbers: dict[str, dict[str, int]] = {"host": {}, "address": {}}

    def removed_from(self, text: str) -> str:
        # An IPv6 address may end in an IPv4 one, so it has to go first.
        for pattern in (_MAC, _IPV6, _IPV4):
            text = re.sub(pattern, self._replace_address, text, flags=re.IGNORECASE)
        text = self.known_removed_from(text)
        for pattern in _HOST_SHAPES:
            text = re.sub(pattern, self._replace_host, text, flags=re.IGNORECASE)
        return text

    def known_removed_from(self, text: str) -> str:
        """Only the names that were given, and nothing by its shape."""
        if self._known is None:
            return text
        return self._known.sub(self._replace_host, text)

    def _replace_host(self, found: re.Match[str]) -> str:
        name = _unescaped(found[0])
        if _OF_NO_HOST.fullmatch(name) or _is_universal(name):
            return found[0]
        return self._placeholder("host", name)

    def _replace_address(self, found: re.Match[str]) -> str:
        text = _unescaped(found[0])
        is_address = _ip_address(text) or re.fullmatch(_MAC, text)
        if not is_address or _is_universal(text):
            return found[0]
        return self._placeholder("address", text)

    def _placeholder(self, kind: str, name: str) -> str:
        numbers = self._numbers[kind]
        if name not in numbers:
            numbers[name] = len(numbers) + 1
        return f"[{kind}-{numbers[name]}]"


def _pattern_of(names: Iterable[str]) -> re.Pattern[str] | None:
    """Matches any of the names, however a script spells it, with its subdomains and its domain."""
    known = set()
    for name in names:
        for part in _telltale_parts(name.strip()):
            if part and not _OF_NO_HOST.fullmatch(part):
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


def _telltale_parts(name: str) -> list[str]:
    """`web01.dmz.example.org` is also given away by `web01` and by `dmz.example.org`."""
    if _ip_address(name):  # It is found by its shape, and its first number alone gives nothing away.
        return []
    first_label, _, domain = name.partition(".")
    if "." in domain:
        return [name, first_label, domain]
    return [name, first_label]


def _unescaped(text: str) -> str:
    text = re.sub(_DOT, ".", text)
    text = re.sub(_DASH, "-", text)
    return text.casefold()


def _ip_address(text: str) -> ipaddress.IPv4Address | ipaddress.IPv6Address | None:
    try:
        return ipaddress.ip_address(text)
    except ValueError:
        return None


def _is_universal(text: str) -> bool:
    """Loopback, "any" and netmasks."""
    address = _ip_address(text)
    if address is None:
        return False
    return address.is_loopback or address.is_unspecified or text.startswith("255.")
