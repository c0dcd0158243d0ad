"""What a file's name tells: that it is a backup copy, or that its contents are secret as a whole."""

import hashlib
import re

GUARD_HOME = "/.remediation-harness"
"""Where the guard keeps its copies on a live host. /var may not be mounted when it needs them."""

_COPY_SUFFIX = r"[._-](?:bak|bkp?|back-?up|orig(?:inal)?|old|saved?)"
_BACKUP_SUFFIX = (
    r"\.(?:swp|tmp|disabled|ucf-[a-z]+|rpm[a-z]+)|[._-]dpkg-[a-z]+"
    rf"|{_COPY_SUFFIX}(?:[._-]?\d)*|~|-"
)
_STRAY = re.compile(rf"""(?<=[\w"'}}])(?<!dpkg)(?<!ucf)(?:{_COPY_SUFFIX}|\.tmp|~)(?![a-z/])""", re.IGNORECASE)
_BACKUP = re.compile(rf"(?:{_BACKUP_SUFFIX})\Z", re.IGNORECASE)
_SHADOW = re.compile(r"/(?:g?shadow|opasswd)[^/]*$")
_KEY_NAME = (
    r"ssh_host_\w+_key|id_\w+|\.(?:netrc|pgpass|my\.cnf|\w*-?credentials|\w+_history)"
    r"|[^/]*\.(?:keys?|keytab|secrets?|p12|pfx|jks)|\w+-secrets|sasl_passwd(?:\.db)?|apt/auth\.conf"
)
_KEY_FOLDER = r"private|credstore[^/]*|cryptsetup-keys\.d|luks-keys|wireguard|\.gnupg|apt/auth\.conf\.d"
_KEY = re.compile(rf"/(?:{_KEY_NAME})(?:[._-]\d+|{_BACKUP_SUFFIX})*+$|/(?:{_KEY_FOLDER})/")
_HASH = re.compile(rb"(?<=[:!,])(?:\$[^:,\n]+|[\w./]{13}(?=[:,\n]))")
_GRUB_HASH = re.compile(rb"(?<=grub\.pbkdf2\.sha512\.)\d+\.[0-9A-Fa-f]+\.[0-9A-Fa-f]+")
_DIGEST = re.compile(rb"\{sha256 [0-9a-f]{64}\}")


def is_backup(path: str) -> bool:
    """Return whether the name is one that people, editors and package managers give to a copy set aside."""
    return bool(_BACKUP.search(path))


def stray_suffixes_in(script: str) -> set[str]:
    """Return the backup suffixes that a script spells, except the system's own, as in `passwd-`."""
    return set(_STRAY.findall(script))


def is_shadow(path: str) -> bool:
    return bool(_SHADOW.search(path))


def is_key(path: str, data: bytes = b"") -> bool:
    return bool(_KEY.search(path)) or b"PRIVATE KEY" in data


def fit_to_keep(path: str, data: bytes) -> bytes | None:
    """Nothing of a key. Any other file has a digest in the place of each password hash."""
    if is_key(path, data):
        return None
    return _hashes_in(path).sub(lambda found: _digest(found[0]), data)


def without_grub_hashes(data: bytes) -> bytes:
    return _GRUB_HASH.sub(b"[masked]", data)


def with_hashes_of(path: str, current: bytes, kept: bytes) -> bytes | None:
    """A file as `fit_to_keep` left it, made whole again. None if `current` lacks one of its hashes."""
    hashes = {_digest(found): found for found in _hashes_in(path).findall(current)}
    if not set(_DIGEST.findall(kept)) <= set(hashes):
        return None
    return _DIGEST.sub(lambda digest: hashes[digest[0]], kept)


def _hashes_in(path: str) -> re.Pattern[bytes]:
    return _HASH if is_shadow(path) else _GRUB_HASH


def _digest(password_hash: bytes) -> bytes:
    return b"{sha256 %s}" % hashlib.sha256(password_hash).hexdigest().encode()
