"""The only code that touches a host."""
