"""A fuzzer for the parsers: `python -m tests.data.fuzz SECONDS [PARSER...]` gives each that much processor time."""

import logging
import random
import re
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import numpy as np

from jcrf import InputError
from jcrf.data import read, read_uai
from jcrf.data._layout import Layout
from jcrf.data._parts import Tagged
from jcrf.data._pipeline import stream
from jcrf.data._scored import read_scored
from jcrf.data._summary import summary
from jcrf.data.formats._output import written
from tests.data.formats.test_layouts import FILES, MISREAD
from tests.data.samples import SAMPLES, save
from tests.data.spans.test_spans import ANNOTATIONS, PUBTATOR, TEXT, WEBANNO

_ALL = SAMPLES | FILES | MISREAD


def _with_endings(*endings):
    return {name: text for name, text in _ALL.items() if name.endswith(endings) and "webanno" not in name}


SEEDS = {
    "conll": _with_endings(".conll", ".txt", ".bio"),
    "conllu": _with_endings(".conllu", ".conllup", ".iob2"),
    "jsonl": _with_endings(".jsonl", ".json"),
    "table": _with_endings(".csv", ".tsv"),
    "crfsuite": _with_endings(".crfsuite"),
    "segmented": _with_endings(".seg"),
    "word_tag": {"a.pairs": MISREAD["slashes.txt"], "b.pairs": "a|N|B-X b|V|O\nc|N|O\n"},
    "brat": {"a.ann": ANNOTATIONS + "T5\tX 0 3;14 18\tIda Bern\nR1\tAt Arg1:T1 Arg2:T2\n"},
    "pubtator": {"a.pubtator": PUBTATOR},
    "webanno": {"a.tsv": WEBANNO},
    "uai": {"a.uai": "MARKOV\n2\n2 3\n2\n1 0 # one\n2 0 1\n2\n0.5 1e-3\n6\n1 2 3 4 0 6\n"},
}
DEBRIS = [
    *'\n\t\r ",;:|^\\#_-.*?0[]{}\0🙂²',
    *("\n\n", "1e999", "null", "true", "-1", "9" * 20, "[]", "{}", '""', "[[]]", "-DOCSTART-", "\\ud800", "NaN"),
    *(
        "label",
        "text",
        "word",
        "tokens",
        "weight",
        "vectors",
        "spans",
        "prediction",
        "sent",
        "id",
        "O",
        "B-X",
        "annotation_id",
    ),
]


def mutated(text, rng):
    """With a few words, marks or lines removed, repeated or replaced."""
    pieces = rng.choice([re.findall(r'"[^"]*"|\w+|\W', text), re.findall(r"\w+|\W", text), text.splitlines(True)])
    for _ in range(rng.randint(1, 3)):
        at = rng.randrange(len(pieces) + 1)
        pieces[at : at + rng.choice([0, 1, 1, 1, 4])] = [
            rng.choice(["", rng.choice(DEBRIS), rng.choice(pieces or [""])])
        ]
    return "".join(pieces)


def outcome(path, format):
    """Whether the file gives a sound corpus. It is also tagged and scored. Only an InputError may stop those."""
    if path.suffix == ".uai":
        with suppress(InputError):
            return bool(read_uai(path))
        return False
    with suppress(InputError):
        for part in stream(path, Layout(format)):
            written(Tagged(part, {"prediction": ["x"] * part.corpus.num_tokens}))
    with suppress(InputError):
        read_scored(path, Layout(format), (path, Layout(format)))
    try:
        corpus = read(path, format)
    except InputError:
        return False
    for values in [*corpus.columns.values(), corpus.token_labels, corpus.attributes, corpus.vectors, corpus.lines]:
        assert values is None or len(values) == corpus.num_tokens
    assert corpus.lengths.all() and all(label and isinstance(label, str) for label in corpus.token_labels)
    assert corpus.vectors is None or not np.isinf(corpus.vectors).any()
    for spans, length in zip(corpus.spans, corpus.lengths, strict=True):
        assert all(0 <= span.begin < span.end <= length for span in spans)
    return bool(summary("train", corpus, Layout(format)))


def outcomes(parser, folder, seed):
    """Without end."""
    rng = random.Random(seed)
    save(folder, "a.txt", TEXT) if parser == "brat" else None
    while True:
        name, text = rng.choice(list(SEEDS[parser].items()))
        path = save(folder, name, changed := mutated(text, rng))
        try:
            yield outcome(path, "word_tag" if parser == "word_tag" else None)
        except Exception as error:
            error.add_note(f"{name}: {changed!r}")
            raise


if __name__ == "__main__":
    logging.disable()
    for parser in sys.argv[2:] or SEEDS:
        with tempfile.TemporaryDirectory() as folder:
            end = time.process_time() + float(sys.argv[1])
            found = []
            for is_read in outcomes(parser, Path(folder), seed=1):
                found.append(is_read)
                if time.process_time() > end:
                    break
        print(f"{parser}: {sum(found):,} read, {len(found) - sum(found):,} refused", flush=True)
