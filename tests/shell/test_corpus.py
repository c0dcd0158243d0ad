import json

from harness.shell import approach_of
from tests.corpus import CORPUS, needs_corpus


@needs_corpus
def test_every_pair_of_the_corpus_gets_its_answer():
    pairs = [json.loads(line) for line in (CORPUS / "approaches.jsonl").read_text().splitlines()]
    wrong = [
        pair["why"]
        for pair in pairs
        if (approach_of(pair["a"]).fingerprint == approach_of(pair["b"]).fingerprint) != pair["same"]
    ]
    assert pairs
    assert wrong == []
