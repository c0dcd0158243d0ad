"""A digest of what the scanner saw, which is the same for two scans of an unchanged host."""

import hashlib
import json
from collections.abc import Sequence

from harness.scap.oval import OvalItem, Test

_VERSION = "scan1"
_HEX_DIGITS = 16
# These differ from scan to scan on a host that nobody changed.
_TIMES = {"a_time", "c_time", "m_time", "chg_lst", "last_login", "start_time", "exec_time"}
_PROCESS_IDS = {"pid", "ppid", "session_id"}
_SIZES = {"size", "space_used", "space_left", "space_left_for_unprivileged_users"}
_VOLATILE = _TIMES | _PROCESS_IDS | _SIZES
_UNORDERED = ("dependency", "mount_options")


def digest_of(tests: Sequence[Test]) -> str | None:
    """Led by its version, since it is stored. None if the tests have no recorded items."""
    items = set()
    for test in tests:
        for item in test.items:
            if item.fields:
                items.add(_canonical(item))
    if not items:
        return None
    digest = hashlib.sha256("\n".join(sorted(items)).encode()).hexdigest()
    return f"{_VERSION}:{digest[:_HEX_DIGITS]}"


def _canonical(item: OvalItem) -> str:
    fields: dict[str, Sequence[str]] = {}
    for name, values in item.fields.items():
        if name in _UNORDERED:
            fields[name] = sorted(values)
        elif name not in _VOLATILE:
            fields[name] = values
    return json.dumps(fields, sort_keys=True)
