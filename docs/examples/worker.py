"""A worker that mends modes, and says why it leaves all else alone.

To append a finding's `example` would often pass, and as often do nothing or harm: the line may fall under a
`Match`, lose to another file, or stand in the wrong place of a PAM stack. The `derive` worker minds all that.
"""

import json
import sys
from shlex import quote

brief = json.load(sys.stdin)
findings = brief["explanation"]["findings"] if brief["explanation"] else []
nearest = [finding for finding in findings if finding["option"] == 0]

commands = []
for finding in nearest:
    if finding["cause"] == "wrong_mode" and finding["path"]:
        # A finding holds text from the host, so every piece is quoted. chmod would follow a link.
        path = quote(finding["path"])
        commands.append(f"[ -L {path} ] || chmod -- {quote(finding['value'])} {path}")
script = "\n".join(commands)

if not commands or len(commands) < len(nearest):
    answer = {"hypothesis": "It needs more than a change of mode."}
elif any(attempt["script"] == script for attempt in brief["attempts"]):
    answer = {"hypothesis": "The change of mode has been tried."}
else:
    answer = {"hypothesis": "Only the modes are wrong.", "script": script}
json.dump(answer, sys.stdout)
