import json
import pickle
from collections import defaultdict
from dataclasses import replace
from itertools import combinations, product

import numpy as np
import pytest
import yaml

import jcrf
from jcrf import InputError, Tagger, data, features, schemes
from jcrf.fitted import Model, States
from jcrf.schemes import Span
from tests.encoders import tiny

WORDS = ["a", "b", "c", "d"]
BIOES = ("B-X", "B-Y", "E-X", "E-Y", "I-X", "O", "S-X", "S-Y")
FEATURES = {"templates": ["bias", "word[0]", "word[-1]", "word[1]"]}
OUTPUT_FORMATS = [["--output-format", name] for name in ("jsonl", "conllu", "csv", "same")]
TEXT = "the mayor of Lima Port spoke"
SPANS = [Span(0, 5, "PER"), Span(3, 5, "FAC"), Span(3, 4, "GPE")]
ROWS = [
    "the B-PER|mayor I-PER|of I-PER|Lima I-PER^B-FAC^B-GPE|Port I-PER^I-FAC|spoke O",
    "we O|left O|Lima B-GPE",
    "Oslo B-FAC^B-GPE|Port I-FAC|closed O",
]


def random_layers(seed, num_layers, with_steps=False):
    """A tagger with random weights, and for each layer the probability of each of its paths through `WORDS`."""
    rng = np.random.default_rng(seed)
    vocabulary = features.fit([WORDS], ["word[0]", *["transition: word[0]"] * with_steps])
    k = len(BIOES)
    width = num_layers * k
    shapes = {"weights": (4, width), "bias": (width,), "transitions": (width, k), "start": (width,), "end": (width,)}
    shapes["step_weights"] = len(vocabulary.transitions or ()), width, k
    params = {name: rng.normal(size=shape) for name, shape in shapes.items()}
    allowed = schemes.allowed(BIOES, "bioes")
    ids = features.encode(vocabulary, [WORDS]).ids[0, :, 0]
    step_ids = features.encode(vocabulary.transitions, [WORDS]).ids[0, :, 0] if with_steps else None

    def weight(path, offset):
        own = np.array(path) + offset
        score = params["weights"][ids, own].sum() + params["bias"][own].sum()
        score += params["start"][own[0]] + params["end"][own[-1]] + params["transitions"][own[:-1], path[1:]].sum()
        return np.exp(score + (params["step_weights"][step_ids[1:], own[:-1], path[1:]].sum() if with_steps else 0))

    paths = [
        path
        for path in product(range(k), repeat=len(WORDS))
        if allowed.start[path[0]] and allowed.end[path[-1]] and allowed.transitions[path[:-1], path[1:]].all()
    ]
    layers = []
    for layer in range(num_layers):
        weights = np.array([weight(path, layer * k) for path in paths])
        labels = [tuple(schemes.convert([BIOES[state] for state in path], "bio")) for path in paths]
        layers.append(dict(zip(labels, weights / weights.sum(), strict=True)))
    return Tagger(Model("nested_crf", params, States(BIOES, "bio", allowed), vocabulary)), layers


def span_of(entity):
    return Span(*entity.tokens, entity.type)


def cross(a, b):
    return a.begin < b.begin < a.end < b.end or b.begin < a.begin < b.end < a.end


@pytest.mark.parametrize("seed", range(4))
def test_probabilities_equal_enumeration_of_the_layers_joint_paths(seed):
    tagger, layers = random_layers(seed, 2, with_steps=seed % 2 == 1)
    spans_in = {labels: schemes.spans(labels) for labels in layers[0]}
    of_spans = defaultdict(float)
    of_labels = defaultdict(float)
    for (inner, p), (outer, q) in product(*(layer.items() for layer in layers)):
        for span in {*spans_in[inner], *spans_in[outer]}:
            of_spans[span] += p * q
        for t, (below, above) in enumerate(zip(inner, outer, strict=True)):
            of_labels[t, below if above == "O" else above] += p * q

    for threshold in (None, 0.001, 0.1, 0.4):
        [entities] = tagger.entities([WORDS], threshold)
        assert entities
        assert [each.probability for each in entities] == pytest.approx([of_spans[span_of(each)] for each in entities])
    [marginals] = tagger.marginals([WORDS])
    assert {(t, label): p for t, row in enumerate(marginals) for label, p in row.items() if p} == pytest.approx(
        of_labels
    )


@pytest.mark.parametrize("seed", range(12))
def test_the_likeliest_entities_that_do_not_clash_are_kept(seed):
    tagger, layers = random_layers(seed, 3)
    by_layer = defaultdict(lambda: np.zeros(3))
    for number, layer in enumerate(layers):
        for labels, probability in layer.items():
            for span in schemes.spans(labels):
                by_layer[span][number] += probability
    probability = {span: 1 - np.prod(1 - each) for span, each in by_layer.items()}

    def kept(layer_of):
        found = []
        for span in sorted(layer_of, key=probability.get, reverse=True):
            rivals = [each for each in found if each.begin < span.end and span.begin < each.end]
            if not any(cross(span, each) or layer_of[span] == layer_of[each] for each in rivals):
                found.append(span)
        return sorted(found, key=lambda span: (span.begin, -span.end, span.type))

    best = np.array([[span in schemes.spans(max(layer, key=layer.get)) for layer in layers] for span in by_layer])
    for threshold in (None, 0.001, 0.2, 0.6):
        if threshold is None:
            rows = zip(by_layer.items(), best, strict=True)
            expected = kept({span: (each * on_path).argmax() for (span, each), on_path in rows if on_path.any()})
        else:
            expected = kept({span: each.argmax() for span, each in by_layer.items() if probability[span] >= threshold})
        answers = Tagger(replace(tagger.model, min_probability=threshold)).answers([[], WORDS])
        assert [span_of(each) for each in answers.entities()[1]] == expected
        assert answers.predicted.spans == [[], expected]
        assert not any(cross(a, b) for a, b in combinations(expected, 2))


def write(path, rows):
    path.write_text("".join(row.replace("|", "\n") + "\n\n" for row in rows))
    return path


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("nested")
    file = write(folder / "nested.txt", ROWS * 8)
    jcrf.run({"data": {"train": file, "test": file}, "features": FEATURES}, folder / "run")
    return folder


def test_it_is_the_default_for_nested_spans_and_learns_every_layer(folder):
    tagger = Tagger.load(folder / "run")
    [entities] = tagger.entities(tagger.tokenize([TEXT]))
    assert [span_of(each) for each in entities] == SPANS
    assert [TEXT[each.start : each.end] for each in entities] == ["the mayor of Lima Port", "Lima Port", "Lima"]
    assert tagger.tag([TEXT.split()]) == [["B-PER", "I-PER", "I-PER", "I-PER", "I-PER", "O"]]
    metrics = json.loads((folder / "run/metrics.json").read_text())
    assert (metrics["layers"], metrics["test"]["f1"], metrics["test"]["by_type"]["GPE"]["support"]) == (3, 1, 24)
    report = (folder / "run/report.html").read_text()
    assert 'id="nesting"' in report and "95%: 100.00 to 100.00" in report


@pytest.mark.parametrize("options", [[], ["--min-probability", "0.3"], ["--marginals"], ["--jsonl"], *OUTPUT_FORMATS])
def test_tagged_files_are_scored_on_all_the_spans(folder, cli, options):
    _, tagged, _ = cli("tag", folder / "run", folder / "nested.txt", *options)
    for gold in [["--gold", folder / "nested.txt"], *[[]] * (options != ["--jsonl"])]:
        assert "with 48 phrases; found: 48 phrases; correct: 48." in cli("score", *gold, stdin=tagged)[1]


@pytest.mark.parametrize("output", ["same", "jsonl", "conll"])
def test_a_file_of_texts_with_spans_comes_back_with_all_the_spans(folder, cli, tmp_path, output):
    (tmp_path / "a.jsonl").write_text(json.dumps({"text": TEXT, "spans": [[0, 22, "PER"], [13, 17, "GPE"]]}) + "\n")
    _, tagged, _ = cli("tag", folder / "run", "a.jsonl", "--output-format", output)
    assert "with 2 phrases; found: 3 phrases; correct: 2." in cli("score", stdin=tagged)[1]


def test_json_output_is_not_its_own_gold_and_reads_back_with_all_the_spans(folder, cli, tmp_path):
    file = tmp_path / "a.jsonl"
    for command in ["tag", "--jsonl"], ["select", "--output-format", "jsonl"]:
        tagged = cli(command[0], folder / "run", "--text", *command[1:], stdin=TEXT)[1]
        status, _, error = cli("score", stdin=tagged)
        assert status == 2 and "has no gold labels" in error
        file.write_text(tagged)
        assert data.read(file).spans == [SPANS]
    file.write_text(tagged.replace('"labels": ["B-PER"', '"labels": ["O"'))
    with pytest.raises(InputError, match=r"a\.jsonl:1: its stacked_labels do not begin with its labels"):
        data.read(file)


def test_stacked_tags_in_lists_are_nested_spans():
    words, tags = zip(*(token.split() for token in ROWS[0].split("|")), strict=True)
    tagger = Tagger.fit([words] * 3, [tags] * 3, {"features": FEATURES})
    assert [span_of(each) for each in tagger.entities([words])[0]] == SPANS
    assert jcrf.metrics.score([tags], tagger.tag([words])).entities == (3, 1, 1)
    assert jcrf.metrics.score(tagger.tag([words]), [tags]).entities == (1, 3, 1)


def test_the_commands_show_the_inner_entities(folder, cli):
    run = folder / "run"
    record = json.loads(cli("tag", run, "--text", "--jsonl", stdin=TEXT)[1])
    assert [each["type"] for each in record["entities"]] == ["PER", "FAC", "GPE"]
    record = json.loads(cli("select", run, "--text", "-n", "1", stdin=TEXT)[1])
    assert record["label"] == [[0, 22, "PER"], [13, 22, "FAC"], [13, 17, "GPE"]]
    assert "layer 3 of 3" in cli("inspect", run)[1]

    outermost = folder / "outermost.txt"
    outermost.write_text((run / "predictions.txt").read_text().replace("^B-GPE\n", "\n"))
    compared = json.loads(cli("compare", outermost, run, "--json")[1])
    assert (compared["a"], compared["b"], len(compared["changed"])) == (0.8, 1, 16)


@pytest.mark.parametrize("scheme", ["bio", "iob1", "bioes"])
def test_without_nesting_it_is_the_flat_chain(scheme):
    rng = np.random.default_rng(0)
    sentences = rng.choice(WORDS, (12, 5)).tolist()
    labels = [schemes.convert(row, scheme) for row in rng.choice(["O", "B-X", "I-X", "B-Y"], (12, 5)).tolist()]
    flat, nested = (
        Tagger.fit(sentences, labels, {"features": FEATURES, "model": {"kind": kind}, "train": {"max_steps": 8}})
        for kind in ("chain_crf", "nested_crf")
    )
    assert nested.tag(sentences) == flat.tag(sentences)
    assert nested.marginals(sentences) == flat.marginals(sentences)
    for threshold in (None, 0.05):
        assert nested.entities(sentences, threshold) == flat.entities(sentences, threshold)


def test_of_two_crossing_spans_the_longer_is_learnt_and_the_other_counted(tmp_path, caplog):
    file = write(tmp_path / "a.txt", ["a B-X|b I-X|c I-X^B-Y|d O^I-Y|e ?"] * 3)
    tagger = Tagger.fit(data.read(file), config={"features": FEATURES})
    assert "a.txt:3: a span crosses a longer one, and is left out of training (3 in all)" in caplog.text
    assert [span_of(each) for each in tagger.entities([list("abcd")])[0]] == [Span(0, 3, "X")]


def test_layers_past_the_limit_are_counted_and_left_out(folder, caplog):
    config = {"features": FEATURES, "model": {"kind": "nested_crf", "layers": 2}}
    tagger = Tagger.fit(data.read(folder / "nested.txt"), config=config)
    assert "3 layers; those outside layer 2 are left out of training (8 in all)" in caplog.text
    assert [span_of(each) for each in tagger.entities([TEXT.split()])[0]] == SPANS[1:]


def test_it_takes_an_encoder_and_stops_early(folder, tmp_path, monkeypatch):
    monkeypatch.setenv("JCRF_CACHE", str(tmp_path))
    files = {"train": folder / "nested.txt", "dev": folder / "nested.txt", "disjoint": False}
    encoder = {"encoder": tiny.write(tmp_path / "bert"), "templates": ["bias"]}
    records = []
    run = jcrf.run({"data": files, "features": encoder, "train": {"patience": 30, "l2": 0.001}}, on_step=records.append)
    assert run.metrics["dev"]["f1"] == max(record.get("dev", 0) for record in records) == 1


def test_a_sweep_chooses_the_kind_and_runs_again_from_its_own_config(folder, tmp_path):
    config = {"data": {"train": folder / "nested.txt"}, "features": FEATURES, "report": False}
    assert jcrf.run(config | {"sweep": {"train.l2": [0.1]}}, tmp_path).metrics["stop_reason"] == "finished"
    assert yaml.safe_load((tmp_path / "run-1/config.yaml").read_text())["model"]["kind"] == "nested_crf"
    assert not jcrf.run(tmp_path / "config.yaml", tmp_path, resume=True).metrics.get("failed")


def test_a_change_to_an_inner_span_is_not_resumed(folder, tmp_path):
    file = write(tmp_path / "a.txt", ROWS * 8)
    config = {"data": {"train": file}, "features": FEATURES, "report": False}
    jcrf.run(config, tmp_path / "run")
    file.write_text(file.read_text().replace("B-FAC^B-GPE", "B-FAC", 1))
    with pytest.raises(InputError, match="other data"):
        jcrf.run(config, tmp_path / "run", resume=True)


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ({"model.kind": "hmm"}, "the kind hmm gives a token one label. To learn all the spans, set model.kind=nested"),
        ({"train.init": "x"}, "which takes no train.init. To"),
        ({"model.layers": 2}, "it is for the kind nested_crf, which the config must then name"),
        ({"model.order": 2}, "so the kind is nested_crf, which takes no model.order. .*set data.overlaps=longest"),
        (
            {"train.fine_tune": True, "features.encoder": "x"},
            "so the kind is nested_crf, which takes no train.fine_tune. To",
        ),
    ],
)
def test_what_cannot_learn_nested_spans_is_refused(folder, overrides, message):
    with pytest.raises(InputError, match=message):
        jcrf.run({"data": {"train": folder / "nested.txt"}}, overrides=overrides)


@pytest.mark.parametrize("name", ["weights", "bias", "transitions", "end"])
def test_a_damaged_model_is_refused_as_it_is_loaded(name, tmp_path):
    model = replace(random_layers(0, 2)[0].model, kind="nested_crf")
    Tagger(model).save(tmp_path / "whole.jcrf")
    cut = Tagger(replace(model, params=model.params | {name: model.params[name][:-1]}))
    cut.save(tmp_path / "cut.jcrf")
    assert Tagger.load(tmp_path / "whole.jcrf").labels == model.states.labels
    with pytest.raises(InputError, match=r"cut\.jcrf: is a damaged model"):
        Tagger.load(tmp_path / "cut.jcrf")
    with pytest.raises(InputError, match="pickled tagger: is a damaged model"):
        pickle.loads(pickle.dumps(cut))
