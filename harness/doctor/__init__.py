"""`harness doctor`: check whether a run could start, and say what to do if not.

No check changes a host, and a failure skips only the checks that depend on it. `checks` has their order,
`local` those that need no login, and `remote` those that run on the target.
"""
