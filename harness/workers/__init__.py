"""Whatever writes a fix or decides about a stuck rule."""
