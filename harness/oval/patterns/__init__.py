"""The scanner's Perl-style patterns: run them, and write out what they would match."""
