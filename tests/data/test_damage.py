"""Files as people save them give the clean result, and damaged ones give an InputError or a sound corpus."""

import io
import json
import random
import re
from contextlib import suppress

import numpy as np
import pytest

from jcrf import InputError
from jcrf.data import _lines, read
from jcrf.data._layout import Layout
from jcrf.data._read import read_labelled
from jcrf.data.formats import _conll
from tests.data.samples import SAMPLES, annotated, content, save, streamed

HABITS = {
    "crlf": lambda text: text.replace("\n", "\r\n"),
    "crlf twice": lambda text: text.replace("\n", "\r\r\n"),
    "bare returns": lambda text: text.replace("\n", "\r"),
    "byte order mark": lambda text: "\ufeff" + text,
    "no final line end": lambda text: text.rstrip("\n"),
    "leading and final blank lines": lambda text: f"\n\n{text}\n \n",
    "trailing blanks": lambda text: re.sub(r'(?<!now"")(?<!now""\n)\n', " \t\n", text),
    "repeated blank lines": lambda text: re.sub(r"\n\n(?!please)", "\n\n \n\n", text),
}
DEBRIS = [*(bytes([byte]) for byte in b'\n\t\r ",;:\\#_-.0[]{}\0\xff'), b"\n\n", b"1e999", b"null", b"-DOCSTART-"]


@pytest.mark.parametrize("name", SAMPLES)
def test_habits_of_saving_do_not_change_the_data(tmp_path, name):
    clean = content(read(save(tmp_path, name, SAMPLES[name])))
    for habit, change in HABITS.items():
        text = change(SAMPLES[name])
        if name == "a.crfsuite":  # there a space is part of the attribute before it
            text = text.replace(" \t\n", "\t\n")
        path = save(tmp_path, name, text)
        assert content(read(path)) == streamed(path, Layout()) == clean, habit
    for written, named in [("utf-16", "utf-16"), ("cp1252", "cp1252"), ("utf-8-sig", "utf-8")]:
        assert content(read(save(tmp_path, name, SAMPLES[name], written), encoding=named)) == clean


@pytest.mark.parametrize(
    ("name", "old", "new"), [("a.conll", " ", "\t"), ("a.conll", " ", "  "), ("a.conllu", "\t", " ")]
)
def test_tabs_or_spaces(tmp_path, name, old, new):
    clean = content(read(save(tmp_path, name, SAMPLES[name])))
    assert content(read(save(tmp_path, name, SAMPLES[name].replace(old, new)))) == clean


@pytest.mark.parametrize("name", SAMPLES)
def test_where_blocks_end_does_not_change_the_result(tmp_path, monkeypatch, name):
    path = save(tmp_path, name, SAMPLES[name].replace("\n", "\r\n"))
    corpus, layout = read_labelled(path, Layout())
    outputs = set()
    for size in (1, 2, 7, 30, 1000):
        monkeypatch.setattr(_lines, "_READ_SIZE", size)
        assert streamed(path, layout) == content(corpus)
        outputs.add(annotated(path, layout, prediction="x"))
    assert len(outputs) == 1


def test_fields_found_among_the_bytes_equal_those_split_from_the_text():
    rng, layout = random.Random(0), Layout("conll", ("word", "pos", "label"))
    pieces = ["a", "b", "é", "東", "\xa0", "\x0c", "\ud800", "%s", "x#", "1234567"]

    def line():
        fields = ["".join(rng.choices(pieces, k=rng.randint(1, 3))) for _ in range(3)]
        return rng.choice(["", " "]) + rng.choice([" ", "\t", " \t"]).join(fields) + rng.choice(["", "", "\t"])

    lines = [rng.choice(["", " ", "-DOCSTART- x O"]) if rng.random() < 0.1 else line() for _ in range(2000)]
    block = _lines.Block("\n".join([*lines, "a b c"]), "a.conll", first_line=9)
    sheet = _conll.parse(block, layout)
    rows = {9 + i: re.findall("[^ \t]+", line) for i, line in enumerate([*lines, "a b c"])}
    rows = {number: row for number, row in rows.items() if row and row[0] != "-DOCSTART-"}
    assert list(map(list, zip(*sheet.columns.values(), strict=True))) == list(rows.values())
    assert sheet.rows.lines.tolist() == list(rows)


def test_fields_are_appended_as_by_joining_each_line():
    lines, added = ["100% %s", "", "é\xff \ud800", "# kept", "%"], [["%d", "b", "c"], ["x", "%%", "東"]]
    text, rows = "\n".join(lines) + "\n", [0, 2, 4]
    for row, *fields in zip(rows, *added, strict=True):
        lines[row] = "\t".join([lines[row], *fields])
    assert _conll.appended(text, np.array(rows), added, "\t") == "\n".join(lines) + "\n"


def damaged(data, count):
    rng = random.Random(0)
    yield from (data[:end] for end in range(0, len(data), 1 + len(data) // 200))
    for _ in range(count):
        copy = bytearray(data)
        for _ in range(rng.randint(1, 3)):
            at = rng.randrange(len(copy) + 1)
            copy[at : at + rng.choice([0, 1, 1, 5])] = rng.choice([b"", rng.randbytes(1), rng.choice(DEBRIS)])
        yield bytes(copy)


def check(path, layout):
    """Returns whether the file was read. Any error but an InputError that names the file fails the test."""
    with suppress(InputError):
        annotated(path, layout, prediction="x").encode()
    try:
        corpus = read(path)
    except InputError as error:
        assert str(error).startswith(str(path))
        return False
    for values in [*corpus.columns.values(), corpus.token_labels, corpus.attributes, corpus.vectors, corpus.lines]:
        assert values is None or len(values) == corpus.num_tokens
    assert corpus.lengths.all() and all(label and isinstance(label, str) for label in corpus.token_labels)
    assert corpus.vectors is None or not np.isinf(corpus.vectors).any()
    return True


@pytest.mark.parametrize("name", SAMPLES)
def test_cut_and_corrupted_text_gives_only_clear_errors(tmp_path, name):
    _, layout = read_labelled(save(tmp_path, name, SAMPLES[name]), Layout())
    outcomes = {check(save(tmp_path, name, data), layout) for data in damaged(SAMPLES[name].encode(), 300)}
    assert outcomes == {True, False}


@pytest.mark.parametrize("write", [np.savez, np.savez_compressed])
def test_a_cut_or_corrupted_archive_never_gives_other_numbers(tmp_path, write):
    write(file := io.BytesIO(), vectors=np.eye(3), labels=["a", "b", "a"], lengths=[2, 1])
    clean = content(read(save(tmp_path, "a.npz", file.getvalue())))
    for data in damaged(file.getvalue(), 300):
        path = save(tmp_path, "a.npz", data)
        assert not check(path, Layout()) or content(read(path)) == clean


@pytest.mark.parametrize("name", [name for name in SAMPLES if name.endswith("jsonl")])
def test_json_of_the_wrong_shape_gives_only_clear_errors(tmp_path, name):
    _, layout = read_labelled(save(tmp_path, name, SAMPLES[name]), Layout())
    first = json.loads(SAMPLES[name].split("\n")[0])
    values = [None, True, 0, 10**400, 1.5, "", "a", [], [[]], [None], [1], ["a", ""], [[1], 2], {}, [{}], [[0, 3, []]]]
    outcomes = set()
    for key in ("tokens", "tags", "text", "spans", "label", "vectors", "weight"):
        for value in values:
            for record in (first | {key: value}, {key: value}):
                outcomes.add(check(save(tmp_path, name, json.dumps(record) + "\n" + SAMPLES[name]), layout))
    assert outcomes == {True, False}
