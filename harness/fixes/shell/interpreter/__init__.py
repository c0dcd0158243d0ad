"""From a syntax tree to the steps that may change the host."""
