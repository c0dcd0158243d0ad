"""Evidence in, recorded verdict out.

Evidence is collected from a target (`collect`) or given as files (`given`). `evaluate` judges it, `record`
stores the attempt, and `delivery` sends what that raises to the architect. `harness evaluate` (`api`) and a
run both take these steps.
"""
