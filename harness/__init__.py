"""Keep or revert OpenSCAP fixes by health, then rule, then journal."""
