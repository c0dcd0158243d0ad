"""For those who tune a worker or a policy: advice, scores, symptoms and replay, all from the history."""

# Import nothing here. Every `evaluate` loads `tuning.advice`, and the other parts would bring in the store.
