"""Turn results files into stored scans, for `import`, `scan` and a run's first and last scan."""
