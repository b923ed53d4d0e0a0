import pickle
from dataclasses import asdict

import pytest

from jcrf import InputError, Tagger, data
from jcrf.data._internal import BASIC, WHITESPACE, Tokenizer, from_documents, from_lines
from jcrf.data.text._tokenizer import learn_tokenizer


def cut(text, tokenizer):
    return from_lines([text], None, "a text", tokenizer).sentences[0]


@pytest.mark.parametrize(
    ("whole", "split", "word"),
    [
        ("U.S.", "U . S .", "U.K."),
        ("O'Brien", "O ' Brien", "D\u2019Arcy"),
        ("Ankara'da", "Ankara ' da", "Izmir'de"),
        ("ann@site.org", "ann @ site . org", "bo.li@mail.example.com"),
        ("http://a.org/x", "http : / / a . org / x", "https://b.net/?q=1"),
        ("@ann", "@ ann", "@bo_li"),
        ("#rain", "# rain", "#हिन्दी"),
        ("Dr.", "Dr .", "Mrs."),
        ("well-known", "well - known", "state-of-the-art"),
        ("don't", "do n't", "isn't"),
        ("it's", "it 's", "Ada's"),
        ("10:30", "10 : 30", "1/2/2003"),
        ("AT&T", "AT & T", "at&t"),
    ],
)
def test_a_kind_of_word_stays_whole_where_the_training_data_has_it_so(whole, split, word):
    keeps, cuts = (learn_tokenizer(f"( {tokens} )".split()) for tokens in (whole, split))
    assert cut(f"See ({word}), then", keeps) == ["See", "(", word, ")", ",", "then"]
    assert len(cut(word, cuts)) > 1


def test_a_word_that_training_mostly_cuts_is_cut():
    tokenizer = learn_tokenizer(["no.", "5", "no", ".", "no", ".", "etc.", "北京."])
    assert cut("No. Etc. etc . 北京.", tokenizer) == ["No", ".", "Etc.", "etc", ".", "北", "京", "."]


def test_tokens_that_keep_their_commas_were_cut_at_whitespace_whether_or_not_a_word_was_seen(tmp_path):
    addresses = ["12 Elm St., Chicago, IL", "7 Oak Ave., Boston, MA", "90 Main Rd., Reno, NV"]
    labels = [["number", "street", "street", "city", "state"]] * 3
    Tagger.fit(list(map(str.split, addresses)), labels, {"model": {"kind": "hmm"}}).save(tmp_path / "model")
    unseen = "3/B (rear) Kenai Hwy., Soldotna, AK"
    assert Tagger.load(tmp_path / "model").tokenize([unseen]).sentences == [unseen.split()]


@pytest.mark.parametrize(
    ("tokens", "expected"),
    [
        ("Chicago, IL . Boston, MA . Reno, NV .", ["Hwy", ".", "to", "Soldotna,", "AK", "."]),
        ("Ave. , Chicago Blvd. , Boston Rd. , Reno", ["Hwy.", "to", "Soldotna", ",", "AK."]),
        ("Chicago, , Boston, , Reno, , IL , MA", ["Hwy", ".", "to", "Soldotna", ",", "AK", "."]),
    ],
)
def test_a_mark_that_mostly_ends_words_stays_on_unseen_ones(tokens, expected):
    tokenizer = Tokenizer.restore(asdict(learn_tokenizer(tokens.split())))
    assert cut("Hwy. to Soldotna, AK.", tokenizer) == expected


def test_the_stored_words_are_sorted_and_obey_min_count():
    tokens = ["R&D", "at", "AT&T", ",", "R&D", "for", "Smith&Wesson", ",", "AT&T"]
    assert learn_tokenizer(tokens).words == ("at&t", "r&d", "smith&wesson")
    config = {"model": {"kind": "hmm"}, "features": {"min_count": 2}}
    tagger = Tagger.fit([tokens], [["X", "Y", "Y"] * 3], config)
    assert tagger.model.tokenizer.words == ("at&t", "r&d")
    assert b"wesson" not in pickle.dumps(tagger).lower()


def test_whitespace_alone():
    assert cut(" (a,b)\u3000東京.\t", WHITESPACE) == ["(a,b)", "東京."]


@pytest.mark.parametrize(
    "sentences",
    [
        ["Dr. J. Ito of the U.S. Navy paid 3.5 dollars, i.e. little. ", '"Why?" he asked. ', "So did I. ", "No"],
        ["A title\r\n \r\n", "A line that\r\nis wrapped... ", "Over!"],
        ["東京です。", "「京都？」", "大阪"],
        ["At No. 5 we met.\n", "Bye"],
    ],
)
def test_documents_are_cut_into_sentences_with_offsets_into_the_document(sentences):
    document = "".join(sentences)
    corpus = from_documents([" ", document], "a text", learn_tokenizer(["No."]), "word")
    assert [document[spans[0][0] : spans[-1][1]] for spans in corpus.split(corpus.offsets)] == [
        sentence.strip() for sentence in sentences
    ]
    assert set(corpus.documents) == {1} and set(corpus.texts) == {document}


@pytest.mark.parametrize(
    "offsets", [[[(0, 9)]], [[(2, 3), (0, 1)]], [[(1, 1)]], [["ab"]], [[(0.0, 1.0)]], [], [(0, 1)]]
)
def test_offsets_that_are_no_tokens_are_refused(offsets):
    with pytest.raises(InputError, match="offsets"):
        data.from_texts(["a b c"], offsets)


def word_f1(found, gold):
    def placed(sentences):
        return {(i, len("".join(row[:j])), word) for i, row in enumerate(sentences) for j, word in enumerate(row)}

    ours, theirs = placed(found), placed(gold)
    return 200 * len(ours & theirs) / (len(ours) + len(theirs))


def test_the_words_of_ud_english_are_found(data_dir):
    dev, test = (data_dir / f"ud_en_ewt/en_ewt-ud-{part}.conllu" for part in ("dev", "test"))
    texts = [line[9:] for line in test.read_text(encoding="utf-8").split("\n") if line.startswith("# text = ")]
    basic, learned = (
        word_f1(from_lines(texts, None, "", tokenizer).sentences, data.read(test).sentences)
        for tokenizer in (BASIC, learn_tokenizer(data.read(dev).columns["word"]))
    )
    assert round(basic, 1) == 92.1 and learned > 98


def test_the_tokens_of_wnut_stay_as_they_are(data_dir):
    train, test = (data.read(data_dir / "wnut17" / name) for name in ("wnut17train.conll", "emerging.test.annotated"))
    found = from_lines(list(map(" ".join, test.sentences)), tokenizer=learn_tokenizer(train.columns["word"]))
    assert word_f1(found.sentences, test.sentences) > 99.5
