"""One attempt: evidence in, recorded verdict out.

    inputs        evidence that is given as arguments and files
    collect       evidence that is collected from a target, with every check that follows a fix
    evaluate      the verdict, and then its explanation
    record        the attempt's place in the history, and any payload for the architect

A run takes these steps, and so does `harness evaluate` (`api`). With `--scan` that did not run the fix
itself, so `watch` and `other_rules` work out what the fix changed, and which rules it broke.
"""
