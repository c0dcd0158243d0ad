"""Real inputs that hold other people's text, and so live beside the checkout and not in it."""

import os
from pathlib import Path

import pytest

CORPUS = Path(os.environ.get("HARNESS_CORPUS") or Path(__file__).parents[2] / "shared" / "corpus")
DEBIAN_13 = CORPUS.parent / "content" / "ssg-debian13-ds.xml.xz"

NO_CORPUS = "no corpus; set HARNESS_CORPUS to its folder"
needs_corpus = pytest.mark.skipif(not CORPUS.is_dir(), reason=NO_CORPUS)
