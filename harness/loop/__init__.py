"""The overnight run. Its state is one `state.Run`, and its steps are functions that take it.

Each of these calls the next:

    fleet       the targets
    run         one target: start or resume, the rules, the closing check
    scheduler   which rule is next; `group` fixes several rules at once
    rule        one rule: ask the workers (`proposals`), obey the architect
    attempt     one fix: apply, check, judge, and keep or revert

A `Run` holds these:

    log         the events, each committed before anything relies on it
    guard       the only way to change the host; it has the `checkpoints`, and watches `health`
    scans       the latest result of each rule

When something goes wrong:

    recovery    brings the host back to a checkpoint, from any state in `core.host_state`
    reapply     puts back the accepted fixes that a checkpoint lacks
    bisect      finds the accepted fix behind a failure that showed later, as in `closing`

`undo` takes a fix off a host, under the same guard and the same checks.
"""
