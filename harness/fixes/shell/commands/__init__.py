"""What we know of programs: how they take arguments, what they print, and when they only read."""
