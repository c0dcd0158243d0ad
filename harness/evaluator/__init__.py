"""Evidence in, recorded verdict out. Needs no VM."""
