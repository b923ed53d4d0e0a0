import csv
import io
import random
from types import SimpleNamespace

import numpy as np
import pytest

from jcrf import InputError
from jcrf.data import Corpus, _lines, read
from jcrf.data._corpus import MAX_LENGTH
from jcrf.data._layout import Layout
from jcrf.data._pipeline import stream
from jcrf.data._read import read_labelled
from jcrf.data.formats import _table
from jcrf.data.formats._conll import columns
from jcrf.data.text._raw import from_lines
from jcrf.data.text._tokenizer import CHARACTERS
from tests.data.samples import SAMPLES, annotated, save, streamed


@pytest.fixture
def pipe(monkeypatch):
    """Standard input that delivers these writes, and fails if it is read further, where a real pipe would hang."""

    def deliver(*writes):
        remaining = [text.encode() for text in writes]
        buffer = SimpleNamespace(read1=lambda size: remaining.pop(0))
        monkeypatch.setattr("sys.stdin", SimpleNamespace(buffer=buffer))

    return deliver


def tagged(tmp_path, name, text, layout=None):
    return annotated(save(tmp_path, name, text), layout or Layout(), extra1="-0.5", prediction="P")


@pytest.mark.parametrize(
    ("name", "writes", "inputs"),
    [
        ("a.conll", ["a X\nb", " Y\n", "\n"], ["a", "b"]),
        ("a.conll", ["a X\n", "-DOCSTART-\n"], ["a"]),
        ("a.iob2", ["# c\n1\ta\n", "\n"], ["a"]),
        ("spans.jsonl", ['{"text": "a b"}\n'], ["a", "b"]),
        ("spans.jsonl", ['{"tokens": ["a b"]}\n'], ["a b"]),
        ("classes.jsonl", ['{"text": "a b"}\n'], ["a b"]),
        ("a.crfsuite", ["\ta\n\n"], [{"a": 1}]),
        ("a.seg", ["我们\n"], ["我", "们"]),
        ("a.csv", ["Title\n", "text\n", '"a\n', 'b"\n'], ["a\nb"]),
        ("a.tsv", ["text\n", '"a\n'], ['"a']),
    ],
)
def test_a_sequence_with_no_labels_is_yielded_as_soon_as_it_is_whole(tmp_path, pipe, name, writes, inputs):
    _, layout = read_labelled(save(tmp_path, name, SAMPLES[name]), Layout())
    pipe(*writes)
    corpus = next(stream(None, layout)).corpus
    assert (corpus.attributes or next(iter(corpus.columns.values())), corpus.token_labels) == (inputs, None)


def test_a_runaway_sequence_is_refused_without_reading_on(pipe):
    pipe("a\n\n", *["a\n" * (MAX_LENGTH // 4)] * 5)
    with pytest.raises(InputError, match=r"standard input:3: .* past the limit of 1,000,000"):
        list(stream(None, Layout()))


@pytest.mark.parametrize(
    ("format", "writes"), [("conll", ["a" * 60] * 2), ("csv", ['text\n"', *["a" * 60 + "\n"] * 2])]
)
def test_a_runaway_line_or_cell_is_refused_without_reading_on(pipe, monkeypatch, format, writes):
    monkeypatch.setattr(_lines, "MAX_LINE", 100)
    monkeypatch.setattr(_table, "MAX_LINE", 100)
    pipe(*writes)
    with pytest.raises(InputError, match="past the limit of 100 characters"):
        list(stream(None, Layout(format)))


def test_blocks_are_bounded_and_keep_their_line_numbers(tmp_path):
    blocks = list(stream(save(tmp_path, "a", f"{'a' * 97} O\n\n" * 12_000), Layout()))
    assert len(blocks) == 3 and max(len(part.sheet.original[0].text) for part in blocks) < 530_000
    assert np.concatenate([part.corpus.lines for part in blocks]).tolist() == list(range(1, 24_000, 2))


def test_columns_may_not_change_between_blocks(pipe):
    pipe("a O\n\n", "b\n\n")
    with pytest.raises(InputError, match="standard input:3: has 1 columns"):
        list(stream(None, Layout("conll", ("word", "label"))))


def test_the_first_block_settles_whether_there_are_labels(pipe):
    pipe("a bc\n", "de\n", "")
    assert [each["label"] for each in streamed(None, Layout("segmented"))] == [["S", "B", "E"], ["?", "?"]]


def test_conll_keeps_its_lines_and_separator(tmp_path):
    assert tagged(tmp_path, "a", "-DOCSTART- O\n\na  O \n\n\nb O") == "-DOCSTART- O\n\na  O -0.5 P\n\n\nb O -0.5 P\n"
    assert tagged(tmp_path, "a", "a\tO\r\n\r\n") == "a\tO\t-0.5\tP\n\n"
    assert tagged(tmp_path, "a", "\n\n") == "\n\n"


def test_a_table_keeps_its_cells_and_formulas_stay_text(tmp_path):
    output = tagged(tmp_path, "a.csv", 'Title\n=id;text\n-1;=1+1\n;\n2;"@a;\nb"\n+3;-x\n')
    assert list(csv.reader(io.StringIO(output), delimiter=";")) == [
        ["'=id", "text", "extra1", "prediction"],
        ["-1", "'=1+1", "-0.5", "P"],
        ["2", "'@a;\nb", "-0.5", "P"],
        ["+3", "'-x", "-0.5", "P"],
    ]


def test_other_formats_are_written_as_columns(tmp_path):
    assert tagged(tmp_path, "a.jsonl", '{"tokens": ["a b"], "tags": ["O"]}') == "a_b\tO\t-0.5\tP\n\n"
    assert tagged(tmp_path, "a.crfsuite", "\tw=a\n") == "_\t-0.5\tP\n\n"


def test_columns_can_be_read_back_whatever_the_tokens(tmp_path):
    rng, parts = random.Random(0), ["", " ", "\t", "\n", "\r", "\0", "\ufeff", "\u3000", "\u2028", "-DOCSTART-", "#"]
    words = ["\ufeff", *("".join(rng.choices(parts, k=2)) for _ in range(599))]
    corpus = Corpus(np.array([3, 0] * 200), {"word": words}, token_labels=["B-Job title"] * 600)
    again = read(save(tmp_path, "a", columns(corpus, [words[::-1]])), checks=False)
    assert again.lengths.tolist() == [3] * 200
    assert again.columns["col1"] == ["B-Job_title"] * 600


@pytest.mark.parametrize(
    ("text", "tokens"),
    [
        ("“Ada\u2019s” 1,000.5 km-long O'Shea.", "“ Ada \u2019s ” 1,000.5 km - long O ' Shea ."),
        ("iPhone在東京です。", "iPhone 在 東 京 で す 。"),
        ("हिन्दी भाषा। cafe\u0301", "हिन्दी भाषा । cafe\u0301"),
        ("서울에 می\u200cروم", "서울에 می\u200cروم"),
        ("น้ำ\u200bดี", "น้ ำ ดี"),
        ("👩🏽\u200d💻🇳🇱🇧🇪!", "👩🏽\u200d💻 🇳🇱 🇧🇪 !"),
    ],
)
def test_raw_text_in_any_script(text, tokens):
    corpus = from_lines([" ", text], None, "")
    assert corpus.sentences == [[], tokens.split()]
    assert [text[begin:end] for begin, end in corpus.offsets] == tokens.split()


def test_raw_characters():
    assert from_lines(["ab\u3000 京"], None, "", CHARACTERS, column="c").columns == {"c": ["a", "b", "京"]}


def test_only_a_file_that_marks_documents_has_marked_ones(tmp_path):
    plain = save(tmp_path, "a.txt", "a X\n\nb Y\n")
    marked = save(tmp_path, "b.txt", "c X\n\nd Y\n\n-DOCSTART- O\n\ne X\n")
    corpus, _ = read_labelled([plain, marked], Layout())
    assert corpus.documents.tolist() == [0, 0, 1, 1, 2]
    assert corpus.marked_documents.tolist() == [-1, -1, 1, 1, 2]
    assert corpus.take(np.array([4, 0])).marked_documents.tolist() == [2, -1]


@pytest.mark.parametrize(
    ("format", "marker", "token"), [("conll", "-DOCSTART-", "a X"), ("conllu", "# newdoc", "1 a X")]
)
def test_a_stream_keeps_marked_documents_whole_on_request(tmp_path, monkeypatch, format, marker, token):
    monkeypatch.setattr("jcrf.data._lines._READ_SIZE", 32)
    layout = Layout(format, keeps_documents=True)
    sentences = f"{token}\n\n" * 20
    [part] = stream(save(tmp_path, "a", f"{marker}\n{sentences}" * 2), layout)
    assert part.corpus.marked_documents.tolist() == [0] * 20 + [1] * 20
    assert len(list(stream(save(tmp_path, "a", sentences), layout))) > 1
