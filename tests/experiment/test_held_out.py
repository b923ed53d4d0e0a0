"""What is held out is new to the model: splits, folds, patterns of files, and `train.init`."""

import numpy as np
import pytest

import jcrf
from jcrf import InputError
from jcrf._schema import Split
from jcrf.data import Corpus
from jcrf.fitted._sketch import sequence_hashes
from jcrf.tagger._split import split_corpus
from tests.experiment.samples import WORD, ambiguous, write

HMM = {"features": WORD, "model": {"kind": "hmm"}}


def parts_of(count, documents=None, length=2, seed=0, **split):
    """The numbers of each part's sequences."""
    words = [str(i) for i in range(count) for _ in range(length)]
    corpus = Corpus(np.full(count, length), {"word": words}, documents=documents)
    parts = split_corpus(corpus, Split(**split), seed)
    numbers = {name: [int(sentence[0]) for sentence in part.sentences] for name, part in parts.items()}
    assert sorted(i for part in numbers.values() for i in part) == list(range(count))
    return numbers


def count_runs(numbers):
    return 1 + np.count_nonzero(np.diff(numbers) > 1)


@pytest.mark.parametrize(
    ("num_documents", "split"),
    [
        (19, {"test": 0.2}),
        (2, {"test": 0.9}),
        (3, {"test": 0.5, "dev": 0.4}),
        (3, {"test": 0.01, "dev": 0.01}),
        (5, {"test": 0.2, "folds": 4, "fold": 3}),
    ],
)
def test_documents_stay_whole_whenever_each_part_can_have_one(num_documents, split):
    documents = np.arange(num_documents).repeat(7)
    parts = parts_of(len(documents), documents, **split)
    assert len(parts) == 1 + len(split.keys() - {"fold"})
    assert sum(len(set(documents[part])) for part in parts.values()) == num_documents


def test_of_a_few_documents_the_largest_trains():
    documents = np.repeat([0, 1, 2], [3, 90, 4])
    assert all(len(parts_of(97, documents, seed=seed, test=0.3)["train"]) > 90 for seed in range(10))


@pytest.mark.parametrize("documents", [None, np.zeros(1000, int)])
def test_running_text_is_held_out_in_a_few_long_runs(documents):
    parts = parts_of(1000, documents, test=0.2, dev=0.1)
    assert (len(parts["test"]), len(parts["dev"])) == (200, 100)
    assert 2 <= count_runs(parts["test"]) <= 4 and count_runs(parts["dev"]) <= 8
    assert parts != parts_of(1000, documents, seed=1, test=0.2, dev=0.1)


@pytest.mark.parametrize("documents", [None, np.arange(4).repeat(250)])
def test_folds_are_long_runs_and_share_their_test_set_with_the_final_model(documents):
    folds = [parts_of(1000, documents, test=0.2, folds=5, fold=fold) for fold in range(5)]
    final = parts_of(1000, documents, test=0.2)
    assert all(parts["test"] == final["test"] and count_runs(parts["dev"]) <= 10 for parts in folds)
    assert sorted(i for parts in folds for i in parts["dev"]) == final["train"]


@pytest.mark.parametrize("split", [{"dev": 0.2}, {"folds": 5}])
def test_rows_to_classify_are_shuffled_and_so_are_sentences_on_request(split):
    rows = parts_of(1000, length=1, **split)
    assert count_runs(rows["dev"]) > 100 and rows == parts_of(1000, shuffle=True, **split)


def test_names_that_recur_in_unmarked_documents_do_not_flatter(tmp_path):
    sentences = [[f"name{i // 10} B-PER", f"word{i // 10} O"][:: (-1) ** i] for i in range(400)]
    config = HMM | {"data": {"train": write(tmp_path / "a.txt", sentences), "split": {"test": 0.25}}}
    assert jcrf.run(config, overrides={"data.split.shuffle": True}).metrics["test"]["f1"] == 1
    assert jcrf.run(config).metrics["test"]["f1"] < 0.8


@pytest.fixture
def files(tmp_path, monkeypatch):
    """Each has a name of its own."""
    monkeypatch.chdir(tmp_path)
    for name in ("train1", "train2", "dev", "test"):
        write(f"{name}.txt", [[f"{name} B-PER", "sleeps O"]])


@pytest.mark.usefixtures("files")
@pytest.mark.parametrize(
    ("data", "trained_on", "num_tested"),
    [
        ({"train": "*.txt", "test": "test.txt"}, "dev train1 train2", 1),
        ({"train": "*.txt", "dev": "d*.txt", "test": "te*.txt"}, "train1 train2", 1),
        ({"train": "train1.txt", "test": "t*.txt"}, "train1", 2),
        ({"train": "test.txt", "test": "test.txt"}, "test", 1),
        ({"train": ["test.txt", "tr*.txt"], "test": "test.txt"}, "test train1 train2", 1),
        ({"train": "tr*.txt", "test": "tr*.txt"}, "train1 train2", 2),
        ({"train": "t*.txt", "test": "test.txt", "disjoint": False}, "test train1 train2", 1),
    ],
)
def test_a_pattern_leaves_out_the_files_of_other_sets(data, trained_on, num_tested):
    tagger, metrics = jcrf.run(HMM | {"data": data})
    assert set(tagger.vocabulary.names()) == {f"word[0]={word}" for word in [*trained_on.split(), "sleeps"]}
    assert metrics["test"]["by_type"]["PER"]["support"] == num_tested


@pytest.mark.usefixtures("files")
def test_a_link_is_its_file_and_a_pattern_that_keeps_nothing_is_refused(tmp_path):
    (tmp_path / "link").symlink_to("test.txt")
    with pytest.raises(InputError, match=r"data\.train: matches only files of another set"):
        jcrf.run(HMM | {"data": {"train": "te*.txt", "test": "link"}})


@pytest.mark.usefixtures("files")
def test_nothing_is_chosen_on_a_test_file():
    metrics = jcrf.run(HMM | {"data": {"train": "train1.txt", "dev": "*.txt", "test": "test.txt"}}).metrics
    assert metrics["dev"]["by_type"]["PER"]["support"] == 2


def test_a_start_that_has_seen_the_held_out_part_is_refused(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    old = ambiguous(100)
    new = ambiguous(100, seed=1)
    for name, sentences in {"old": old, "new": new, "both": [*old, *new]}.items():
        write(name, sentences)

    def run(out, init, **data):
        train = {"init": init, "max_steps": 0}
        return jcrf.run({"data": data, "train": train, "report": False} | ({} if init else HMM), out)

    run("first", None, train="old")
    run("second", "first", train="new", split={"test": 0.2})
    run(None, "second", train="new", split={"test": 0.2})  # the same part is held out
    run(None, "first", train="old", split={"test": 0.2}, disjoint=False)
    for init, data in [
        ("first", {"train": "old", "split": {"test": 0.1}}),
        ("first", {"train": "both", "split": {"folds": 2}}),
        ("first", {"train": "new", "dev": "old"}),
        ("second", {"train": "old", "split": {"dev": 0.2}}),
    ]:
        with pytest.raises(InputError, match="has seen the held-out"):
            run("refused", init, **data)
    assert not (tmp_path / "refused").exists()


def test_the_record_of_the_training_set_cannot_confirm_a_guess(tmp_path):
    sentences = [[f"patient{i} B-PER", "sleeps O"] for i in range(2000)]
    tagger = jcrf.run(HMM | {"data": {"train": write(tmp_path / "a.txt", sentences[:1000])}}).model
    guesses = sequence_hashes(jcrf.data.read(write(tmp_path / "b.txt", sentences[1000:])))
    [sketch] = tagger.model.trained_on
    is_set = np.unpackbits(sketch.bits)
    assert sketch.bits.nbytes == 500 and is_set[guesses % len(is_set)].mean() > 0.15
    assert not sketch.overlaps(guesses)


def test_gold_labels_in_another_scheme_are_scored_in_the_models(tmp_path):
    train = write(tmp_path / "a.txt", [["in O", "New B-LOC", "York I-LOC"]] * 9)
    test = write(tmp_path / "b.txt", [["in O", "New B-LOC", "York E-LOC"]])
    scores = jcrf.run(HMM | {"data": {"train": train, "test": test}}).metrics["test"]
    assert scores["accuracy"] == scores["f1"] == 1
