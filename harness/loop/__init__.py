"""The overnight run, its recovery and its final check."""
