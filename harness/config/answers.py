"""`[answers]` in `site.toml`: what the content has no value for, and what is valid for each key."""

import os
import re
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from harness.config.types import Section
from harness.core.text import closest_hint
from harness.errors import HarnessError

_LONGEST_TEXT = 16_000
_MOST_ITEMS = 200
_LAST_PORT = 65535

_ACCOUNT = r"\w[\w.@$*/:+ -]{0,127}(?<! )"
_VARIABLE = r"[A-Za-z_][A-Za-z0-9_]{0,99}"
_PATH = r"/[A-Za-z0-9_.+/-]{1,300}"
_CERTIFICATES = r"(?:\s*-----BEGIN CERTIFICATE-----[A-Za-z0-9+/=\s]+-----END CERTIFICATE-----)+\s*"
_SERVER = re.compile(
    r"(?:https?://)?(?P<host>[A-Za-z0-9][A-Za-z0-9.-]{0,252}|\[[0-9A-Fa-f:]{2,39}\])(?::(?P<port>[0-9]{1,5}))?/?"
)
_PORT = re.compile(r"(?P<port>[0-9]{1,5})(?:/(?P<protocol>tcp|udp))?", re.IGNORECASE)

RIVALS: Mapping[str, Mapping[str, str | None]] = {
    "time_service": {"chrony": "chrony", "systemd-timesyncd": "systemd-timesyncd"},
    "firewall": {
        "ufw": "ufw",
        "firewalld": "firewalld",
        "iptables": "iptables-persistent",
        "nftables": None,
    },
}
"""For each choice, the package that only it needs."""


class Key(NamedTuple):
    valid: str
    """What is valid, in words that follow "give"."""
    pattern: str
    """What the answer, or each item of it, must match."""
    is_list: bool = False


_CERTIFICATE = Key("the path of a PEM file on the host, or the PEM text itself", f"{_PATH}|{_CERTIFICATES}")
KEYS = {
    "ssh_allowed_groups": Key('names of groups, such as ["admins"]', _ACCOUNT, is_list=True),
    "ssh_allowed_users": Key(
        'names of users, such as ["ann"]. Optional: with groups too, a user must be in both',
        _ACCOUNT,
        is_list=True,
    ),
    "banner": Key("text with no control characters", r"(?=\s*\S)[^\x00-\x08\x0b-\x1f\x7f-\x9f\ufffe\uffff]+"),
    "log_server": Key("a host name or address, with `:PORT` if that is not the usual one", _SERVER.pattern),
    "log_ca_certificate": _CERTIFICATE,
    "log_client_certificate": _CERTIFICATE,
    "log_client_key": Key("the path of a key file on the host, unless a variable has it", _PATH),
    "log_client_key_env": Key("the name of a variable that holds the key as PEM text", _VARIABLE),
    "boot_password_hash_env": Key(
        "the name of a variable that holds a hash from grub-mkpasswd-pbkdf2", _VARIABLE
    ),
    "boot_user": Key(
        "a name of letters and underscores. Optional: the default is bootadmin", r"[A-Za-z_]{1,32}"
    ),
    "open_ports": Key('ports such as [22, "53/udp"]', f"(?i){_PORT.pattern}", is_list=True),
    **{key: Key(f"one of {', '.join(choices)}", "|".join(choices)) for key, choices in RIVALS.items()},
}
_SECRETS = {
    "log_client_key_env": Key(
        "a private key as PEM text",
        r"-----BEGIN [A-Z ]*PRIVATE KEY-----[A-Za-z0-9+/=\s]+-----END [A-Z ]*PRIVATE KEY-----",
    ),
    "boot_password_hash_env": Key(
        "a hash from grub-mkpasswd-pbkdf2, which starts with grub.pbkdf2",
        r"grub\.pbkdf2\.sha512\.[0-9]+\.[0-9A-Fa-f]+\.[0-9A-Fa-f]+",
    ),
}


class Server(NamedTuple):
    host: str
    port: str | None

    def __str__(self) -> str:
        return f"{self.host}:{self.port}" if self.port else self.host


class Answers(Section, frozen=True):
    ssh_allowed_groups: tuple[str, ...] | None = None
    ssh_allowed_users: tuple[str, ...] | None = None
    banner: str | None = None
    log_server: str | None = None
    log_ca_certificate: str | None = None
    log_client_certificate: str | None = None
    log_client_key: str | None = None
    log_client_key_env: str | None = None
    boot_password_hash_env: str | None = None
    boot_user: str | None = None
    open_ports: tuple[int | str, ...] | None = None
    time_service: str | None = None
    firewall: str | None = None

    def __post_init__(self) -> None:
        for name in self.given:
            _check(name, getattr(self, name))
        if self.log_client_key and self.log_client_key_env:
            raise ValueError("give only one of `log_client_key` and `log_client_key_env`")
        if bool(self.log_client_certificate) != bool(self.log_client_key or self.log_client_key_env):
            raise ValueError("give `log_client_certificate` and its key together")

    @property
    def given(self) -> list[str]:
        return [name for name in KEYS if getattr(self, name) is not None]

    @property
    def server(self) -> Server | None:
        found = _SERVER.fullmatch(self.log_server or "")
        return Server(found["host"], found["port"]) if found else None

    @property
    def ports(self) -> set[str]:
        """The open ports, each as `22/tcp`."""
        found = filter(None, (_PORT.fullmatch(str(port)) for port in self.open_ports or ()))
        return {f"{int(each['port'])}/{(each['protocol'] or 'tcp').lower()}" for each in found}

    @property
    def unwanted_packages(self) -> dict[str, str]:
        """The rivals of the packages that were chosen, each with the key that chose."""
        unwanted = {}
        for key, packages in RIVALS.items():
            for choice, package in packages.items():
                if package and getattr(self, key) not in (None, choice):
                    unwanted[package] = key
        return unwanted

    def secrets(self) -> Mapping[str, str]:
        """Return the secrets that the environment has, by the names of their variables."""
        return {variable: secret for _, variable, secret in self._named_secrets() if secret}

    def require_secrets(self) -> None:
        """Raise unless each variable that is named holds the right kind of secret."""
        for key, variable, secret in self._named_secrets():
            if not re.fullmatch(_SECRETS[key].pattern, secret):
                problem = "holds something else" if secret else "is not set"
                raise HarnessError(
                    "secret_missing",
                    f"site.toml's answers.{key} names {variable}, which {problem}; "
                    f"set it to {_SECRETS[key].valid}",
                )

    def _named_secrets(self) -> Iterator[tuple[str, str, str]]:
        for key in _SECRETS:
            if variable := getattr(self, key):
                yield key, variable, os.environ.get(variable, "").replace("\r\n", "\n").strip()


def _check(name: str, answer: str | tuple[int | str, ...]) -> None:
    """Raise ValueError for an invalid answer. It is not quoted, since it may be a misplaced secret."""
    key = KEYS[name]
    items = [str(item) for item in answer] if isinstance(answer, tuple) else [answer]
    if len(items) > _MOST_ITEMS or any(len(item) > _LONGEST_TEXT for item in items):
        raise ValueError(f"`{name}` has more than {_MOST_ITEMS} items or {_LONGEST_TEXT} characters")
    if not any(items):
        raise ValueError(f"`{name}` is empty; give {key.valid}")
    for number, item in enumerate(items, start=1):
        found = re.fullmatch(key.pattern, item)
        if found is None or not 0 < int(found.groupdict().get("port") or 1) <= _LAST_PORT:
            what = f"item {number} of `{name}`" if key.is_list else f"`{name}`"
            raise ValueError(
                f"{what} is not valid; give {key.valid}{closest_hint(item, RIVALS.get(name, ()))}"
            )
