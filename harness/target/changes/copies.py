"""Copies and digests of a host's files."""

import io
import os
import re
import tarfile
from collections.abc import Sequence

from harness.core import private_files
from harness.core.delta import FileRecord, FileType
from harness.target.connections import Connection

LARGEST_COPY = 256 << 10
_ALL_COPIES = 128 << 20
# Nobody knows beforehand what a fix will change, so these are copied before it runs.
_CONFIGURATION = re.compile(
    rb"/etc/(?!selinux/.*/(?:policy|active)/)"
    rb"|/boot/(?:grub2?/[^/]+$|loader/)"
    rb"|/(?:root|home/[^/]+)/\.(?:[^/]+|ssh/[^/]+)$"
    rb"|/usr/share/pam-configs/|/var/lib/pam/|/var/spool/cron/"
    rb"|/usr/(?:local/)?lib/(?:(?:sysctl|modprobe|tmpfiles|pam)\.d/|systemd/(?:system/|[^/]+\.conf))"
)
# tar exits 1 if a file changes as it is read.
_FETCH = "tar -c --null --no-recursion --hard-dereference --ignore-failed-read -P -T - -f - || [ $? = 1 ]"
_DIGESTS = "xargs -0 sha256sum --zero -- || true"


def is_configuration(path: bytes) -> bool:
    return bool(_CONFIGURATION.match(path))


def can_be_copied(path: bytes, record: FileRecord) -> bool:
    is_key = private_files.is_key(path.decode(errors="replace"))
    return record.type is FileType.FILE and record.size <= LARGEST_COPY and not record.is_log and not is_key


def fetch(connection: Connection, paths: Sequence[bytes]) -> dict[bytes, bytes]:
    """Raises TargetFailed. One that has gone meanwhile is left out."""
    if not paths:
        return {}
    completed = connection.shell(_FETCH, stdin=b"\0".join(paths), timeout=300, cap=_ALL_COPIES)
    found = {}
    with tarfile.open(fileobj=io.BytesIO(connection.require(completed, "copy files").stdout)) as archive:
        for member in archive:
            if member.isfile() and (file := archive.extractfile(member)):
                found[os.fsencode(member.name)] = file.read()
    return found


def digests(connection: Connection, paths: Sequence[bytes]) -> dict[bytes, str]:
    if not paths:
        return {}
    completed = connection.shell(_DIGESTS, stdin=b"\0".join(paths), timeout=120)
    return {line[66:]: line[:64].decode() for line in completed.stdout.split(b"\0")[:-1]}
