"""A worker that mends modes and adds settings of sshd, and leaves all else alone.

To append any finding's `example` would often pass, and as often do nothing or harm: the line may fall under a
`Match`, lose to another file, or stand in the wrong place of a PAM stack. So know each format that you edit.
"""

import json
import sys
from shlex import quote

SSHD_CONFIG = "/etc/ssh/sshd_config"


def command_for(finding):
    """A finding holds text from the host, so every piece is quoted."""
    path, example = finding["path"], finding["example"]
    if finding["cause"] == "wrong_mode" and path:
        return f"[ -L {quote(path)} ] || chmod -- {quote(finding['value'])} {quote(path)}"
    if path == SSHD_CONFIG and example and not finding["example_has_placeholder"] and not finding["line"]:
        # At the top, since sshd takes the first value. Writing into the file keeps its mode and label.
        prepend = f'old=$(cat {path}); printf "%s\\n" {quote(example)} "$old" >{path}'
        return f'[ "$(head -n 1 {path})" = {quote(example)} ] || {{ {prepend}; }}'
    return None


brief = json.load(sys.stdin)
findings = brief["explanation"]["findings"] if brief["explanation"] else []
nearest = [finding for finding in findings if finding["option"] == 0]
commands = [command_for(finding) for finding in nearest]
script = "\n".join(filter(None, commands))

if not commands or None in commands:
    answer = {"hypothesis": "It needs an edit that this worker cannot make safely."}
elif any(attempt["script"] == script for attempt in brief["attempts"]):
    answer = {"hypothesis": "Its one fix has been tried."}
else:
    wanted = "; ".join(f"{finding['wanted']} in {finding['place']}" for finding in nearest)
    answer = {"hypothesis": f"The scanner wants {wanted}.", "script": script}
json.dump(answer, sys.stdout)
