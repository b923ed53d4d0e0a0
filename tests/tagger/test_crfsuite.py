import pickle
import struct

import numpy as np
import pycrfsuite
import pytest

from jcrf import InputError, Tagger
from jcrf.data._corpus import flatten
from tests.sklearn.samples import LABELS, feature_dicts

X, y = feature_dicts(0, 30)
ITEMS = [pycrfsuite.ItemSequence(sequence).items() for sequence in feature_dicts(1, 12)[0]]
SENTENCES = [[{"attributes": token} for token in items] for items in ITEMS]


def train(path, X, y, algorithm="lbfgs", **options):
    trainer = pycrfsuite.Trainer(algorithm, options, verbose=False)
    for sequence, labels in zip(X, y, strict=True):
        trainer.append(sequence, labels)
    trainer.train(str(path))
    return path


@pytest.fixture(scope="module")
def content(tmp_path_factory):
    return train(tmp_path_factory.mktemp("crfsuite") / "model", X, y).read_bytes()


@pytest.mark.parametrize(
    "options",
    [{}, {"c1": 1.0}, {"c1": 1e6}, {"feature.possible_states": True}, {"algorithm": "l2sgd"}, {"algorithm": "arow"}],
)
def test_gives_crfsuites_labels_and_marginals(options, tmp_path):
    path, theirs = train(tmp_path / "model", X, y, **options), pycrfsuite.Tagger()
    theirs.open(str(path))
    ours = Tagger.load(path)
    assert list(ours.labels) == theirs.labels()
    for items, labels, marginals in zip(ITEMS, ours.tag(SENTENCES), ours.marginals(SENTENCES), strict=True):
        assert labels == theirs.tag(items)
        for t, token in enumerate(marginals):
            assert token == pytest.approx({label: theirs.marginal(label, t) for label in LABELS}, abs=1e-10)


def test_an_imported_model_can_be_saved_and_pickled(content, tmp_path):
    (tmp_path / "theirs").write_bytes(content)
    tagger = Tagger.load(tmp_path / "theirs")
    tagger.save(tmp_path / "ours")
    for copy in (Tagger.load(tmp_path / "ours"), pickle.loads(pickle.dumps(tagger))):
        assert copy.tag(SENTENCES) == tagger.tag(SENTENCES)
        assert np.array_equal(copy.params.weights, tagger.params.weights)


def test_a_model_with_no_labels_is_refused(tmp_path):
    with pytest.raises(InputError, match="no labels"):
        Tagger.load(train(tmp_path / "model", [], []))


def test_a_cut_file_is_refused(content, tmp_path):
    path = tmp_path / "model"
    for size in [*range(60), *np.random.default_rng(0).integers(60, len(content), 100), len(content) - 1]:
        path.write_bytes(content[:size])
        with pytest.raises(InputError, match="cut off"):
            Tagger.load(path)


@pytest.mark.parametrize(
    ("offset", "replacement", "message"),
    [
        (12, struct.pack("<I", 101), "version 101"),
        (24, struct.pack("<I", 2**32 - 1), "does not match the header"),
        (60, struct.pack("<I", 2), "unknown kind"),
        (68, struct.pack("<I", len(LABELS)), "that it lacks"),
        (72, struct.pack("<d", np.nan), "not a number"),
    ],
)
def test_damage_is_named(content, offset, replacement, message, tmp_path):
    (path := tmp_path / "model").write_bytes(content[:offset] + replacement + content[offset + len(replacement) :])
    with pytest.raises(InputError, match=message):
        Tagger.load(path)


def test_a_file_copied_as_text_is_refused(content, tmp_path):
    (path := tmp_path / "model").write_bytes(content.replace(b"\n", b"\r\n"))
    with pytest.raises(InputError, match="copied as text"):
        Tagger.load(path)


def test_a_corrupted_file_is_refused_or_still_tags(content, tmp_path):
    """The format has no checksum, so a changed weight or letter cannot be seen."""
    rng, path, refused = np.random.default_rng(0), tmp_path / "model", 0
    chunks = [0, 24, *struct.unpack_from("<5I", content, 28)]
    for _ in range(1500):
        damaged = bytearray(content)
        at = rng.integers(len(content) - 4) if rng.random() < 0.6 else rng.choice(chunks) + rng.integers(24)
        patch = [rng.bytes(1), rng.bytes(4), b"\xff" * 4, bytes(4)][rng.integers(4)]
        damaged[at : at + len(patch)] = patch
        path.write_bytes(damaged)
        try:
            tagger = Tagger.load(path)
        except InputError as error:
            refused += str(error).startswith(str(path))
        else:
            assert set(flatten(tagger.tag(SENTENCES[:1]))) <= set(tagger.labels)
    assert refused > 400
