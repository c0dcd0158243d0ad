"""Results files in, whole scans out: for `harness import`, and for the first and last scan of a run."""
