"""An architect that takes the payload's recommendation, and plans a pivot from what the scanner wanted."""

import json
import sys

payload = json.load(sys.stdin)
findings = payload["explanation"]["findings"] if payload["explanation"] else []
steps = [f"In {finding['place']}: {finding['wanted']}." for finding in findings if finding["option"] == 0]

if payload["recommendation"] != "PIVOT":
    reply = {"decision": payload["recommendation"]}
elif steps:
    reply = {"decision": "PIVOT", "plan": " ".join(["Do exactly this.", *steps])}
else:
    reply = {"decision": "ESCALATE", "plan": "The scanner does not say what it wants."}
json.dump(reply, sys.stdout)
