"""Writing `site.toml`."""

import json
from pathlib import Path

from tests.command import configure
from tests.scans.scanning import ANY_AGE


def waiver(rule, reason="by design", **more):
    return _table("waiver", rule=rule, reason=reason, **more)


def attestation(requirement, status="not_a_finding", evidence="ticket 12", by="ISSM", **more):
    return _table("attestation", requirement=requirement, status=status, evidence=evidence, by=by, **more)


def decide(*tables):
    if not Path("harness.toml").exists():
        configure(ANY_AGE)
    Path("site.toml").write_text("\n".join(tables))


def _table(name, **keys):
    return "\n".join([f"[[{name}]]", *(f"{key} = {json.dumps(value)}" for key, value in keys.items()), ""])
