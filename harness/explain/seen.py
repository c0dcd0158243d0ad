"""The approach of an attempt that came with no script: what the scanner saw."""

import hashlib
import json
from collections.abc import Sequence

from harness.core.fix import Approach, Basis
from harness.explain.goal import line_of
from harness.explain.modes import mode_of
from harness.explain.places import path_of
from harness.explain.things import thing_of
from harness.explain.wording import field_values, listed, quote, visible
from harness.scap.oval import Item, Outcome, Test

_VERSION = "scan1"
# Times, process ids and counters differ from scan to scan on a host that nobody changed.
_VOLATILE = {
    *("a_time", "c_time", "m_time", "chg_lst", "last_login", "start_time", "exec_time"),
    *("pid", "ppid", "session_id", "size", "space_used", "space_left", "space_left_for_unprivileged_users"),
}


def approach_of(tests: Sequence[Test], telling: Sequence[Test]) -> Approach | None:
    """A digest of the items of `tests`. The summary is drawn from `telling`, those that decided."""
    items = sorted({_canonical(item) for test in tests for item in test.items if item.fields})
    if not items:
        return None
    digest = hashlib.sha256("\n".join(items).encode()).hexdigest()[:16]
    seen = [_in_words(test, item) for test in telling or tests for item in _deciding(test)[:3] if item.fields]
    summary = listed(seen, 2) or "nothing where the check looks"
    return Approach(f"{_VERSION}:{digest}", f"the scanner saw {summary}", Basis.SCAN)


def _canonical(item: Item) -> str:
    fields = {
        name: sorted(values) if name in ("dependency", "mount_options") else values
        for name, values in item.fields.items()
        if name not in _VOLATILE
    }
    return json.dumps(fields, sort_keys=True)


def _deciding(test: Test) -> list[Item]:
    return [item for item in test.items if item.outcome is not Outcome.TRUE] or list(test.items)


def _in_words(test: Test, item: Item) -> str:
    thing, path = thing_of(test.object), visible(path_of(item), 80)
    if "text" in item.fields:
        return f"{quote(line_of(item), 80)} in {path}"
    if "uread" in item.fields:
        owner = visible(f"{item.get('user_id')}:{item.get('group_id')}")
        return f"{path} with mode {mode_of(item):04o} and owner {owner}"
    values = field_values(item, "value") or field_values(item, "mount_options")
    name = (
        "a value"
        if test.object.kind == "variable"
        else thing.called(path or visible(item.get(thing.key), 80))
    )
    return f"{name} at {quote(','.join(values), 60)}" if values else name.strip()
