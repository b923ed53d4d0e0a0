"""Spans stay spans: from labelling tools' exports, brat, PubTator and WebAnno."""

import json

import pytest

from jcrf import InputError
from jcrf.data import read
from tests.data.advice import each_reading
from tests.data.formats.test_layouts import table
from tests.data.samples import save

TEXT = "Ida Berg left Bern.\nThe Port of Thun hired her.\n"
ANNOTATIONS = "T1\tPER 0 8\tIda Berg\nT2\tLOC 14 18\tBern\nT3\tORG 24 36\tPort of Thun\nT4\tLOC 32 36\tThun\n"
ENTITIES = [[("Ida Berg", "PER"), ("Bern", "LOC")], [("Port of Thun", "ORG"), ("Thun", "LOC")]]
PUBTATOR = (
    "7|t|Gout in mills\n7|a|Dust causes gout. So does pGOUT.\n7\t0\t4\tGout\tDisease\tD1\n"
    "7\t26\t30\tgout\tDisease\tD1\n7\t41\t45\tGOUT\tGene\n7\tCID\tD1\tD2\n\n8|t|None here\n8|a|\n"
)
WEBANNO = (
    "#FORMAT=WebAnno TSV 3.3\n#T_SP=org.dkpro.NamedEntity|identifier|value\n#T_SP=webanno.custom.Mood|kind\n\n\n"
    "#Text=Port of Thun [sic]\n1-1\t0-4\tPort\t*[1]\tORG[1]\t_\t\n1-2\t5-7\tof\t*[1]\tORG[1]\t_\t\n"
    "1-3\t8-12\tThun\t*[1]|*[2]\tORG[1]|LOC[2]\t_\t\n1-4\t13-18\t\\[sic\\]\t_\t_\t_\t\n\n"
    "#Text=Ida sang\n2-1\t19-22\tIda\t*\tMY\\_PER\t_\t\n2-2\t23-27\tsang\t*\t*\t_\t\n"
)


def entities(corpus):
    pairs = zip(corpus.sentences, corpus.spans, strict=True)
    return [[(" ".join(words[begin:end]), kind) for begin, end, kind in spans] for words, spans in pairs]


def objects(folder, *records):
    return save(folder, "a.jsonl", "".join(json.dumps(record) + "\n" for record in records))


def task(folder, text, *results):
    results = [{"from_name": kind, "type": kind, "value": value} for kind, value in results]
    return save(folder, "a.json", json.dumps([{"data": {"text": text}, "annotations": [{"result": results}]}]))


def test_only_an_empty_list_says_that_a_text_has_no_entities(tmp_path, caplog):
    rows = [
        {"text": "Ida", "spans": [[0, 3, "PER"]]},
        {"text": "Ugo"},
        {"text": "Al", "spans": None},
        {"text": "No", "spans": []},
    ]
    assert read(objects(tmp_path, *rows)).labels == [["B-PER"], ["O"]]
    assert "a.jsonl:2: an example is not annotated, and is left out (2 in all)" in caplog.text


@pytest.mark.parametrize("name", ["a.json", "a.csv"])
def test_label_studio_rows_count_once_for_each_task(tmp_path, name):
    def region(kind):
        return [{"start": 0, "end": 3, "text": "Ida", "labels": [kind]}]

    rows = [
        (1, "Ida sang", region("PER"), 1),
        (1, "Ida sang", region("LOC"), 2),
        (2, "Ugo", None, None),
        (3, "No", None, 3),
    ]
    names = "id", "text", "label", "annotation_id"
    text = json.dumps([{key: each for key, each in zip(names, row, strict=True) if each} for row in rows])
    if name == "a.csv":
        text = table(",".join(names), [(*row[:2], row[2] and json.dumps(row[2]), row[3]) for row in rows])
    assert read(save(tmp_path, name, text)).labels == [["B-PER", "O"], ["O"]]


def test_label_studio_results_are_read_or_refused_by_their_type(tmp_path):
    ida = {"start": 0, "end": 3, "text": "Ida"}
    assert read(task(tmp_path, "Ida sang", ("taxonomy", ida | {"taxonomy": [["Being", "PER"]]}))).labels == [
        ["B-PER", "O"]
    ]
    assert read(task(tmp_path, "Ida sang", ("labels", ida))).labels == [["?", "O"]]
    path = task(tmp_path, "Ida sang", ("labels", ida | {"labels": ["PER"]}), ("rating", {"rating": 3}))
    assert [corpus.labels for corpus in each_reading(path, "the type 'rating'")] == [[["B-PER", "O"]]]
    with pytest.raises(InputError, match="the type 'paragraphlabels'"):
        read(task(tmp_path, "Ida sang", ("paragraphlabels", ida | {"paragraphlabels": ["PER"]})))


def test_a_tool_may_change_the_whitespace_that_it_quotes(tmp_path):
    path = task(
        tmp_path, "To Bern,  Thun now", ("labels", {"start": 3, "end": 14, "text": "Bern, Thun", "labels": ["LOC"]})
    )
    assert entities(read(path)) == [[("Bern , Thun", "LOC")]]


def test_the_file_shows_whether_offsets_count_utf16_units(tmp_path):
    clear = {"text": "🙂🙂 I love Bern in May", "label": [[12, 16, "LOC"]]}
    open_to_both = {"text": "🙂我住在北京很多年", "label": [[5, 7, "LOC"]]}
    assert entities(read(objects(tmp_path, clear, open_to_both))) == [[("Bern", "LOC")], [("北 京", "LOC")]]
    found = each_reading(objects(tmp_path, open_to_both), "may count in two ways")
    assert list(map(entities, found)) == [[[("京 很", "LOC")]], [[("北 京", "LOC")]]]


def test_a_binary_decision_vouches_for_one_span(tmp_path):
    record = {"text": "Ida left Bern", "spans": [{"start": 0, "end": 3, "label": "PER"}], "answer": "accept"}
    assert read(objects(tmp_path, record | {"_view_id": "ner"})).labels == [["B-PER", "?", "?"]]
    assert read(objects(tmp_path, record | {"_view_id": "ner_manual"})).labels == [["B-PER", "O", "O"]]


@pytest.mark.parametrize(
    "record",
    [
        {"text": "Ida Berg sang", "spans": [[0, 8, " PER "]]},
        {"text": "Ida Berg sang", "entities": [{"name": "Ida Berg", "span": [0, 8], "type": "PER"}]},
        {"text": "Ida Berg sang", "entities": [{"offsets": [[0, 3], [4, 8]], "type": "PER"}]},
        {"text": "Ida Berg sang", "mentions": [{"start": 0, "end": 8, "type": "PER"}]},
        {"tokens": ["Ida", "Berg", "sang"], "entities": [{"start": 0, "end": 2, "type": "PER"}]},
        {"tokens": ["Ida", "Berg", "sang"], "entities": [{"start": 0, "end": 1, "type": "PER", "text": "Ida Berg"}]},
        {"text": "Ida Berg sang", "tokens": ["Ida", "Berg", "sang"], "entities": [[0, 2, "PER"]]},
    ],
)
def test_the_forms_of_a_span(tmp_path, record):
    assert read(objects(tmp_path, record)).labels == [["B-PER", "I-PER", "O"]]


def test_a_span_of_tokens_that_ends_where_it_begins_shows_that_ends_are_inclusive(tmp_path):
    record = {"tokens": ["Ida", "Berg", "saw", "Bern"], "ner": [[0, 1, "PER"], [3, 3, "LOC"]]}
    assert entities(read(objects(tmp_path, record))) == [[("Ida Berg", "PER"), ("Bern", "LOC")]]


def test_a_span_of_tokens_that_quotes_other_words_is_noted(tmp_path, caplog):
    span = {"start": 1, "end": 2, "type": "PER", "text": "Ida"}
    read(objects(tmp_path, {"tokens": ["Ida", "sang"], "entities": [span]}))
    assert "a.jsonl:1: a span quotes other words" in caplog.text


def test_the_words_of_spans_may_be_under_any_key(tmp_path):
    path = objects(tmp_path, {"pieces": ["Ida", "Berg", "sang"], "ner": [[0, 2, "PER"]]})
    [corpus] = each_reading(path, "no column is known to hold their words")
    assert entities(corpus) == [[("Ida Berg", "PER")]]


@pytest.mark.parametrize(("end", "note"), [(1, "so 0-1 is 'Ida'"), (0, "take in the token at their end"), (3, "")])
def test_how_the_ends_of_token_spans_are_read_is_noted_unless_the_file_proves_it(tmp_path, caplog, end, note):
    read(objects(tmp_path, {"tokens": ["Ida", "Berg", "sang"], "spans": [[0, end, "PER"]]}))
    assert note in caplog.text and bool(note) == bool(caplog.text)


def test_documents_that_were_not_annotated_are_left_out_with_a_note(tmp_path, caplog):
    save(tmp_path, "a.txt", TEXT)
    save(tmp_path, "a.ann", ANNOTATIONS)
    save(tmp_path, "b.txt", TEXT)
    assert entities(read(tmp_path)) == ENTITIES and "b.txt: a text has no .ann file" in caplog.text
    save(tmp_path, "a.tsv", "#FORMAT=WebAnno TSV 3.3\n\n\n#Text=No one\n1-1\t0-2\tNo\t\n1-2\t3-6\tone\t\n")
    alone = read(save(tmp_path, "b.tsv", WEBANNO))
    assert entities(read(tmp_path / "*.tsv")) == entities(alone)
    assert "a.tsv:5: an example is not annotated" in caplog.text


def test_crossing_spans_are_kept_and_the_longest_is_spelled(tmp_path):
    corpus = read(objects(tmp_path, {"text": "a b c d", "spans": [[0, 3, "X"], [2, 7, "Y"]]}))
    assert (entities(corpus), corpus.labels) == ([[("a b", "X"), ("b c d", "Y")]], [["O", "B-Y", "I-Y", "I-Y"]])


@pytest.mark.parametrize("name", ["a.ann", "a.txt", "*.ann", "*", ""])
def test_brat_by_a_file_a_pattern_or_a_folder(tmp_path, caplog, name):
    save(tmp_path, "a.txt", TEXT)
    save(tmp_path, "annotation.conf", "[entities]\nPER\n")
    save(tmp_path, "a.ann", ANNOTATIONS + "R1\tWorksAt Arg1:T1 Arg2:T3\n#1\tAnnotatorNotes T3\tcheck\n")
    assert entities(read(tmp_path / name)) == ENTITIES
    assert "a.ann:5: a relation, event, attribute or note is passed over (2 in all)" in caplog.text


@pytest.mark.parametrize("counted", [True, False])
def test_brat_with_windows_line_ends(tmp_path, counted):
    save(tmp_path, "a.txt", TEXT.replace("\n", "\r\n"))
    moved = ANNOTATIONS.replace("24 36", "25 37").replace("32 36", "33 37")
    assert entities(read(save(tmp_path, "a.ann", moved if counted else ANNOTATIONS))) == ENTITIES


def test_the_tokens_of_a_discontinuous_span_are_unknown(tmp_path, caplog):
    save(tmp_path, "a.txt", "left and right arm\nand\nleg")
    corpus = read(
        save(tmp_path, "a.ann", "T1\tPart 0 4;15 18\tleft arm\nT2\tSide 9 14\tright\nT3\tX 19 22;23 26\tand leg\n")
    )
    assert corpus.labels == [["?", "O", "B-Side", "?"], ["B-X", "I-X"]]
    assert "a.ann:1: a span is discontinuous" in caplog.text


def test_pubtator(tmp_path, caplog):
    corpus = read(save(tmp_path, "a.txt", PUBTATOR))
    assert entities(corpus) == [[("Gout", "Disease")], [("gout", "Disease")], [("pGOUT", "Gene")], []]
    assert corpus.documents.tolist() == [0, 0, 0, 1]
    assert "a span cuts a token, and is widened" in caplog.text and "a relation" in caplog.text


def test_tokens_do_not_give_the_edges_of_gold_spans_away(tmp_path, caplog):
    save(tmp_path, "a.txt", "The pGOUT gene")
    bare = read(save(tmp_path, "a.ann", ""))
    annotated = read(save(tmp_path, "a.ann", "T1\tX 4 5\tp\nT2\tGene 5 9\tGOUT\n"))
    assert annotated.sentences == bare.sentences == [["The", "pGOUT", "gene"]]
    assert entities(annotated) == [[("pGOUT", "X")]] and "is left out (1 in all)" in caplog.text


def test_a_webanno_layer_that_is_named_prediction_is_no_gold(cli, tmp_path):
    path = save(tmp_path, "a.tsv", WEBANNO.replace("NamedEntity", "prediction"))
    assert "never has; see --label" in cli("score", path, "--gold", path)[2]


def test_webanno(tmp_path):
    corpus = read(save(tmp_path, "a.tsv", WEBANNO))
    assert entities(corpus) == [[("Port of Thun", "ORG"), ("Thun", "LOC")], [("Ida", "MY_PER")]]
    assert (corpus.sentences[0][-1], corpus.labels[1]) == ("[sic]", ["B-MY_PER", "?"])
    assert entities(read(save(tmp_path, "a.tsv", WEBANNO.replace("NamedEntity", " ")))) == entities(corpus)
    both = each_reading(save(tmp_path, "a.tsv", WEBANNO.replace("*\t*\t_", "_\t_\tglad")), "several layers")
    assert [entities(each)[1] for each in both] == [[("Ida", "MY_PER")], [("sang", "glad")]]


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("a.ann", "T1\tPER 0 8\tUgo Holm\n", r"a\.ann:1: the span 0-8 says 'Ugo Holm'"),
        ("a.ann", "\nT1\tPER 0 800\n", r"a\.ann:2: .* outside the text"),
        ("a.ann", "Ida B-PER\n", r"a\.ann:1: is not an annotation"),
        ("b.ann", "", r"b\.txt: cannot be read"),
        ("b.txt", PUBTATOR.replace("7\t26", "9\t26"), r"b\.txt:4: does not follow a title"),
        ("b.tsv", WEBANNO.replace("TSV 3.3", "TSV 2"), "WebAnno TSV 3"),
        ("b.tsv", WEBANNO.replace("\tof\t*[1]", "\tof"), r"b\.tsv:8: needs a number"),
    ],
)
def test_a_mistake_in_annotations_is_named(tmp_path, name, text, message):
    save(tmp_path, "a.txt", TEXT)
    with pytest.raises(InputError, match=message):
        read(save(tmp_path, name, text))
