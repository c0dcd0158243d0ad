"""Turn a rule's OVAL results into typed requirements: what the host must be like for the rule to pass.

Start at `ways.ways_to_pass`. A failing rule goes through four steps:

    tree            the result trees behind the rule's result
    blame           the tests in them whose result must change, for each way to pass
    failing_tests   each such test, traced through sets, filters and variables to items on the host
    requirements    what each item must be like, with what was found

This package writes no sentences, and its values are as the scan found them: whole, and with their secrets.
Mask them before showing or storing them, as `harness.explain` does. A test may have a hundred thousand
items, so requirements are built one at a time, on demand. The only limits are on searches (for ways,
examples and duplicate lines) and on cross products, and each is named where it applies.

`footprint`, `absences`, `applicability` and `before_boot` answer other questions from the same trees.
"""
