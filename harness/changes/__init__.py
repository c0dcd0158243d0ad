"""What follows from the record of what a fix really did: diffs to show, and a script that undoes it."""
