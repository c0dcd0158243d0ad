"""Tools for tuning a worker or a policy from the history: advice, scores, symptoms and replay."""

# Import nothing here. Every `evaluate` loads `tuning.advice`, and the other modules would bring in the store.
