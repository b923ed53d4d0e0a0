"""What holds for any corpus: it survives writing, the order of columns and files, and any damage."""

import json
import random
import sys
from itertools import islice

import numpy as np
import pytest

from jcrf.data import Corpus, read
from jcrf.data._corpus import flatten
from jcrf.data._layout import Layout
from jcrf.data._parts import Part, Tagged
from jcrf.data._pipeline import stream
from jcrf.data._read import read_labelled
from jcrf.data.formats._output import written
from jcrf.data.spans._layers import with_spans
from jcrf.schemes import Span
from tests.data import fuzz
from tests.data.formats.test_layouts import table
from tests.data.samples import SAMPLES, save

PIECES = ["a", "Bé", "東", "🙂", "7", ",", ";", '"', "'", "#", "|", "\\", "=", "/", "\u3000x", "word", "label", "O"]


def random_corpus(rng):
    """With spans that nest and cross."""
    lengths = [rng.randint(3, 7) for _ in range(rng.randint(2, 6))]
    words = ["w" * rng.randint(0, 1) + "".join(rng.choices(PIECES, k=2)).lstrip() for _ in range(sum(lengths))]
    spans = [
        [Span(*sorted(rng.sample(range(length + 1), 2)), rng.choice(["PER", "x-y"])) for _ in range(rng.randint(1, 3))]
        for length in lengths
    ]
    return with_spans(Corpus(np.array(lengths), {"word": words}), spans)


@pytest.mark.parametrize(
    ("format", "options"),
    [
        ("conll", {"columns": ["word", "label", "_"]}),
        ("conllu", {"label": "gold"}),
        ("jsonl", {}),
        ("csv", {}),
        ("tsv", {}),
    ],
)
def test_a_corpus_that_is_written_is_read_back_equal(tmp_path, format, options):
    for seed in range(40):
        corpus = random_corpus(random.Random(seed))
        records = [{"tokens": words} for words in corpus.sentences]
        tagged = Tagged(Part(corpus), {"prediction": ["O"] * corpus.num_tokens}, records.copy, format=format)
        again = read(save(tmp_path, f"a.{format}", written(tagged)), **options)
        assert (again.sentences, again.labels, again.spans) == (corpus.sentences, corpus.labels, corpus.spans), seed


@pytest.mark.parametrize("format", ["word_tag", "segmented", "crfsuite"])
def test_labels_that_are_written_in_place_are_read_back_equal(tmp_path, format):
    for seed in range(40):
        rng = random.Random(seed)
        words = [[f"a{rng.choice(PIECES[:9])}b" for _ in range(rng.randint(2, 5))] for _ in range(3)]
        lines = {
            "word_tag": [" ".join(f"{word}/X" for word in row) for row in words],
            "segmented": list(map(" ".join, words)),
            "crfsuite": ["".join(f"X\t{word}\n" for word in row) for row in words],
        }
        [part] = stream(save(tmp_path, "a", "\n".join(lines[format]) + "\n"), Layout(format), is_whole=True)
        choices = [["S"], ["B", "E"]] if format == "segmented" else [["N:1"], ["V\\"], ["é"]]
        labels = []
        for length in part.corpus.lengths:
            row = [rng.choice(choices[:1])[0]]
            while len(row) < length:
                row += rng.choice([each for each in choices if len(row) + len(each) <= length])
            labels.append(row)
        text = written(Tagged(part, {"prediction": flatten(labels)}, format="same"))
        again = read(save(tmp_path, "b", text), format)
        assert (again.sentences, again.labels) == (part.corpus.sentences, labels), seed


def by_name(paths):
    """The sequences in no order, with each input under its name."""
    corpus, layout = read_labelled(paths, Layout())
    numbers = dict(zip(layout.numeric, corpus.vectors.T.tolist(), strict=True))
    fields = dict(sorted({**corpus.columns, **numbers, "label": corpus.token_labels}.items()))
    return list(fields), sorted(zip(*map(corpus.split, fields.values()), strict=True))


@pytest.mark.parametrize("seed", range(20))
def test_the_order_of_columns_and_of_files_does_not_matter(tmp_path, seed):
    rng = random.Random(seed)
    files = [
        [
            {"id": 10 * s + t, "sentence_id": s, "word": f"w{rng.randrange(9)}", "pos": rng.choice("NVA")}
            | {"size": rng.random(), "pitch": rng.random(), "tag": rng.choice(["O", "B-X", "B-Y"])}
            for s in range(rng.randint(1, 3))
            for t in range(rng.randint(2, 5))
        ]
        for _ in range(3)
    ]

    def saved(name, rows, keys, format):
        if format == "jsonl":
            return save(
                tmp_path, f"{name}.jsonl", "\n".join(json.dumps({key: row[key] for key in keys}) for row in rows)
            )
        cells = [[row[key] for key in keys] for row in rows]
        return save(tmp_path, f"{name}.{format}", table(",".join(keys), cells, "\t" if format == "tsv" else ","))

    keys = list(files[0][0])
    plain = [saved(f"plain{i}", rows, keys, "csv") for i, rows in enumerate(files)]
    mixed = [saved(i, rows, rng.sample(keys, 7), rng.choice(["csv", "tsv", "jsonl"])) for i, rows in enumerate(files)]
    assert by_name(rng.sample(mixed, 3)) == by_name(plain)
    assert by_name(plain)[0] == ["label", "pitch", "pos", "size", "word"]


@pytest.mark.parametrize("parser", fuzz.SEEDS)
def test_any_file_gives_a_corpus_or_an_input_error(tmp_path, parser):
    assert set(islice(fuzz.outcomes(parser, tmp_path, seed=0), 150)) == {True, False}


def repeated(name, times):
    """A sample, with its body repeated under its header."""
    if name == "a.ann":
        return "".join(f"T{i}\tPER {48 * i} {48 * i + 8}\tIda Berg\n" for i in range(times))
    lines = SAMPLES[name].splitlines(True)
    num_above = {"rows.csv": 1, "lists.csv": 1, "a.tsv": 1, "webanno.tsv": 2}.get(name, 0)
    return "".join(lines[:num_above] + lines[num_above:] * times)


GROWING = [
    *("a.conll", "a.conllu", "tokens.jsonl", "spans.jsonl", "classes.jsonl", "a.crfsuite", "a.seg"),
    *("rows.csv", "lists.csv", "a.tsv", "a.pubtator", "webanno.tsv", "a.ann"),
]


@pytest.mark.parametrize("name", GROWING)
def test_ten_times_as_much_takes_at_most_ten_times_as_many_calls(tmp_path, name):
    def calls(times):
        save(tmp_path, "a.txt", fuzz.TEXT * times)
        path = save(tmp_path, name, repeated(name, times))
        events = []
        sys.setprofile(lambda *_: events.append(None))
        try:
            read(path)
        finally:
            sys.setprofile(None)
        return len(events)

    calls(1)  # the imports
    assert calls(300) < 10.5 * calls(30)
