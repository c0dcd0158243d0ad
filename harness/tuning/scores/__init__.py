"""`harness report workers`: how good each worker or model is, and what to change about its prompt."""
