"""The overnight run. Each of these calls the next:

    fleet       the targets
    run         one target: start or resume, the rules, the closing check
    scheduler   which rule is next
    rule        one rule: ask the workers, obey the architect
    attempt     one fix: apply, collect, judge, and save or revert

Each step is first committed to the event log, from which `recovery` takes up a run that broke off.
"""
