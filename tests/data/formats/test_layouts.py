"""The same three sentences, as other tools and data sets write them."""

import bz2
import csv
import gzip
import io
import json
import lzma
import re

import numpy as np
import pytest
import yaml

from jcrf import InputError
from jcrf.data import read
from jcrf.data._layout import Layout
from jcrf.data._read import read_labelled
from tests.data.samples import SAMPLES, content, save, streamed

WORDS = [["Ida", "Berg", "saw", "Bern", "."], ["That", "class", "left", "San", "Remo"], ["Run", ",", "Ugo"]]
TAGS = [["B-PER", "I-PER", "O", "B-LOC", "O"], ["O", "O", "O", "B-LOC", "I-LOC"], ["O", "O", "B-PER"]]
SPANS = [[(0, 8, "PER"), (13, 17, "LOC")], [(16, 24, "LOC")], [(6, 9, "PER")]]
NAMES = ["O", "B-PER", "I-PER", "B-LOC", "I-LOC"]
TEXTS = [" ".join(words) for words in WORDS]
NUMBERS = [list(map(NAMES.index, tags)) for tags in TAGS]
TOKENS = [(s, i, word, TAGS[s][i]) for s, words in enumerate(WORDS) for i, word in enumerate(words)]


def columns(line, above=""):
    """`line` and `above` are formats, of the sentence `s`, the token's number `n`, the word `w` and the tag `t`."""
    rows = (
        (above + "\n") * (above != "" and i == 0) + line + "\n" * (1 + (i + 1 == len(WORDS[s]))) for s, i, *_ in TOKENS
    )
    return "".join(row.format(s=s, n=i + 1, w=w, t=t) for row, (s, i, w, t) in zip(rows, TOKENS, strict=True))


def table(header, rows, delimiter=","):
    csv.writer(file := io.StringIO(), delimiter=delimiter).writerows([header.split(","), *rows] if header else rows)
    return file.getvalue()


def objects(make):
    return [make(s) for s in range(3)]


def lines(make, *more):
    return "".join(json.dumps(record) + "\n" for record in [*more, *objects(make)])


def pairs(mark):
    return "".join(" ".join(map(mark.join, zip(*each, strict=True))) + "\n" for each in zip(WORDS, TAGS, strict=True))


def regions(s):
    return [{"start": a, "end": b, "text": TEXTS[s][a:b], "labels": [kind]} for a, b, kind in SPANS[s]]


def task(s):
    result = [*({"value": each, "type": "labels"} for each in regions(s)), {"type": "relation", "from_id": "a"}]
    return {"data": {"body": TEXTS[s]}, "annotations": [{"was_cancelled": True, "result": []}, {"result": result}]}


def prodigy(s):
    spans = [{"start": a, "end": b, "label": kind} for a, b, kind in SPANS[s]]
    return {"text": TEXTS[s], "tokens": [{"text": word} for word in WORDS[s]], "spans": spans, "answer": "accept"}


FILES = {
    "comments.conll": columns("{w} {t}", "# a remark on sentence {s}"),
    "comments as wide as tokens.conll": columns("{w} {t}", "# doc{s}"),
    "comments that end in a label.conll": columns("{w}\t{t}", "# text = vitamin O"),
    "two layers.tsv": columns("{n}\t{w}\t{t}\tO", "#\tsource {s}\t[2021]\t"),
    "numbered.txt": columns("{n} {w} {t}", "# sent_id = {s}"),
    "header.txt": "Token\tNE\n" + columns("{w}\t{t}"),
    "title above a header of its own.txt": "Our sentences\t\n\t\nToken\tNE\n" + columns("{w}\t{t}"),
    "header of its own with the tags first.txt": "NE\tToken\n" + columns("{t}\t{w}"),
    "title.txt": "Our three sentences\n\nword tag\n" + columns("{w} {t}"),
    "header with the tags first.txt": "id tag word\n\n" + columns("{n} {t} {w}"),
    "no header.tsv": columns("{w}\t{t}"),
    "empty rows.tsv": "word\ttag\n" + columns("{w}\t{t}"),
    "mixed line ends.txt": columns("{w} {t}").replace("O\n", "O\r", 1),
    "rows.csv": table("sentence_id,words,labels", [(s, w, t) for s, _, w, t in TOKENS]),
    "first rows.csv": table("Sentence #,Word,Tag", [(f"S: {s}" * (i == 0), w, t) for s, i, w, t in TOKENS]),
    "counters.csv": table(
        ",doc_id,sent,k,token,ner", [(n, s // 2, s % 2, i, w, t) for n, (s, i, w, t) in enumerate(TOKENS)], ";"
    ),
    "text for word.tsv": table("sentence_id,text,label", [(s, w, t) for s, _, w, t in TOKENS], "\t"),
    "whole sentence.csv": table("sentence,word,tag", [(TEXTS[s], w, t) for s, _, w, t in TOKENS]),
    "interleaved.csv": table("sequence,word,tag", [(s, w, t) for s, _, w, t in sorted(TOKENS, key=lambda x: x[1])]),
    "python lists.csv": table("id,tokens,ner_tags", objects(lambda s: (s, WORDS[s], TAGS[s]))),
    "numpy lists.csv": table("tokens,ner_tags", objects(lambda s: (np.array(WORDS[s]), np.array(TAGS[s])))),
    "spaced lists.csv": table("text,labels", objects(lambda s: (TEXTS[s], " ".join(TAGS[s])))),
    "text and list.csv": table("Sentence,Tag", objects(lambda s: (TEXTS[s], TAGS[s]))),
    "label studio.csv": table("id,label,text", objects(lambda s: (s, json.dumps(regions(s)), TEXTS[s]))),
    "label studio.json": json.dumps([{"data": {"text": "Not yet"}, "annotations": []}, *objects(task)], indent=1),
    "label studio min.json": json.dumps(objects(lambda s: {"text": TEXTS[s], "id": s, "ner": regions(s)})),
    "prodigy.jsonl": lines(prodigy, prodigy(0) | {"answer": "reject"}, {"text": "Hm", "answer": "ignore"}),
    "doccano.jsonl": lines(lambda s: {"id": s, "text": TEXTS[s], "label": SPANS[s], "Comments": []}),
    "older doccano.jsonl": lines(lambda s: {"id": s, "data": TEXTS[s], "label": SPANS[s]}),
    "spacy.json": json.dumps(objects(lambda s: [TEXTS[s], {"entities": SPANS[s]}])),
    "title of usual names.csv": "Tags,Words\nmade today\n"
    + table("sent,word,tag", [(s, w, t) for s, _, w, t in TOKENS]),
    "joined.csv": "".join(
        "\ufeff" + table("sent,word,tag", [(s, w, t) for s, _, w, t in TOKENS if s == part]) for part in range(3)
    ),
    "offsets.csv": table("sent,word,start,end,tag", [(s, w, 5 * i, 5 * i + 4, t) for s, i, w, t in TOKENS]),
    "numbered sentences.txt": "sentence_id token_id word tag\n" + columns("{s} {n} {w} {t}"),
    "tags with commas.csv": table("sentence,labels", objects(lambda s: (TEXTS[s], ",".join(TAGS[s])))),
    "tags in a string.jsonl": lines(lambda s: {"text": TEXTS[s], "labels": " ".join(TAGS[s])}),
    "token objects.json": json.dumps([{"sentence_id": s, "word": w, "tag": t} for s, _, w, t in TOKENS], indent=1),
    "tagged.jsonl": lines(
        lambda s: {"text": TEXTS[s], "tokens": WORDS[s], "labels": ["O"] * len(TAGS[s]), "gold": TAGS[s]}
    ),
    "array.json": json.dumps(objects(lambda s: {"tokens": WORDS[s], "tags": TAGS[s]})),
}
MISREAD = {
    "tags first.bio": columns("{t}\t{w}"),
    "tags first.tsv": columns("{t}\t{w}"),
    "empty last column.txt": columns("{w} {t} _"),
    "slashes.txt": pairs("/"),
    "underscores.txt": pairs("_"),
    "conllu.txt": columns("{n}\t{w}\t_\t{t}" + "\t_" * 6, "# sent_id = {s}"),
    "objects.txt": FILES["doccano.jsonl"],
    "array.txt": FILES["label studio.json"],
    "commas.txt": FILES["rows.csv"],
    "quoted.txt": '"word"\t"tag"\n' + columns('"{w}"\t"{t}"'),
    "quoted with a header of its own.txt": '"Token"\t"NE"\n' + columns('"{w}"\t"{t}"'),
    "semicolons.txt": "Token;NE\n" + columns("{w};{t}"),
    "own name.csv": table("satz,word,tag", [(s, w, t) for s, _, w, t in TOKENS]),
    "tabs.txt": FILES["text for word.tsv"],
}


def advice(error):
    return {key: yaml.safe_load(value) for key, value in re.findall(r"data\.(\w+)=([^\s;]*[^\s;,])", str(error))}


def follow(path, **options):
    with pytest.raises(InputError) as error:
        read(path, **options)
    return read(path, **options | advice(error.value))


@pytest.mark.parametrize("name", FILES)
def test_each_layout_gives_the_sentences_and_a_model_reads_it_alike(tmp_path, name):
    corpus, layout = read_labelled(path := save(tmp_path, name, FILES[name]), Layout())
    assert (corpus.sentences, corpus.labels) == (WORDS, TAGS)
    again = streamed(path, Layout.restore(json.loads(json.dumps(layout._asdict()))))
    assert again[-3:] == content(corpus) and all(set(each["label"]) == {"?"} for each in again[:-3])


@pytest.mark.parametrize("name", MISREAD)
def test_a_misreading_is_refused_with_advice_that_works(tmp_path, name):
    corpus = follow(save(tmp_path, name, MISREAD[name]))
    assert (corpus.sentences, corpus.labels) == (WORDS, TAGS)


@pytest.mark.parametrize(
    ("name", "text", "inputs", "labels"),
    [
        (
            "a.txt",
            "spam\twin a prize\nham\tsee you\nham\tlate\n",
            ["win a prize", "see you", "late"],
            ["spam", "ham", "ham"],
        ),
        ("a.csv", "word,label\nrain,noun\nfell,verb\n", ["rain", "fell"], ["noun", "verb"]),
        ("a.csv", "text,label\nso it is,\"['a', 'b']\"\n", ["so it is"], ["['a', 'b']"]),
        ("a.tsv", 'text\tlabel\n"a\nb"\tx\n', ["a\nb"], ["x"]),
        (
            "a.txt",
            "".join(f"{'NV'[i % 2] * 2} w{i}\n" for i in range(12)),
            [f"w{i}" for i in range(12)],
            ["NN", "VV"] * 6,
        ),
        ("a.csv", "text,tags\nso it is,RB PRP VBZ\ngo,VB\n", ["so", "it", "is", "go"], ["RB", "PRP", "VBZ", "VB"]),
        ("a.jsonl", '{"text": "so it is", "label": "RB PRP VBZ"}', ["so", "it", "is"], ["RB", "PRP", "VBZ"]),
        ("a.jsonl", '{"text": "Berners", "spans": [[0, 4, "LOC"]]}', ["Berners"], ["B-LOC"]),
    ],
)
def test_other_advice_works(tmp_path, name, text, inputs, labels):
    corpus = follow(save(tmp_path, name, text))
    assert (*corpus.columns.values(), corpus.token_labels) == (inputs, labels)


@pytest.mark.parametrize(
    ("name", "text", "first"),
    [
        ("a.txt", "# #\n5 CD\n\n# #\n6 CD\n", "#"),
        ("a.txt", "#a HT\nb N\n\n#c HT\nd V\n", "#a"),
        ("a.txt", "class\tNN\nthe\tDT\n", "class"),
        ("a.txt", "word NN\nis VB\n", "word"),
        ("a.csv", "id,sequence,label\n1,ACGT,x\n2,ACGT,x\n3,TTTT,y\n", "ACGT"),
        ("a.csv", "tokens,label\nso good,x\nso bad,y\n", "so good"),
        ("a.csv", "text,label\nso,[pos]\n", "so"),
        ("a.csv", "Tags,Words\ntext,label\nso good,x\n", "so good"),
        ("a.csv", "sent,word,tag\n1,label,O\n1,text,B-X\n", "label"),
        ("a.csv", "text,label\nso good,very positive\n", "so good"),
        ("a.jsonl", '{"text": "so it", "entities": [[0, 2, "X"]], "cats": ["y"]}', "so"),
    ],
)
def test_what_only_looks_like_another_layout_is_read_plainly(tmp_path, name, text, first):
    assert read(save(tmp_path, name, text)).sentences[0][0] == first


def test_a_sparse_last_column_of_other_entities_is_the_label(tmp_path):
    rows = [f"{n} w{n} I-NP {'B-PER' if n == 1 else 'O'}\n" for n in range(1, 9)]
    assert read(save(tmp_path, "a", "".join(rows))).labels[0][:2] == ["B-PER", "O"]


def test_tokens_that_look_like_comments_or_hold_spaces_or_nothing(tmp_path):
    text = "# id 7\tdomain=en\n# _ _ O\nb _ _ O\n\n# id 8\tdomain=en\n#go _ _ B-X\nc _ _ B-X\n"
    assert read(save(tmp_path, "a", text)).columns["word"] == ["#", "b", "#go", "c"]
    assert read(save(tmp_path, "a", "a DT\n\n# #\n5 CD\n\nb NN\n")).labels == [["DT"], ["#", "CD"], ["NN"]]
    assert read(save(tmp_path, "a", "so\tO\n\tO\nSan Remo\tB-LOC\n\nin\tO\n")).sentences == [
        ["so", "", "San Remo"],
        ["in"],
    ]
    assert read(save(tmp_path, "a", "\t1/2/cd ./.\n"), "word_tag").sentences == [["1/2", "."]]


def test_what_a_tool_set_aside_is_counted(tmp_path, caplog):
    read(save(tmp_path, "a.jsonl", FILES["prodigy.jsonl"]))
    assert "a.jsonl:1: an example is rejected or ignored, and is left out (2 in all)" in caplog.text


@pytest.mark.parametrize(
    "record",
    [
        {"text": "so good", "label": ["yes"]},
        {"text": "so good", "accept": ["yes"], "answer": "accept"},
        {"data": {"text": "so good"}, "annotations": [{"result": [{"value": {"choices": ["yes"]}}]}]},
    ],
)
def test_the_tools_export_classes_too(tmp_path, record):
    assert content(read(save(tmp_path, "a.json", json.dumps([record])))) == [
        {"text": ["so good"], "label": ["yes"], "weight": 1}
    ]


def test_offsets_that_a_browser_counted(tmp_path):
    record = {"text": "😀😀 Bern", "label": [{"start": 5, "end": 9, "text": "Bern", "labels": ["LOC"]}]}
    assert read(save(tmp_path, "a.json", json.dumps([record]))).labels == [["O", "O", "B-LOC"]]


@pytest.mark.parametrize(("choice", "labels"), [("widen", ["B-A", "B-C", "B-D"]), ("skip", ["O", "O", "B-D"])])
def test_spans_that_cut_tokens_are_counted(tmp_path, caplog, choice, labels):
    record = {"text": "abcd ef gh", "spans": [[0, 2, "A"], [2, 4, "B"], [6, 7, "C"], [8, 10, "D"]]}
    assert read(save(tmp_path, "a.jsonl", json.dumps(record)), misaligned=choice).labels == [labels]
    assert "cuts a token" in caplog.text and "(3 in all)" in caplog.text


def test_numbered_tags_get_a_note_and_then_their_names(tmp_path, caplog):
    path = save(tmp_path, "a.jsonl", lines(lambda s: {"tokens": WORDS[s], "ner_tags": NUMBERS[s]}))
    assert read(path).labels[2] == ["0", "0", "1"] and "data.label_names" in caplog.text
    assert read(path, label_names=NAMES).labels == TAGS
    assert read(save(tmp_path, "a.jsonl", '{"tokens": ["a", "##b"], "labels": [1, -100]}')).labels == [["1", "?"]]
    path = save(tmp_path, "a.csv", table("tokens,tags", objects(lambda s: (WORDS[s], np.array(NUMBERS[s])))))
    assert read(path, label_names=NAMES).labels == TAGS
    assert read(save(tmp_path, "a.csv", "sent,word,tag\n1,a,1.0\n1,b,0.0"), label_names=NAMES).labels == [
        ["B-PER", "O"]
    ]


def test_parquet_brings_its_label_names_and_may_be_a_plain_table(tmp_path):
    arrow, parquet = pytest.importorskip("pyarrow"), pytest.importorskip("pyarrow.parquet")
    info = {"info": {"features": {"ner_tags": {"feature": {"names": NAMES, "_type": "ClassLabel"}}}}}
    lists = arrow.table({"tokens": WORDS, "ner_tags": NUMBERS}, metadata={"huggingface": json.dumps(info)})
    rows = arrow.Table.from_pylist([{"sentence_id": s, "word": w, "tag": t} for s, _, w, t in TOKENS])
    for each in (lists, rows):
        parquet.write_table(each, path := tmp_path / "a.parquet")
        corpus, layout = read_labelled(path, Layout())
        assert (corpus.sentences, corpus.labels) == (WORDS, TAGS) and streamed(path, layout) == content(corpus)


@pytest.mark.parametrize(("ending", "library"), [(".gz", gzip), (".bz2", bz2), (".XZ", lzma)])
def test_compressed_files_whole_and_cut_off(tmp_path, ending, library):
    for name, text in SAMPLES.items():
        packed = library.compress(text.encode())
        assert content(read(save(tmp_path, name + ending, packed))) == content(read(save(tmp_path, name, text)))
        with pytest.raises(InputError, match="cannot be read"):
            read(save(tmp_path, name + ending, packed[:-9]))


def test_several_files_are_one_set_that_knows_its_places(tmp_path):
    (folder := tmp_path / "[old]").mkdir()
    paths = [save(folder, "1.txt", "a O\n"), save(folder, "2.txt", "\nb O\n-DOCSTART-\nc O\n")]
    for corpus in (read(paths), read(folder / "*.txt")):
        assert (corpus.sentences, corpus.documents.tolist()) == ([["a"], ["b"], ["c"]], [0, 1, 2])
        assert corpus.take(np.array([2])).where(0) == f"{paths[1]}:4"
    assert len(read([paths[0], save(folder, "3.jsonl", FILES["doccano.jsonl"])])) == 4
    with pytest.raises(InputError, match=r"4\.txt:1: has the input columns word, col1"):
        read([paths[0], save(folder, "4.txt", "a b O\n")])
    with pytest.raises(InputError, match="matches no file"):
        read(folder / "*.csv")


def test_a_pattern_skips_folders_but_not_broken_links(tmp_path):
    save(tmp_path, "1.txt", "a O\n")
    (tmp_path / "2.txt").mkdir()
    assert len(read(tmp_path / "*.txt")) == 1
    (tmp_path / "3.txt").symlink_to(tmp_path / "gone")
    with pytest.raises(InputError, match=r"3\.txt: cannot be read: No such file or directory$"):
        read(tmp_path / "*.txt")


@pytest.mark.parametrize("odd", [b"B-PER Ada\nI-PER King\nO met\nB-PER Bo\n", b"caf\xe9 O\n"])
def test_advice_on_one_of_several_files_says_that_a_key_holds_for_all(tmp_path, odd):
    paths = [save(tmp_path, "1.txt", "a O\n"), save(tmp_path, "2.txt", odd)]
    with pytest.raises(InputError, match=r"2\.txt:1: .*holds for all 2 files"):
        read(paths)
    with pytest.raises(InputError) as alone:
        read(paths[1])
    assert "holds for all" not in str(alone.value)


STEPS = np.random.default_rng(0).normal(size=(15, 2)) + np.array([0, 101_325])


@pytest.mark.parametrize(
    ("header", "cells", "options"),
    [
        ("sequence", lambda n: [n // 5], {}),
        ("Series ID,t", lambda n: [f"s{n // 5}", n % 5 * 0.02], {}),
        ("subject,trial,k,row", lambda n: [n // 10, n // 5 % 2, n % 5 + 1, n], {}),
        ("id,timestamp", lambda n: [n // 5, f"2024-01-01 10:{n:02}"], {}),
        ("walk,copy", lambda n: [n // 5 * 7, n // 5], {"sequence": "Walk"}),
    ],
)
def test_time_steps_form_sequences_and_counting_columns_are_no_inputs(tmp_path, header, cells, options):
    text = table(f"{header},x,Pressure (Pa),label", [(*cells(n), *row, "ab"[n % 2]) for n, row in enumerate(STEPS)])
    corpus, layout = read_labelled(save(tmp_path, "a.csv", text), Layout.of(**options))
    assert (corpus.lengths.tolist(), corpus.columns, layout.numeric) == ([5] * 3, {}, ("x", "pressure (pa)"))
    assert np.array_equal(corpus.vectors, STEPS)


def test_rows_stand_alone_unless_a_column_says_otherwise(tmp_path, caplog):
    path = save(tmp_path, "a.csv", table("walk,x,label", [(n // 5, STEPS[n, 0], "ab"[n % 2]) for n in range(15)]))
    assert len(read(path)) == 15 and len(read(path, **advice(caplog.text))) == 3
    assert len(read(path, sequence="file")) == 1
    path = save(tmp_path, "a.csv", "sequence,x,label\n1,2,a\n1,3,b\n")
    assert (len(read(path)), len(read(path, sequence="none"))) == (1, 2)
    assert len(read(save(tmp_path, "a.csv", "doc_id,text,label\n1,so good,a\n1,so bad,b\n"))) == 2
    assert read(save(tmp_path, "a.csv", "index,x,label\n0,7,a\n1,9,b\n")).vectors.tolist() == [[7], [9]]


def test_a_layout_stored_before_sequences_and_comments_reads_as_it_did(tmp_path):
    stored = {
        "format": "csv",
        "columns": ["sequence", "x", "label"],
        "encoding": "utf-8",
        "label": "label",
        "text": None,
    }
    earlier = Layout.restore(stored | {"format": "conll", "columns": ["word", "_", "_", "label"]})
    path = save(tmp_path, "a", "# id 7 domain=en\na _ _ O\n")
    assert streamed(path, earlier)[0]["word"] == read(path, comments=False).columns["word"] == ["#", "a"]
    rows = streamed(save(tmp_path, "a.csv", "sequence,x\n1,2\n1,3\n"), Layout.restore(stored))
    assert [row["vectors"] for row in rows] == [[[1, 2]], [[1, 3]]]


def test_objects_that_are_tokens_need_a_key_for_their_sentences(tmp_path):
    for word in ("word", "text"):
        path = save(tmp_path, "a.json", json.dumps([{"satz": s, word: w, "tag": t} for s, _, w, t in TOKENS]))
        assert read(path, sequence="satz").sentences == WORDS
    with pytest.raises(InputError, match=r"name such a column in data\.sequence"):
        read(save(tmp_path, "a.json", json.dumps([[{"word": "a", "tag": "O"}], [{"word": "b", "tag": "B-X"}]])))
    with pytest.raises(InputError, match="each a token with that key"):
        read(save(tmp_path, "a.json", FILES["array.json"]), sequence="satz")


def test_a_column_file_that_repeats_its_header_is_refused(tmp_path):
    with pytest.raises(InputError, match="a:4: repeats the header"):
        read(save(tmp_path, "a", "word tag\na B-X\n\n" * 2))


def test_a_decimal_comma_needs_semicolons_only_where_it_could_part_thousands(tmp_path):
    assert read(save(tmp_path, "a.tsv", "x\tlabel\n1,000\ta\n2,5\tb\n")).vectors.tolist() == [[1], [2.5]]
    with pytest.raises(InputError, match="'1,000' in the column 'x' is not a plain number"):
        read(save(tmp_path, "a.tsv", "x\tlabel\n1,000\ta\n2\tb\n"))


def test_text_and_numbers_beside_the_words_and_tables_with_no_header(tmp_path):
    corpus = read(save(tmp_path, "a.csv", "sent,Word,POS tag,size,tag\n1,a,N,9.5,O\n1,7,V,8,O\n"))
    assert (corpus.columns, corpus.vectors.tolist()) == ({"word": ["a", "7"], "pos_tag": ["N", "V"]}, [[9.5], [8]])
    path = save(tmp_path, "a.csv", table("", [(s, w, t) for s, _, w, t in TOKENS]))
    assert read(path, columns=["sequence", "word", "label"]).sentences == WORDS


def test_further_tables_are_read_as_the_first(tmp_path):
    paths = [
        save(tmp_path, "a.csv", "seq,x,y,label\n1,1,2,a\n1,5,2,a\n"),
        save(tmp_path, "b.csv", "y,x,seq,label\n4,3,1,a\n"),
    ]
    assert read(paths).vectors.tolist() == [[1, 2], [5, 2], [3, 4]]
