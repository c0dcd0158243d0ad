"""One file reads the same however it was saved, and binary data never reads as text."""

from pathlib import Path

import pytest

from harness import config
from harness.errors import HarnessError
from harness.readers.health import read_health
from harness.readers.journal import read_entries
from harness.readers.source import read_script
from harness.scap.results import read_results
from harness.scap.slicing import DataStream
from tests import samples

SCRIPT = "#!/bin/sh\necho 'accès réservé' > /etc/issue\n"
ARF = samples.results("before").read_text().replace("Server", "Sérveur")
LOG = "Nov  4 22:13:29 web01 app: données\nNov  4 22:13:30 web01 app: again\n"


@pytest.fixture(params=["", "\ufeff"], ids=["unmarked", "bom"])
def mark(request):
    return request.param


@pytest.fixture(params=["utf-8", "utf-16-le", "utf-16-be", "utf-32-le", "utf-32-be"])
def save(request, mark):
    return lambda text: (mark + text).encode(request.param)


@pytest.mark.parametrize("line_end", ["\n", "\r\n", "\r"])
def test_text_files(save, line_end):
    def saved(text):
        return save(text.replace("\n", line_end))

    assert read_script(saved(SCRIPT)) == SCRIPT
    assert read_entries(saved(LOG)) == read_entries(LOG.encode())
    assert read_health(saved("HEALTHY\nall well\n")).ok
    Path("harness.toml").write_bytes(saved('[target]\nname = "é"\n'))
    assert config.load().target.name == "é"


def test_an_exported_journal_that_was_saved_as_text(save):
    export = "__CURSOR=s=1\nMESSAGE=données\nPRIORITY=3\n\n"
    assert [entry.message for entry in read_entries(save(export))] == ["données"]


def test_nothing_is_guessed_about_a_latin_1_script():
    saved = SCRIPT.encode("latin-1")
    assert read_script(saved).encode(errors="surrogateescape") == saved


@pytest.mark.parametrize("script", ["cat >mail <<E\nTo: ann\r\nE\n", "sed -i 's/\r//' f"])
def test_a_carriage_return_is_text_in_a_script_that_was_saved_with_lf(script):
    assert read_script(script.encode()) == script


def test_a_wide_script_that_is_cut_short_is_refused():
    with pytest.raises(HarnessError, match="cut short"):
        read_script(SCRIPT.encode("utf-16")[:-1])


def test_a_carriage_return_inside_a_line_is_kept():
    assert read_script(b"sed -i 's/\r//' f\r\n") == "sed -i 's/\r//' f\n"


@pytest.mark.parametrize("data", [bytes(range(256)), b"\0\xff\xfe\1\0x", b"x\0yz\0", b"\0\0\0\x18ftyp\0\1"])
@pytest.mark.parametrize("read", [read_script, read_entries])
def test_binary_data_is_not_taken_for_wide_characters(read, data):
    with pytest.raises(HarnessError, match="binary data"):
        read(data)


@pytest.mark.parametrize("size", [1, 3, 4096])
def test_a_log_that_starts_with_a_hole(size):
    assert read_entries(bytes(size) + LOG.encode()) == read_entries(LOG.encode())
    assert read_entries(bytes(size)) == []


@pytest.mark.parametrize("declared", ["UTF-8", "UTF-16"])
def test_xml_has_one_digest_whatever_it_declares(save, declared):
    assert read_results(save(ARF.replace("UTF-8", declared, 1))).digest == read_results(ARF.encode()).digest


def test_xml_in_a_declared_code_page_has_that_digest_too():
    latin = ARF.replace("UTF-8", "ISO-8859-1", 1).encode("latin-1")
    assert read_results(latin).digest == read_results(ARF.encode()).digest


def test_content_reaches_the_scanner_as_utf_8(save):
    content, tailoring = "<data-stream-collection>é</data-stream-collection>", "<Tailoring>é</Tailoring>"
    whole = DataStream(save(content), save(tailoring)).whole
    assert (whole.content, whole.tailoring) == (content.encode(), tailoring.encode())


def test_a_doctype_is_refused_in_every_encoding(save):
    with pytest.raises(HarnessError, match="DOCTYPE"):
        read_results(save('<?xml version="1.0"?><!DOCTYPE a [<!ENTITY e "pass">]><a>&e;</a>'))
