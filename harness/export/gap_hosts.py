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
_DOMAIN_ENDINGS = (
    f"{_SURE_ENDINGS}|int|biz|cloud|dev|app|tech|arpa|local|localdomain|lan|internal|intranet"
    f"|corp|home|example|test|invalid|(?!{_FILE_ENDINGS})[a-z]{{2}}"
)
_MAC = r"(?<![\w:])[0-9a-f]{2}(?:[:-][0-9a-f]{2}){5}(?![\w:])"
_IPV6 = rf"{_START}(?:[0-9a-f]{{0,4}}:){{2,7}}(?:\d{{1,3}}(?:\.\d{{1,3}}){{3}}|[0-9a-f]{{1,4}}|:)?{_END}"
_IPV4 = rf"(?<!\d)(?<!\d\.)\d{{1,3}}(?:{_DOT}\d{{1,3}}){{3}}(?!\.?\d)"
_HOSTS = (
    rf"(?<=://)(?:[\w.:%\[\]-]{{1,200}}@)?{_LABEL}(?:\.{_LABEL}){{0,10}}",
    # After a slash, a name with a single dot is more likely a file's, such as /etc/fail2ban/jail.local.
    rf"{_START}(?:(?<![/_-])|{_LABEL}{_DOT})(?:{_LABEL}{_DOT}){{1,10}}"
    rf"(?:{_DOMAIN_ENDINGS})(?![\w-]|{_DOT}\w)",
    rf"{_START}(?:{_LABEL}{_DOT}){{1,10}}(?:{_SURE_ENDINGS})(?![\w-])",
    # With a single dot it is more likely a syslog selector, such as auth.info.
    rf"{_START}(?:{_LABEL}{_DOT}){{2,10}}info(?![\w-])",
)
# These say the same on every host, and are often what the rule is about.
_OF_NO_HOST = re.compile(
    r"localhost(\.localdomain)?|openssh\.com|libssh\.org|lysator\.liu\.se|rc\.local|issue\.net", re.IGNORECASE
)


class Hosts:
    """Replaces each name or address with a numbered placeholder, the same one wherever it stands."""

    def __init__(self, names: Iterable[str]) -> None:
        """`names` are those that the site is known to use. Others are found by their shape."""
        known = {
            part.casefold() for name in names for part in _parts(name) if not _OF_NO_HOST.fullmatch(part)
        }
        spelt = [
            re.escape(name).replace(r"\.", _DOT).replace(r"\-", _DASH)
            for name in sorted(known, key=len, reverse=True)
        ]
        # A name that we know is no escape, whichever letter follows the backslash, as in `\\srv01\share`.
        start = rf"(?:{_START}(?:{_LABEL}{_DOT}){{0,10}}?|(?<=\\))"
        domain = rf"(?:(?:{_DOT}{_LABEL}){{0,10}}{_DOT}(?:{_DOMAIN_ENDINGS})(?![\w-]))?"
        named = rf"{start}(?:{'|'.join(spelt)}){_END}{domain}" if spelt else "(?!)"
        self._known = re.compile(named, re.IGNORECASE)
        self._numbers: dict[str, dict[str, int]] = {"host": {}, "address": {}}

    def removed_from(self, text: str) -> str:
        for pattern in (_MAC, _IPV6, _IPV4):
            text = re.sub(pattern, self._address, text, flags=re.IGNORECASE)
        text = self.known_removed_from(text)
        for pattern in _HOSTS:
            text = re.sub(pattern, self._host, text, flags=re.IGNORECASE)
        return text

    def known_removed_from(self, text: str) -> str:
        """For ids and versions, which can look like a domain or an address."""
        return self._known.sub(self._host, text)

    def _host(self, found: re.Match[str]) -> str:
        name = _plain(found[0])
        return (
            found[0]
            if _OF_NO_HOST.fullmatch(name) or _is_universal(name)
            else self._placeholder("host", name)
        )

    def _address(self, found: re.Match[str]) -> str:
        text = _plain(found[0])
        is_address = _parsed(text) or re.fullmatch(_MAC, text)
        return self._placeholder("address", text) if is_address and not _is_universal(text) else found[0]

    def _placeholder(self, kind: str, name: str) -> str:
        numbers = self._numbers[kind]
        return f"[{kind}-{numbers.setdefault(name, len(numbers) + 1)}]"


def _parts(name: str) -> list[str]:
    """`web01.dmz.example.org` is also given away by `web01` and by `dmz.example.org`."""
    name = name.strip()
    if _parsed(name):
        return []
    first, _, domain = name.partition(".")
    return [part for part in (name, first, domain if "." in domain else "") if part]


def _plain(text: str) -> str:
    return re.sub(_DASH, "-", re.sub(_DOT, ".", text)).casefold()


def _parsed(text: str) -> ipaddress.IPv4Address | ipaddress.IPv6Address | None:
    try:
        return ipaddress.ip_address(text)
    except ValueError:
        return None


def _is_universal(text: str) -> bool:
    """Loopback, "any" and netmasks."""
    address = _parsed(text)
    return address is not None and (address.is_loopback or address.is_unspecified or text.startswith("255."))
