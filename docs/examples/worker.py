"""A worker that does just what the scanner's findings ask for: lines, modes and owners."""

import json
import sys
from shlex import quote

TOOLS = {"wrong_mode": "chmod", "wrong_owner": "chown", "wrong_group": "chgrp"}


def commands(finding):
    """A finding holds text from the host, so every piece is quoted."""
    path, line, example = finding["path"], finding["line"], finding["example"]
    if not path or finding["example_has_placeholder"]:
        return
    if finding["cause"] in TOOLS and finding["value"]:
        yield f"{TOOLS[finding['cause']]} -- {quote(finding['value'])} {quote(path)}"
    if line and (example or finding["cause"] == "forbidden_line"):
        yield f'kept=$(grep -vF -e {quote(line)} {quote(path)}); printf "%s\\n" "$kept" > {quote(path)}'
    if example:
        yield f"printf '%s\\n' {quote(example)} >> {quote(path)}"


brief = json.load(sys.stdin)
findings = brief["explanation"]["findings"] if brief["explanation"] else []
nearest = [finding for finding in findings if finding["option"] == 0]
script = "\n".join(command for finding in nearest for command in commands(finding))
if script and all(attempt["script"] != script for attempt in brief["attempts"]):
    wanted = "; ".join(f"{finding['wanted']} in {finding['place']}" for finding in nearest)
    json.dump({"hypothesis": f"The scanner wants {wanted}.", "script": script}, sys.stdout)
