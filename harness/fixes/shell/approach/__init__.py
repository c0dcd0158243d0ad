"""From the steps of a script to its changes, its fingerprint and its summary."""
