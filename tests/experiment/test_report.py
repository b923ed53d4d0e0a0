import json
import re
from html.parser import HTMLParser

import numpy as np
import pytest

import jcrf
from jcrf import metrics
from jcrf.data._lists import from_sentences
from jcrf.experiment import _report, _report_charts, _report_entities
from jcrf.experiment._scores import summarise
from jcrf.schemes import Span
from tests.experiment import samples
from tests.fitted.test_explain import WORDS, random_tagger

METRICS = {
    **{"objective": 1.5, "weights": 9, "active_weights": 8, "steps": 2, "stop_reason": "converged", "seconds": 0.1},
    **{"versions": {"jcrf": "0"}, "device": "cpu"},
}
HISTORY = [{"step": step, "objective": 100 / 4**step + 1} for step in range(5)]
SCORED = ["scores", "confusion", "calibration", "mistakes"]


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.attributes, self.sections, self.text = set(), set(), [], ""
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.attributes.update(name for name, _ in attributes)
        self.sections += [dict(attributes)["id"]] if tag == "section" else []

    def handle_data(self, data):
        self.text += data


def page_of(tagger, sentences, gold, source="train.txt"):
    corpus, predicted = from_sentences(sentences, gold), tagger.tag(sentences)
    scores = {"test": summarise(metrics.score(gold, predicted))}
    return _report.render(source, METRICS | scores, HISTORY, tagger.model, tagger.answers(corpus))


def test_users_text_stays_text_and_nothing_is_fetched():
    tokens = ["<script>alert(1)</script>", '"><img src=x onerror=f()>', "北京", "{{ 7 * 7 }}", "\u202e\ud800"]
    labels = ('" onclick="f()', "<iframe>", "地名")
    tagger = random_tagger([tokens], None, ["word[0]"], labels)
    html = page_of(tagger, [tokens], [["<object>"] * 5], "<embed>.txt")
    page = Page(html.encode().decode())
    assert page.sections == ["learning", *SCORED, "transitions", "features"]
    assert not page.tags & {"script", "img", "iframe", "object", "embed", "link", "a"}
    assert not page.attributes & {"onclick", "onerror", "src", "href"}
    assert not re.search(r"url\(|@import|https?:", html)
    assert all(text in page.text for text in [*tokens[:4], *labels, r"\u202e\ud800", "<embed>.txt"])


def test_mistakes_are_the_most_confident_of_each_sequence_and_skip_partial_labels():
    sentences, gold = [WORDS, WORDS[::-1], WORDS[1:], WORDS[:2]], [["O"] * 4, ["O"] * 4, ["O"] * 3, ["?", "B-X"]]
    tagger = random_tagger(sentences)
    predicted, expected = tagger.tag(sentences), []
    for sentence, labels in zip(sentences[:3], predicted, strict=False):
        table = tagger.marginals([sentence])[0]
        wrong = [(table[t][label], label, sentence[t]) for t, label in enumerate(labels) if label != "O"]
        expected.append(max(wrong))
    found = _report._probabilities(tagger.answers(from_sentences(sentences, gold)), [0, 1, 2])
    assert found["calibration"].size == 11
    assert [(each.probability, each.predicted, each.token) for each in found["mistakes"]] == [
        (pytest.approx(probability), *rest) for probability, *rest in sorted(expected, reverse=True)
    ]


def test_calibration_compares_each_bins_probability_with_its_accuracy():
    found = _report_charts.calibration("p", np.array([0.52, 0.58, 0.9, 1.0]), np.array([True, False, True, False]))
    assert np.array(found.bins) == pytest.approx(np.array([(2, 0.55, 0.5), (2, 0.95, 0.5)]))
    assert found.error == pytest.approx(0.25)


def test_entities_are_calibrated_on_their_own_probabilities(tmp_path):
    """`May` is a name in about a third of its uses, so nearly every token is sure and right, and no entity is."""
    sentences = samples.ambiguous(200)
    corpus = jcrf.data.read(samples.write(tmp_path / "a.txt", sentences))
    tagger = jcrf.Tagger.fit(corpus, config={"features": samples.WORD, "model": {"kind": "naive_bayes"}})
    stated = tagger.marginals([["w1", "w2", "May"]])[0][2]["B-PER"]
    share = np.mean([lines[2] == "May B-PER" for lines in sentences])
    found = _report_entities.calibration(tagger.answers(corpus))
    assert found.bins[-1] == pytest.approx((200, stated, share))


def test_a_right_entity_explains_no_mistake_inside_or_around_it():
    outer, inner, other = Span(0, 4, "ORG"), Span(3, 4, "LOC"), Span(1, 2, "PER")
    assert list(_report_entities.faults_in([outer, inner], [outer, other])) == [
        ("missed", inner, None),
        ("spurious", None, other),
    ]
    longer, retyped = Span(0, 5, "ORG"), Span(3, 4, "PER")
    assert list(_report_entities.faults_in([outer, inner], [longer, retyped])) == [
        ("wrong boundary", outer, longer),
        ("wrong type", inner, retyped),
    ]


def test_hundreds_of_labels_make_a_small_page():
    labels = tuple(f"tag{i}" for i in range(400))
    sentences = [[f"w{i}", f"w{i + 1}"] for i in range(0, 400, 2)] * 10
    gold = [[word.replace("w", "tag") for word in sentence] for sentence in sentences]
    html = page_of(random_tagger(sentences, None, ["word[0]"], labels), sentences, gold)
    assert len(html) < 400_000
    assert all(text in Page(html).text for text in ("30 of 400 labels", "380 more", "a sample of 3,000"))


def test_a_model_with_only_a_history_and_scores_gets_those_sections():
    scores = {"dev": summarise(metrics.score([["a", "b"]], [["a", "a"]]))}
    page = Page(_report.render("grids.npz", METRICS | scores, HISTORY))
    assert page.sections == ["learning", "scores", "confusion"]
    assert "Dev accuracy50.00" in page.text


@pytest.mark.parametrize("values", [[5, 5, 5], [1e9, 3, 1e-9], [0, 0], [-3, 2], [np.nan, 1, 2, np.inf], range(5000)])
def test_a_curve_stays_inside_its_axes(values):
    points = np.array(_report_charts.curve("objective", list(enumerate(values))).points)
    assert 2 <= len(points) <= 400
    assert (points >= 0).all() and (points <= [_report_charts.WIDTH, _report_charts.HEIGHT]).all()


@pytest.mark.parametrize(
    ("overrides", "sections"),
    [({}, ["no-scores", "features"]), ({"data.split.dev": 0.5}, [*SCORED, "features"]), ({"report": False}, None)],
)
def test_a_run_of_a_generative_classifier_writes_its_report(overrides, sections, tmp_path):
    rows = [f"{'good' if i % 3 else 'bad'} film,{'yes' if i % 4 else 'no'}\n" for i in range(24)]
    (tmp_path / "films.csv").write_text("text,label\n" + "".join(rows))
    config = {"data": {"train": str(tmp_path / "films.csv")}, "model": {"kind": "naive_bayes"}}
    jcrf.run(config, tmp_path / "run", overrides=overrides)
    path = tmp_path / "run" / "report.html"
    assert (Page(path.read_text(encoding="utf-8")).sections if path.exists() else None) == sections


def test_mistakes_by_entity_are_told_apart_and_their_text_stays_text():
    tokens = ["<img>", "b", "<script>", "d", "e", "f", "g"]
    gold, found = ["B-X", "O", "B-X", "B-X", "I-X", "B-Y", "O"], ["O", "B-X", "B-Y", "B-X", "O", "B-Y", "O"]
    tagger = random_tagger([tokens])
    answers = tagger.answers(from_sentences([tokens] * 20, [gold] * 20))
    answers.token_labels, train = found * 20, from_sentences([["f", "b"]], [["B-X", "O"]])
    parts = _report_entities.mistakes(answers, [0], train)
    assert {fault: [case for case, _ in cases] for fault, (_, cases) in parts.faults.items()} == {
        "missed": [(("<img>", "X"), None)],
        "spurious": [(None, ("b", "X"))],
        "wrong type": [(("<script>", "X"), ("<script>", "Y"))],
        "wrong boundary": [(("d e", "X"), ("d", "X"))],
    }
    assert parts.novelty == {"Seen in training": (1, 1, 1), "Unseen": (3, 3, 0)}
    scores = METRICS | {"test": summarise(metrics.score([gold], [found]))}
    page = Page(_report.render("train.txt", scores, [], tagger.model, answers, True, train))
    assert {"thresholds", "entity-calibration", "entities", "novelty"} <= set(page.sections) and not page.tags & {
        "img",
        "script",
    }
    assert "95%: 25.00 to 25.00" in page.text and "<img> X" in page.text


def test_folds_find_a_wrong_training_label(tmp_path):
    (tmp_path / "train.txt").write_text(
        "in O\nOslo B-LOC\n\n" * 10 + "in O\nOslo B-PER\n\n" + "Ana B-PER\nran O\n\n" * 9
    )
    data, model = {"train": tmp_path / "train.txt"}, {"kind": "hmm"}
    jcrf.run({"data": data, "model": model, "sweep": {"folds": 2}}, tmp_path / "run")
    [found] = json.loads((tmp_path / "run/final/metrics.json").read_text())["doubtful_labels"]
    assert (found["where"], found["gold"], found["predicted"]) == ("line 32", "B-PER", "B-LOC")
    assert "doubts" in Page((tmp_path / "run/final/report.html").read_text(encoding="utf-8")).sections
