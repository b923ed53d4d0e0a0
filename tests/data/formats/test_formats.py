import io
import json
import re

import numpy as np
import pytest

from jcrf import InputError
from jcrf.data import read
from jcrf.data._layout import Layout
from jcrf.data._read import read_labelled
from jcrf.data.formats import _npz
from tests.data.samples import SAMPLES, content, save, streamed

ARRAYS = {"vectors": np.arange(6).reshape(3, 2), "labels": ["a", "b", "a"], "lengths": [2, 1]}


@pytest.fixture
def parse(tmp_path):
    return lambda name, text=None, /, **options: read(save(tmp_path, name, text or SAMPLES[name]), **options)


def lines(*records):
    return "".join(json.dumps(record) + "\n" for record in records)


def archive(**arrays):
    np.savez(file := io.BytesIO(), **{name: each for name, each in (ARRAYS | arrays).items() if each is not None})
    return file.getvalue()


def test_conll_has_no_comments_and_only_ascii_separators(parse):
    assert parse("a.conll").sentences[1] == [("#", "SYM"), ("New", "NNP"), ("York", "NNP")]
    assert parse("a.txt", "\u3000 O\na\u2028b\xa0c A|B\n\x0c ?\n").sentences == [["\u3000", "a\u2028b\xa0c", "\x0c"]]


def test_conll_documents_weights_and_skipped_columns(parse):
    corpus = parse("a", "a x 2 ?\n-DOCSTART-\nb x 0.5 A|B\nc x 0.5 B\n", columns=["word", "_", "weight", "label"])
    assert (corpus.sentences, corpus.labels) == ([["a"], ["b", "c"]], [["?"], ["A|B", "B"]])
    assert (corpus.weights.tolist(), corpus.documents.tolist()) == ([2, 0.5], [0, 1])


def test_conllu_leaves_out_comments_multiword_lines_and_empty_nodes(parse):
    corpus = parse("a.conllu")
    assert (corpus.sentences, corpus.labels) == ([["Zoë", "'s"], ["#"]], [["PROPN", "AUX"], ["SYM"]])
    assert (corpus.lines.tolist(), corpus.documents.tolist()) == ([4, 5, 9], [0, 1])
    assert parse("a.conllu", "1\t10 000\t_\tNUM\t_\t_\t0\troot\t_\t_\n").sentences == [["10 000"]]


@pytest.mark.parametrize(
    "options",
    [
        {"columns": ["form", "lemma", "xpos"]},
        {"columns": ["word", "lemma"], "label": "XPOS"},
        {"columns": ["word", "lemma", "label"], "label": "xpos"},
        {"columns": ["_", "word", "lemma", "_", "label"]},
    ],
)
def test_conllu_fields_are_picked_by_name_or_place(parse, options):
    assert content(parse("a.conllu", **options))[0] == {
        "word": ["Zoë", "'s"],
        "lemma": ["zoë", "be"],
        "label": ["NNP", "VBZ"],
        "weight": 1,
    }


def test_relatives_of_conllu(parse):
    assert parse("a.iob2").labels == [["B-PER", "O"], ["O"]]
    assert (parse("a.conllup").sentences, parse("a.conllup").labels) == ([["Zoë"], ["Go"]], [["PROPN"], ["VERB"]])
    cupt = "# global.columns = ID FORM UPOS PARSEME:MWE\n1\tgive\tVERB\t1:VPC\n2\tup\tADP\t1\n"
    assert parse("a.cupt", cupt, label="parseme:mwe").labels == [["1:VPC", "1"]]


def test_jsonl_tokens_with_vectors_weights_and_other_columns(parse):
    assert content(parse("tokens.jsonl")) == [
        {"word": ["Zoë", "ran"], "label": ["B-PER", "O"], "vectors": [[1, 2], [3, 4.5]], "weight": 2},
        {"word": ["Go"], "label": ["O"], "vectors": [[0, -1]], "weight": 1},
    ]
    text = lines({"Words": ["a b"], "pos": ["X"], "chunk": [3], "text": "a b"}, {"words": [], "pos": [], "chunk": []})
    corpus = parse("a.jsonl", text, columns=["word", "pos"], label="chunk")
    assert (corpus.sentences, corpus.labels) == ([[("a b", "X")]], [["3"]])


@pytest.mark.parametrize(
    "spans",
    [
        {"spans": [{"start": 5, "end": 13, "label": "LOC"}], "tokens": [{"text": "To"}]},
        {"spans": [[5, 13, "LOC"]], "tokens": ["To", "😀", "New York", "."]},
        {"spans": [[5.0, 13.0, "LOC"]]},
        {"entities": [[4, 13, "LOC"], [4, 13, "LOC"]]},
        {"entities": [{"start_offset": 5, "end_offset": 13, "label": "LOC"}]},
        {"ents": [{"begin": 5, "end": 13, "type": "LOC", "text": "New York"}]},
        {"label": [{"start": 5, "end": 13, "labels": ["LOC"]}]},
    ],
)
def test_jsonl_spans_give_bio(parse, spans):
    corpus = parse("a.jsonl", lines({"text": "To 😀 New York.", **spans}, {"text": "No", "spans": []}))
    assert corpus.labels == [["O", "O", "B-LOC", "I-LOC", "O"], ["O"]]
    assert (corpus.texts[0], corpus.offsets[3].tolist()) == ("To 😀 New York.", [9, 13])


def test_jsonl_classification(parse):
    assert content(parse("classes.jsonl"))[1] == {"text": ["Go, now"], "label": ["order"], "weight": 1}
    assert parse("a.jsonl", lines({"body": "x y", "stars": 0}), text="body", label="stars").labels == [["0"]]
    assert parse("a.jsonl", lines({"vectors": [1, 2], "label": True})).vectors.tolist() == [[1, 2]]


def test_crfsuite_reads_what_crfsuite_does(parse, caplog):
    assert parse("a.crfsuite", "O\tw=:\tlast= \n").attributes == [{"w=": 1, "last= ": 1}] and "a space" in caplog.text
    corpus = parse("a.crfsuite", "O\tw=a\nO\tw=http://a.b\tt=12:30pm\tu=1:2:3\tv=::\n")
    assert corpus.attributes[1] == {"w=http": 0, "t=12": 30, "u=1": 2, "v=": 1}
    assert ":2: the value in 'w=http://a.b' is not a number" in caplog.text and "4 such" in caplog.text


def test_crfsuite_escapes_values_and_repeats(parse):
    assert content(parse("a.crfsuite")) == [
        {"label": ["B", "O"], "attributes": [{"w=Zoë": 1, "length": 3}, {"w=:": 1, "path=a\\b": -0.5}], "weight": 2},
        {"label": ["O"], "attributes": [{"w=Go": 2}], "weight": 1},
    ]


def test_segmented_text_gives_characters(parse):
    corpus = parse("a.seg", "我\u3000喜欢  图书馆\n")
    assert (corpus.columns, corpus.labels) == ({"word": list("我喜欢图书馆")}, [list("SBEBME")])


def test_tables(parse):
    assert parse("a.csv").columns == {"text": ["Zoë ran", 'Go, "now"\n\nplease', '5" disk']}
    assert parse("a.csv").lines.tolist() == [2, 3, 6]
    assert parse("numbers.csv").vectors.tolist() == [[1.5, 2], [-3, 400]]
    assert content(parse("a.tsv"))[1] == {"text": ['"Go" now'], "label": ["order"], "weight": 0.5}
    assert parse("a.tsv", 'text\tlabel\n"a\tb\nc"\tx\n', format="csv").columns == {"text": ["a\tb\nc"]}
    assert parse("a.csv", "x;y;Class\n1,5;2;a\n").vectors.tolist() == [[1.5, 2]]
    assert parse("a.csv", "x,y,z,label\n1,2,3,a\n", columns=["z", "x"]).vectors.tolist() == [[3, 1]]
    assert len(parse("a.csv", f"text,label\n{'a' * 200_000},x\n").columns["text"][0]) == 200_000


@pytest.mark.parametrize(
    ("text", "options"),
    [
        ("text;label\na, b, c;x\n", {}),
        ('Reviews, 2024\n\n Text , LABEL,,\n,,,\n"a, b, c", x,,\n', {}),
        ("Label\ntext\tlabel\na, b, c\tx\n", {}),
        ('sep=;\n"label";"text"\n"x";"a, b, c" \n', {}),
        (',review,label\n0,"a, b, c",x\n', {}),
        ("My, own, title;\nBody;id;Stars\na, b, c;1;x\n", {"text": "body", "label": "stars"}),
        ('x,"a, b, c"\n', {"columns": ["label", "text"]}),
        ("x;a, b, c\n", {"columns": ["label", "text"]}),
        ('text,label\n"a, b, c",x\n', {"columns": ["label", "text"]}),
    ],
)
def test_tables_as_spreadsheets_save_them(parse, text, options):
    assert content(parse("a.CSV", text, **options)) == [{"text": ["a, b, c"], "label": ["x"], "weight": 1}]


def test_a_model_finds_its_numeric_columns_in_any_order(tmp_path):
    _, layout = read_labelled(save(tmp_path, "a.csv", "x,y,label\n1,2,a\n"), Layout())
    assert streamed(save(tmp_path, "b.csv", "note,Y,X\nhi,2,1\n"), layout) == [{"vectors": [[1, 2]], "weight": 1}]


def test_npz(parse):
    assert content(parse("a.npz", archive(words=[b"x", b"y", b"z"], labels=[1, 0, 1], weight=[2, 3])))[1] == {
        "word": ["z"],
        "label": ["1"],
        "vectors": [[4, 5]],
        "weight": 3,
    }


def test_npz_is_streamed_in_parts_with_no_labels_needed(tmp_path, monkeypatch):
    monkeypatch.setattr(_npz, "_BLOCK_TOKENS", 2)
    path = save(tmp_path, "a.npz", archive(labels=None))
    assert [each["vectors"] for each in streamed(path, Layout())] == [[[0, 1], [2, 3]], [[4, 5]]]


def test_npz_past_the_limit_is_not_unpacked(parse, monkeypatch):
    monkeypatch.setattr(_npz, "MAX_BYTES", 100)
    with pytest.raises(InputError, match="past the limit"):
        parse("a.npz", archive())


@pytest.mark.parametrize("name", SAMPLES)
def test_a_stored_layout_reads_the_same_whatever_the_file_is_called(tmp_path, name):
    corpus, layout = read_labelled(save(tmp_path, name, SAMPLES[name]), Layout())
    stored, path = Layout.restore(json.loads(json.dumps(layout._asdict()))), save(tmp_path, "new", SAMPLES[name])
    again, same = read_labelled(path, stored)
    assert (content(again), same) == (content(corpus), layout)
    assert streamed(path, stored) == content(corpus)


def spanned(*spans):
    return "\n" + lines({"text": "New Yorkers", "spans": spans})


MISTAKES = [
    ("a", "a O\nb c O\nd O\n", {}, ":2: has 3 columns where most lines have 2"),
    ("a", "word tag\na O\n", {"label": "tags"}, "has no column 'tags'; did you mean 'tag'"),
    ("a", "a O\n#b\n\n#c\nd O\ne O\n", {}, ":2: has 1 columns"),
    ("a", b"a O\rb O\r\xe9 O\r", {}, ":3: these bytes are not utf-8"),
    ("a.gz", "a O\n", {}, "cannot be read: Not a gzipped file"),
    ("a.zip", "a O\n", {}, "unpack it"),
    ("a", b"a O\n\xe9 O\n", {}, ":2: these bytes are not utf-8"),
    ("a", "a O\n".encode("utf-16-le"), {}, "UTF-16"),
    ("a", "\n \n", {}, "holds no data"),
    ("a", "a O\n", {"encoding": "zlib"}, "unknown encoding"),
    ("a", "a O\n", {"format": "jsonlines"}, "did you mean 'jsonl'"),
    ("a", "a O\n", {"columns": ["word", "tag"]}, "no column is named label"),
    ("a", "a O\n", {"columns": ["_", "label"]}, "no input column"),
    ("a", "a 1 O\nb 2 O\n", {"columns": ["word", "weight", "label"]}, ":2: the weight must be the same"),
    ("a.iob2", "1\ta\tO\n1\tb\tO\n", {}, ":2: the token is numbered '1', not 2; is a blank line missing?"),
    ("a.iob2", "a O\n", {}, "data.format conll"),
    ("a.iob2", "1\ta\t_\n", {}, "tag is always _"),
    ("a.conllu", "1\ta\ta\tX\n", {}, ":1: has 4 fields, not 10"),
    ("a.conllu", SAMPLES["a.conllu"], {"label": "xpox"}, "did you mean 'xpos'"),
    ("a.conllu", SAMPLES["a.conllu"], {"columns": ["word", "upos", "label"]}, "both an input and the label"),
    ("a.jsonl", spanned([0, 8, "LOC"]), {}, ":2: the span 0-8 ('New York') cuts the token 'Yorkers' at 4-11"),
    ("a.jsonl", spanned([1, 3, "LOC"]), {}, "cuts the token 'New' at 0-3"),
    ("a.jsonl", spanned([4, 12, "A"]), {}, "outside the text's 11 characters"),
    ("a.jsonl", spanned([3, 4, "A"]), {}, "holds no token"),
    ("a.jsonl", spanned({"start": 0, "end": 3, "label": "A", "text": "Old"}), {}, "says 'Old' but covers 'New'"),
    ("a.jsonl", spanned([0, 3]), {}, "a span needs a start, an end and a label"),
    ("a.jsonl", '[\n{"text": "a"},\n{"text": a}\n]', {}, ":3: is not JSON"),
    ("a.json", '[{"text": "a", "label": "x"},', {}, "the array is cut off"),
    ("a.json", '[{"text": "a", "label": "x"}, {"label": "y"}]', {}, ":1, object 2: has no tokens or text"),
    ("a.jsonl", lines({"text": "a b c", "label": ["x", "y"]}), {}, ":1: has several classes"),
    ("a.jsonl", lines({"tokens": ["a"], "tags": [2]}), {"label_names": ["O", "B"]}, "names only 0 to 1"),
    ("a.csv", "tokens,tags\n['a'],['O']\n['a'],['O']\n['a' ... 'b'],['O']\n", {}, ":4: 'tokens' is not a whole list"),
    ("a.csv", "walk,x,label\n1,2,a\n", {"sequence": "wlak"}, "has no column 'wlak'; did you mean 'walk'"),
    (
        "a.csv",
        'seq,x,label\n1,"1,200.5",a\n1,"1,300.5",a\n',
        {},
        ":2: '1,200.5' in the column 'x' is not a plain number",
    ),
    ("a", "a O\n", {"sequence": "walk"}, "data.sequence is for a table"),
    ("a.parquet", "a", {}, "cannot be read as Parquet"),
    ("a.jsonl", "[" * 100_000, {}, ":1: is not JSON"),
    ("a.jsonl", lines({"tokens": ["a"], "tags": ["O", "O"]}), {}, ":1: has 1 tokens, but 2 values of 'label'"),
    ("a.jsonl", lines({"tokens": ["a"], "tags": ["O"]}, {"tokens": ["b"]}), {}, ":2: has no label"),
    ("a.jsonl", lines({"tokens": ["\ud800"], "tags": ["O"]}), {}, "surrogate"),
    ("a.jsonl", lines({"vectors": [[float("nan")]], "tags": ["O"]}), {}, "finite numbers"),
    ("a.jsonl", lines({"vectors": [1], "label": 1}, {"vectors": [1, 2], "label": 1}), {}, ":2: has vectors of 2"),
    ("a.jsonl", lines({"text": "a", "label": "x", "weight": -1}), {}, ":1: the weight '-1'"),
    ("a.crfsuite", "O\tw=a\nO\tw:1e999\n", {}, ":2: the value in 'w:1e999' is not a finite number"),
    ("a.crfsuite", "O w=a\n", {}, ":1: the label and attributes need tabs"),
    ("a.seg", "我喜欢\n", {}, ":1: is not segmented"),
    ("a.csv", "text,label\na, b,x\n", {}, ":2: has 3 cells, but the table has 2 columns"),
    ("a.csv", 'text,label\na,x\n"b,x\nc,y\n', {}, ":3: a quoted cell is not closed"),
    ("a.csv", "text,label\na,\n", {}, ":2: has no label"),
    ("a.csv", "text,stars\na,1\n", {}, "has no column 'label'"),
    ("a.csv", "text,Text,label\na,b,x\n", {}, "two columns named 'text'"),
    ("a.csv", "x,y,label\n1,,a\n", {}, "the column 'y' has no number"),
    ("a.csv", "x;y;label\n1,5;1.234;a\n", {}, ":2: '1.234' in the column 'y'"),
    ("a.csv", "review,class\na,x\n", {"columns": ["text", "label"]}, "is a header"),
    ("a.tsv", "so good\tyes\nso bad\tno\n", {}, "if the file has no header"),
    ("a.tsv", 'text\tlabel\n"a\nb"\tx\n', {}, "set data.format=csv"),
    ("a.tsv", "word\tlabel\nNew\tx\n", {}, "name such a column in data.sequence"),
    ("a.npz", archive(labels=np.array(["a", 1, None], object)), {}, "Python objects, which are never loaded"),
    ("a.npz", archive(lengths=[2, 2]), {}, "must add up to the 3 vectors"),
    ("a.npz", archive(lengths=None), {}, "has no array 'lengths'"),
    ("a.npz", archive(labels=[0.5, 1, 2]), {}, "'labels' must hold 3 strings or integers"),
    ("a.npz", archive(vectors=[[0], [1], [np.inf]]), {}, "sequence 1, token 0: the vector holds NaN or infinity"),
    ("a.npz", archive()[:-30], {}, "is damaged"),
]


@pytest.mark.parametrize(("name", "text", "options", "message"), MISTAKES, ids=[case[-1] for case in MISTAKES])
def test_a_mistake_is_named_with_its_place(parse, tmp_path, name, text, options, message):
    with pytest.raises(InputError, match=re.escape(message)) as error:
        parse(name, text, **options)
    assert str(error.value).startswith(str(tmp_path / name))


@pytest.mark.parametrize("name", ["a", "a.npz"])
def test_a_missing_file_is_named(tmp_path, name):
    with pytest.raises(InputError, match=f"{name}: cannot be read: No such file"):
        read(tmp_path / name)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"columns": "word label"}, "must be a list of names"),
        ({"columns": ["word", "word"]}, "names 'word' twice"),
        ({"roles": {"a": "inptu"}}, "did you mean 'input'"),
        ({"overlaps": "first"}, "one of keep, longest"),
    ],
)
def test_a_mistake_in_an_argument_is_named(options, message):
    with pytest.raises(InputError, match=message):
        read("a.txt", **options)
