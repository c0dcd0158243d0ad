import gzip
import json
import tracemalloc

import pytest

from harness.core import evidence
from harness.core.policy import Policy
from harness.errors import HarnessError
from harness.readers.journal import JournalFile, read_entries
from tests.corpus import CORPUS, needs_corpus
from tests.samples import JOURNALS, NOISY

MODES = sorted(JOURNALS.glob("noisy.*"))


def assessed(source, before=b""):
    return evidence.assess_journal(read_entries(source), read_entries(before), Policy())


def as_json(*entries):
    return "".join(json.dumps(entry) + "\n" for entry in entries).encode()


@pytest.mark.parametrize("path", MODES, ids=lambda path: path.suffix)
@pytest.mark.parametrize("ending", [b"\n", b"\r\n"])
def test_every_output_mode_is_detected(path, ending):
    messages = [entry.message for entry in read_entries(path.read_bytes().replace(b"\n", ending))]
    assert len(messages) == (5 if path.suffix == ".cat" else 4)
    assert messages[0] == "Deprecated option UsePrivilegeSeparation"
    assert "cannot open /srv/données\nretrying in 5 s\n" in "\n".join(messages)


@pytest.mark.parametrize("path", MODES, ids=lambda path: path.suffix)
def test_a_cursor_line_and_a_missing_final_newline_add_nothing(path):
    assert read_entries(path.read_bytes() + b"-- cursor: s=1;i=2") == read_entries(path)


@pytest.mark.parametrize(
    ("line", "priority"),
    [
        ("Nov  4 22:13:29 web01 sshd[7]: no: way", None),
        ("Nov  4 22:13:29 sshd[7]: no: way", None),
        ("Nov\xa0 4\xa022:13:29 web01 sshd[7]: no: way", None),
        ("2023-11-14T22:13:29.123456+00:00 web01 sshd: no: way", None),
        ("<38>Nov 14 22:13:29 web01 sshd[7]: no: way", 6),
        ("<35>1 2023-11-14T22:13:29Z web01 sshd 7 - - no: way", 3),
    ],
)
def test_syslog_lines(line, priority):
    (entry,) = read_entries(line.encode())
    assert (entry.source, entry.message, entry.priority) == ("sshd", "no: way", priority)


@pytest.mark.parametrize(
    "text", ["", "\n", "[]", "-- No entries --\n", f"-- Boot {'a' * 32} --\n-- Reboot --\n"]
)
def test_markers_alone_are_a_clean_journal(text):
    assert assessed(text.encode()).status == "clean"


def test_odd_json_fields():
    entries = read_entries(
        as_json(
            {"MESSAGE": None, "PRIORITY": ["6", "2"]},
            {"MESSAGE": ["one", [116, 119, 111]], "PRIORITY": "high"},
            {"PRIORITY": 3},
        )
    )
    assert [(entry.message, entry.priority) for entry in entries] == [
        ("(no message)", 2),
        ("one\ntwo", 6),
        ("(no message)", 3),
    ]


def test_a_line_separator_inside_a_message_does_not_split_it():
    assert len(read_entries('{"MESSAGE":"a\u2028b","PRIORITY":"3"}\n'.encode())) == 1
    assert len(read_entries("Nov  4 22:13:29 web01 app: a\u2028b\n".encode())) == 1


@pytest.mark.parametrize("indent", [None, 2])
def test_a_json_array(indent):
    array = json.dumps([json.loads(line) for line in NOISY.read_text().splitlines()], indent=indent)
    assert read_entries(array.encode()) == read_entries(NOISY)


def test_a_cut_last_line_a_banner_and_utf16_cost_no_whole_entry():
    text = "Authorized use only\n" + NOISY.read_text()[:-30]
    assert read_entries(text.encode("utf-16")) == read_entries(NOISY)[:3]


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (b"LPKSHHRH\0\0\0", "binary journal"),
        (b"\x7fELF\x02\x01\0\0\x03", "binary data"),
        (b'{"__CURSOR":"s=1', "no complete entry"),
        (b"ssh: connect to host web01 port 22: Connection refused\n", "could not read the journal"),
        (b"No journal files were found.\n-- No entries --\n", "could not read the journal"),
    ],
)
def test_what_is_no_journal_is_not_a_clean_one(data, cause):
    with pytest.raises(HarnessError, match=cause):
        read_entries(data)


def test_priority_decides_and_words_do_not():
    journal = assessed(
        as_json({"MESSAGE": "error: 0 failed", "PRIORITY": "6"}, {"MESSAGE": "ok", "PRIORITY": "4"})
    )
    assert [entry.message for entry in journal.noise] == ["ok"]


def test_priority_and_ignore_patterns_come_from_the_policy():
    journal = evidence.assess_journal(
        read_entries(NOISY), [], Policy(journal_priority=3, journal_ignore=("^backup: cannot",))
    )
    assert [entry.source for entry in journal.noise] == ["systemd"]


def test_noise_from_before_is_not_new_whatever_its_pids_times_and_counters():
    before = b"Nov  4 22:13:29 h app[1]: retry 3 of sda1 at 22:13:29 after 15ms\n"
    journal = assessed(
        b"Nov  5 01:00:00 h app[977]: retry 41 of sda1 at 01:00:00 after 2.5s\n"
        b"Nov  5 01:00:00 h app[977]: retry 41 of sdb1 at 01:00:00 after 2.5s\n"
        b"Nov  5 01:00:00 h other[9]: retry 41 of sda1 at 01:00:00 after 2.5s\n",
        before,
    )
    assert (journal.noise_count, journal.old_noise_count) == (2, 1)


def test_a_flood_is_counted_in_full_and_sampled():
    journal = assessed(b"Nov  4 22:13:29 h app: oops\n" * 5000)
    assert (journal.noise_count, len(journal.noise)) == (5000, evidence.SAMPLE_SIZE)


@needs_corpus
def test_corpus_journals():
    counts = {path.name: assessed(path).noise_count for path in (CORPUS / "journal").iterdir()}
    assert [counts.pop(name) for name in ("noentries.short", "info-only.json", "noisy.cat")] == [0, 0, 6]
    assert set(counts.values()) == {5}


def test_the_nuls_that_a_crash_leaves_in_a_log_cost_no_entry():
    assert len(read_entries(b"Nov  4 22:13:29 h a: one\n\0\0\0Nov  4 22:14:00 h a: two\n")) == 2


def test_a_complaint_about_another_address_is_new():
    assert assessed(b"cannot bind 10.0.0.2", before=b"cannot bind 10.0.0.1").status == "noisy"


@pytest.mark.parametrize("path", MODES, ids=lambda path: path.suffix)
def test_a_long_journal_loses_no_entry_between_its_blocks(path):
    times = 400_000 // path.stat().st_size
    journal = JournalFile(path.read_bytes() * times)
    assert (list(journal), journal.warnings) == (read_entries(path) * times, [])


@pytest.mark.parametrize("indent", [None, 2])
def test_nor_does_a_long_json_array(indent):
    entries = [{"MESSAGE": f'}}, {{"{number}', "PRIORITY": "3"} for number in range(10_000)]
    journal = JournalFile(json.dumps(entries, indent=indent).encode())
    assert [entry.message for entry in journal] == [entry["MESSAGE"] for entry in entries]
    assert journal.warnings == []


@pytest.mark.parametrize(
    "path", [path for path in MODES if path.suffix != ".cat"], ids=lambda path: path.suffix
)
def test_lines_that_cannot_be_read_are_counted(path):
    whole = path.read_bytes()
    journal = JournalFile(whole + b'what is this?\n{"MESSAGE": "cut o\n' + whole)
    assert len(list(journal)) == 8
    assert [(warning.code, warning.message[:7]) for warning in journal.warnings] == [
        ("journal_lines_unreadable", "2 lines")
    ]


@pytest.mark.parametrize("line", [b"Nov  4 22:13:29 h app: " + b"oops " * 200 + b"\n", b"no end " * 150])
def test_a_flood_is_never_in_memory_as_a_whole(line, monkeypatch):
    monkeypatch.setattr("harness.readers.journal.ENTRY_LIMIT", 1 << 16)
    flood = gzip.compress(line * 20_000)
    tracemalloc.start()
    try:
        assert evidence.assess_journal(JournalFile(flood), [], Policy()).status == "noisy"
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert peak < len(line) * 10_000
