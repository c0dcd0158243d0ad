"""Fix scripts: derive one from a rule's results, and foresee whether one would lock the harness out."""
