"""From a rule's OVAL results to typed requirements: what the host must be like for the rule to pass.

Start at `ways.ways_to_pass`. A failing rule goes through four steps:

    tree            the result trees behind the rule's result
    blame           the criteria in them that must turn, for each way to a pass
    failing_tests   each such test, traced through sets, filters and variables to items on the host
    requirements    what each item must be like, with what was found (`of_lines` and `of_resources`)

There are no sentences here, and values are as the scan found them: whole, and with their secrets. Whoever
shows or stores them masks them first, as `harness.explain` does. A test may have a hundred thousand items,
so requirements are made one at a time, as they are asked for. The only bounds are on searches (for
ways, examples and rival lines) and on cross products, each named where it applies.

`footprint`, `absences`, `applicability` and `digest` answer other questions from the same trees.
"""
