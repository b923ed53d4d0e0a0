"""Each column gets the role that a person would give it, or the file is refused with settings that work."""

import json

import numpy as np
import pytest

from jcrf import InputError
from jcrf.data import read
from jcrf.data._layout import Layout
from jcrf.data._read import read_labelled
from jcrf.data.roles._precedent import Precedent
from jcrf.schemes import Span
from tests.data.advice import each_reading, read_with
from tests.data.formats.test_layouts import FILES, NAMES, TAGS, TOKENS, WORDS, columns, table
from tests.data.samples import SAMPLES, content, save

NESTED = [
    ("Port", "B-ORG", "O"),
    ("of", "I-ORG", "O"),
    ("Bern", "I-ORG", "B-LOC"),
    ("near", "O", "O"),
    ("Thun", "B-LOC", "O"),
]
NESTED_SPANS = [[Span(0, 3, "ORG"), Span(2, 3, "LOC"), Span(4, 5, "LOC")]]


def token_rows(line):
    """`line` is a format of the word `w`, its offsets `a` and `b`, its number `n` and its tag `t`."""
    text = ""
    for s, i, word, tag in TOKENS:
        text += line.format(w=word, a=len(text), b=len(text) + len(word), n=i, s=s, t=tag) + "\n"
        text += "\n" * (i + 1 == len(WORDS[s]))
    return text


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.txt", "".join(f"{w}\t{outer}\t{inner}\n" for w, outer, inner in NESTED)),
        ("a.txt", "".join(f"{w} {inner} {outer} O\n" for w, outer, inner in NESTED)),
        ("a.tsv", "".join(f"{n}\t{w}\t{outer}\t{inner}\n" for n, (w, outer, inner) in enumerate(NESTED, 1))),
        ("a.csv", table("sent,word,tag,nested", [(1, *row) for row in NESTED])),
        ("a.jsonl", json.dumps(dict(zip(["tokens", "ner_tags", "inner"], zip(*NESTED, strict=True), strict=True)))),
    ],
)
def test_several_columns_of_the_same_entity_types_are_layers(tmp_path, name, text):
    corpus = read(path := save(tmp_path, name, text))
    assert (list(corpus.columns), corpus.spans) == (["word"], NESTED_SPANS)
    assert corpus.labels == [[outer for _, outer, _ in NESTED]]
    assert read(path, overlaps="longest").spans == [[Span(0, 3, "ORG"), Span(4, 5, "LOC")]]


def test_chunks_before_entities_are_an_input(tmp_path):
    corpus = read(save(tmp_path, "a.txt", "Ida NNP B-NP B-PER\nran VBD B-VP O\n"))
    assert (corpus.sentences, corpus.labels) == ([[("Ida", "NNP", "B-NP"), ("ran", "VBD", "B-VP")]], [["B-PER", "O"]])


@pytest.mark.parametrize(
    "line",
    [
        "{w}\t{a}\t{b}\t{t}",
        "{a} {b} {w} {t}",
        "{w} {a}-{b} {t}",
        "{s} {n} {w} {t}",
        "{w} {a} {t}",
        "{w} {a}.0 {b}.0 {t}",
    ],
)
def test_offsets_and_counters_are_no_inputs(tmp_path, line):
    corpus = read(save(tmp_path, "a.txt", token_rows(line)))
    assert (corpus.sentences, corpus.labels) == (WORDS, TAGS)


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.csv", table("sentence_id,word,tag,tag_id", [(s, w, t, NAMES.index(t)) for s, _, w, t in TOKENS])),
        ("a.csv", table("sentence_id,word,the.type,tag", [(s, w, t[2:] or "O", t) for s, _, w, t in TOKENS])),
        ("a.csv", table("sentence_id,word,iob,tag", [(s, w, t[0], t) for s, _, w, t in TOKENS])),
        ("a.txt", columns("{w} {t} {t}")),
        ("a.txt", "word old tag\n" + columns("{w} {t} {t}").replace("B-LOC B-LOC", "O B-LOC", 1)),
    ],
)
def test_a_copy_of_the_label_is_refused(tmp_path, name, text):
    without, with_it, *instead = each_reading(save(tmp_path, name, text), "gives the label away")
    assert [corpus.sentences for corpus in instead] == ([WORDS] if name == "a.txt" else [])
    assert (without.sentences, without.labels, with_it.labels) == (WORDS, TAGS, TAGS)
    assert len(with_it.columns) == 2 or with_it.vectors is not None


def with_flags(classes, flagged, yes=1, no=0):
    rows = [(i * 7 % 5, *(yes if label == each else no for each in flagged), label) for i, label in enumerate(classes)]
    return table(",".join(["x", *(f"is_{each}" for each in flagged), "label"]), rows)


@pytest.mark.parametrize("spelling", [(1, 0), (1.0, 0.0)])
@pytest.mark.parametrize("flagged", ["abcd", "bcd"], ids=["whole", "without the first"])
def test_a_one_hot_copy_of_the_label_is_refused(tmp_path, flagged, spelling):
    path = save(tmp_path, "a.csv", with_flags("abcd" * 4, flagged, *spelling))
    without, with_them = each_reading(path, "is_c, is_d would be inputs, but together they give the label away")
    assert without.vectors.shape == (16, 1) and not without.columns
    assert with_them.vectors.shape == (16, 1 + len(flagged))


def test_flags_that_tell_only_some_classes_apart_are_inputs(tmp_path):
    assert read(save(tmp_path, "a.csv", with_flags("abcd" * 4, "ab"))).vectors.shape == (16, 3)


@pytest.mark.parametrize("second", ["a dull plot", "dull"], ids=["equal widths", "ragged"])
def test_fasttexts_lines_are_not_taken_for_columns(tmp_path, second):
    with pytest.raises(InputError, match=r"a\.txt:1: seems to hold fastText's format"):
        read(save(tmp_path, "a.txt", f"__label__good a fine cast\n__label__bad {second}\n"))


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.csv", "id,text,stars,author,label\n7,so so,5,al,pos\n3,so so,1,bo,neg\n"),
        (
            "a.jsonl",
            '{"id": 7, "text": "so so", "stars": 5, "label": "pos"}\n{"text": "so so", "stars": 1, "label": "neg"}',
        ),
    ],
)
def test_numbers_beside_a_text_are_inputs_and_what_is_left_out_is_named(tmp_path, caplog, name, text):
    caplog.set_level("INFO", "jcrf")
    corpus = read(save(tmp_path, name, text))
    assert (corpus.columns, corpus.vectors.tolist()) == ({"text": ["so so"] * 2}, [[5], [1]])
    assert "leaves out these columns: id" in caplog.text


def test_a_weight_among_numbers_must_be_stated(tmp_path):
    path = save(tmp_path, "a.csv", "height,Weight,label\n1.5,80,over\n1.9,70,normal\n")
    as_input, as_weight = each_reading(path, "may be a measurement")
    assert (as_input.vectors.tolist(), as_input.weights) == ([[1.5, 80], [1.9, 70]], None)
    assert (as_weight.vectors.tolist(), as_weight.weights.tolist()) == ([[1.5], [1.9]], [80, 70])


@pytest.mark.parametrize("heading", ["article", "story"])
def test_sentences_may_be_numbered_within_each_document(tmp_path, heading):
    rows = [("aab"[s], s % 2, w, t) for s, _, w, t in TOKENS]
    corpus = read(save(tmp_path, "a.csv", table(f"{heading},sentence_id,word,tag", rows)))
    assert (corpus.sentences, corpus.documents.tolist()) == (WORDS, [0, 0, 1])
    assert read(save(tmp_path, "a.csv", table("sentence_id,word,tag", [row[1:] for row in rows]))).sentences == WORDS


def test_numbers_are_matched_by_name_across_formats(tmp_path):
    first = save(tmp_path, "a.csv", "trial,speed,pressure,label\n1,0.5,101,rest\n1,3,99,run\n")
    objects = [
        {"trial": 1, "pressure": 101, "speed": 0.5, "label": "rest"},
        {"pressure": 99, "speed": 3, "label": "run", "trial": 1},
    ]
    second = save(tmp_path, "b.jsonl", "\n".join(map(json.dumps, objects)))
    train, layout = read_labelled(first, Layout())
    test, _ = read_labelled(second, Layout(), precedent=Precedent(train.source, layout))
    assert content(test) == content(train) and content(read([first, second])) == content(train) * 2


@pytest.mark.parametrize(
    ("name", "cells", "order"),
    [("weight", "22", 1), ("trial", "11", 1), ("trial", "11", -1), ("z", "48", 1), ("z", "48", -1)],
)
def test_a_column_that_only_some_tables_have_is_refused(tmp_path, name, cells, order):
    plain = save(tmp_path, "a.csv", "x,label\n5,p\n3,q\n")
    odd = save(tmp_path, "b.csv", f"x,{name},label\n5,{cells[0]},p\n3,{cells[1]},q\n")
    [corpus] = each_reading([plain, odd][::order], rf"b\.csv: has the column '{name}', which .*a\.csv lacks")
    assert content(corpus) == content(read(plain)) * 2


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        (
            "a.conll",
            "#begin document (d1)\n" + token_rows("d1 0 {n} {w} NN * (X) -"),
            "the same all through each sentence",
        ),
        ("a.txt", token_rows("{a} {b} {t}"), "only counts up"),
        ("a.jsonl", '{"tokens": ["", ""], "tags": ["B-X", "O"]}', "are all empty"),
        ("a.csv", table("sentence_id,word,tag", [(s, "", t) for s, _, _, t in TOKENS]), "are all empty"),
        (
            "a.xml",
            "<All>\n" + "<Line><A>1</A> <B>Elm</B></Line>\n" * 3 + "</All>\n",
            "begins '<All>'.* conll, conllu, .* brat",
        ),
        ("a.txt", "It rains.\nIt is cold and wet.\nOh no no.\nGo on and on.\n", "begins 'It rains.'.* conll, conllu"),
    ],
)
def test_what_holds_no_words_is_refused(tmp_path, name, text, message):
    with pytest.raises(InputError, match=message) as error:
        read(save(tmp_path, name, text))
    assert "=word_tag" not in str(error.value)


def test_triples_give_a_second_column(tmp_path):
    text = "".join(
        " ".join(f"{w}|X|{t}" for w, t in zip(*pair, strict=True)) + "\n" for pair in zip(WORDS, TAGS, strict=True)
    )
    [corpus] = each_reading(save(tmp_path, "a.iob", text))
    assert (corpus.split(corpus.columns["word"]), set(corpus.columns["col1"]), corpus.labels) == (WORDS, {"X"}, TAGS)


@pytest.mark.parametrize("outside", ["Tag=O", "_"])
def test_a_key_of_misc_may_be_the_label(tmp_path, outside):
    text = columns("{n}\t{w}\t_\tX{s}\t_\t_\t0\tdep\t_\tSpaceAfter=No|Tag={t}").replace("SpaceAfter=No|Tag=O", outside)
    path = save(tmp_path, "a.conllu", text)
    assert read(path, label="Tag").labels == TAGS
    entities, parts_of_speech = each_reading(path, "holds entities, but the label")
    assert (entities.labels, parts_of_speech.labels[2]) == (TAGS, ["X2"] * 3)
    with pytest.raises(InputError, match=r"data\.label=Tag"):
        read(path, label="misc")


def test_entities_that_are_not_the_label_must_be_chosen_or_passed_over(tmp_path):
    entities, last = each_reading(save(tmp_path, "a.txt", columns("{w} {t} N{s}")))
    assert (entities.labels, last.labels[1], last.sentences) == (TAGS, ["N1"] * 5, WORDS)


@pytest.mark.parametrize(
    "text",
    [
        "datetime;speed;label\n2024-03-15 10:00:00;0,5;a\n2024-03-15 10:00:01;3;b\n",
        "when,speed,label\n15/03/2024,0.5,a\n14/03/2024,3,b\n",
        "when,speed,label\n2024/03/15 10:00,0.5,a\n2024/03/14 10:00,3,b\n",
        "when,speed,label\n15 Mar 2024,0.5,a\n14 Mar 2024,3,b\n",
        "time,speed,label\n1710496800,0.5,a\n1710496801,3,b\n",
        '"speed","label"\n"1",0.5,"a"\n"2",3,"b"\n',
        '"","speed","label"\n"first",0.5,"a"\n"second",3,"b"\n',
    ],
)
def test_times_and_the_names_of_rows_are_left_out(tmp_path, text):
    corpus = read(save(tmp_path, "a.csv", text))
    assert (corpus.vectors.tolist(), corpus.columns, corpus.labels) == ([[0.5], [3]], {}, [["a"], ["b"]])


def test_a_column_of_remarks_among_numbers_can_be_left_out(tmp_path):
    [corpus] = each_reading(save(tmp_path, "a.csv", "speed,remarks,label\n0.5,seen,a\n3,,b\n"), "not a plain number")
    assert corpus.vectors.tolist() == [[0.5], [3]]


def test_a_header_is_known_by_the_tags_under_it_in_any_column(tmp_path):
    path = save(tmp_path, "a.txt", "Token\tNE\tRemarks\n" + columns("{w}\t{t}\tseen"))
    [corpus] = each_reading(path, "the column 'ne' holds entities")
    assert (corpus.split(corpus.columns["word"]), corpus.labels) == (WORDS, TAGS)


def test_advice_for_another_label_leaves_out_its_copy(tmp_path):
    text = "".join(f"{w} {t} {NAMES.index(t)}\n" for _, _, w, t in TOKENS)
    entities, _ = each_reading(save(tmp_path, "a.txt", text), "holds entities")
    assert list(entities.columns) == ["word"]


def test_a_tsv_file_with_a_header_may_have_comments(tmp_path):
    text = "TOKEN\tNE\tMISC\n# id = 1\n" + columns("{w}\t{t}\t_")
    [corpus] = each_reading(save(tmp_path, "a.tsv", text), "holds entities")
    assert (corpus.split(corpus.columns["word"]), corpus.labels) == (WORDS, TAGS)


@pytest.mark.parametrize("header", ["", '"word" "tag"\n'])
def test_a_column_file_may_have_quotation_marks_around_all_its_text(tmp_path, header):
    corpus = read(save(tmp_path, "a.txt", header + columns('"{w}" "{t}"') + '\n"\\"" "O"\n'))
    assert (corpus.sentences, corpus.labels) == ([*WORDS, ['"']], [*TAGS, ["O"]])


def test_a_role_for_no_column_is_refused_or_noted(tmp_path, caplog):
    path = save(tmp_path, "a.csv", "sent,word,pos,tag\n1,Ida,N,B-PER\n1,ran,V,O\n")
    with pytest.raises(InputError, match=r"no column 'tagg', which data\.roles names; did you mean 'tag'"):
        read(path, roles={"tagg": "label"})
    read(path, roles={"poss": "skip"})  # a held-out file may have it
    assert "no column 'poss', which data.roles names; did you mean 'pos'" in caplog.text
    assert read(path, roles={"1": "input", "2": "label"}).labels == [["B-PER", "O"]]  # as another run stored them


def test_with_no_header_a_column_goes_by_its_number_or_its_name_in_templates(tmp_path):
    path = save(tmp_path, "a.txt", columns("{n} {w} X {t}"))
    assert read(path, roles={"col2": "skip"}).sentences == read(path, roles={"3": "skip"}).sentences == WORDS
    corpus = read_with(save(tmp_path, "b.txt", columns("{t} {w}")), ["data.label=1"])
    assert (corpus.sentences, corpus.labels) == (WORDS, TAGS)


def test_a_key_with_no_effect_is_noted(tmp_path, caplog):
    read(save(tmp_path, "a.txt", columns("{w} {t}")), label="ner", text="word", offsets="utf16")
    assert all(f"data.{name} has no effect" in caplog.text for name in ("label", "text", "offsets"))


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.txt", "".join(f"{s}\t{w}\t{t}\n" for s, _, w, t in TOKENS)),
        ("a.csv", table("Satz,Wort,Etikett", [(s, w, t) for s, _, w, t in TOKENS])),
    ],
)
def test_advice_finds_the_words_and_the_sentences_of_a_table(tmp_path, name, text):
    [corpus] = each_reading(save(tmp_path, name, text))
    assert (corpus.sentences, corpus.labels) == (WORDS, TAGS)


def test_advice_leaves_out_a_confidence_after_the_label(tmp_path):
    entities, _ = each_reading(save(tmp_path, "a.txt", columns("{w} {t} 0.{n}")), "holds entities")
    assert entities.sentences == WORDS


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("x;y;label\n-2.16;1,175;a\n", "'-2.16' .* has a point, but '1,175' has a comma"),
        ("sent,word,tag\n1,In,\n1,Bern,B-LOC\n", "write O outside an entity"),
    ],
)
def test_a_mistake_in_a_table_is_given_its_cause(tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        read(save(tmp_path, "a.csv", text))


def test_a_span_a_row_is_not_taken_for_a_class(tmp_path):
    path = save(tmp_path, "a.csv", "text,start,end,label\nIda saw Bern,0,3,PER\nIda saw Bern,8,12,LOC\n")
    without, with_them = each_reading(path, "a span a row")
    assert (without.vectors, with_them.vectors.tolist()) == (None, [[0, 3], [8, 12]])


def test_a_row_that_holds_a_usual_name_is_no_header(tmp_path):
    corpus = read(save(tmp_path, "a.csv", '"speed","label"\n"1",0.5,"class"\n"2",3,"run"\n'))
    assert corpus.labels == [["class"], ["run"]]


def test_a_missing_number_is_nan(tmp_path):
    corpus = read(save(tmp_path, "a.csv", "seq,x,y,label\n1,,2,a\n1,NA,NaN,b\n1,3,4,a\n"))
    np.testing.assert_equal(corpus.vectors, [[np.nan, 2], [np.nan, np.nan], [3, 4]])


@pytest.mark.parametrize("name", [*SAMPLES, *FILES])
def test_the_roles_that_a_run_stores_give_the_same_reading(tmp_path, name):
    corpus, layout = read_labelled(path := save(tmp_path, name, (SAMPLES | FILES)[name]), Layout())
    again, same = read_labelled(path, Layout(roles=layout.roles))
    assert (content(again), same) == (content(corpus), layout)


@pytest.mark.parametrize("in_every_row", [True, False])
def test_a_stray_empty_row_does_not_hide_a_column_that_numbers_the_sentences(tmp_path, in_every_row):
    rows = [
        f"{number if in_every_row or word == 'in' else ''},{word},{tag}\n"
        for number in range(1, 9)
        for word, tag in [("in", "O"), ("San", "B-LOC"), ("Remo", "I-LOC"), ("now", "O")]
    ]
    path = save(tmp_path, "a.csv", "".join(["line,token,tag\n", *rows[:12], ",,\n", *rows[12:]]))
    with pytest.raises(InputError, match="empty rows make 2 sentences, but the column 'line' seems to number 8"):
        read(path)
    assert read(path, sequence="line").lengths.tolist() == [4] * 8
    assert read(path, roles={"line": "skip"}).lengths.tolist() == [12, 20]
