import pytest

import jcrf
from jcrf import InputError, _config
from tests.paths import QUICKSTART


@pytest.fixture
def load(tmp_path):
    def load(text, *overrides):
        (tmp_path / "c.yaml").write_text(text, encoding="utf-8")
        return _config.load(tmp_path / "c.yaml", _config.parse_overrides(overrides))

    return load


def test_paths_are_relative_to_the_file_but_in_overrides_to_the_working_folder(load, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path.parent)
    text = "data: {train: a.txt, test: 'dataset:x/y'}\nfeatures: {gazetteers: {g: g.txt}}\nsweep: {train.init: [m]}"
    config = load(text, "data.dev=2024")
    assert (config.data.train, config.data.test) == (str(tmp_path / "a.txt"), "dataset:x/y")
    assert config.data.dev == str(tmp_path.parent / "2024")
    assert config.features.gazetteers == {"g": str(tmp_path / "g.txt")}
    assert config.sweep == {"train.init": [str(tmp_path / "m")]}


def test_values_as_people_type_them(load):
    config = load("\ufefftrain:\r\n  tolerance: 1e-3\r\nmodel: {kind: HMM}\r\nfeatures:\r\n", "sweep.train.l2=[1,2]")
    assert (config.train.tolerance, config.model.kind, config.sweep) == (1e-3, "hmm", {"train.l2": [1, 2]})


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("seed: 1\ntrain:\n  tolerence: 1", "c.yaml:3: unknown key 'train.tolerence'; did you mean 'tolerance'"),
        ("l2: 1", "c.yaml:1: unknown key 'l2'; did you mean 'train.l2'"),
        ("train:\n  l2: -1", "c.yaml:2: train.l2: should be greater than or equal to 0"),
        ("train: {l2: .nan}", "train.l2: should be a finite number"),
        ("train: {l2: yes}", "train.l2: cannot be true or false"),
        ("train: {l1: 1, optimizer: adam}", "l1 needs the optimizer lbfgs"),
        ("model: {kind: crf}", "model.kind: should be 'chain_crf'"),
        ("data: train.txt", "data: should be keys with values"),
        ("seed: 1\nseed: 2", "c.yaml:2: seed is given twice"),
        ("features:\n  templates: [word[0]]", "c.yaml:2: .* put quotes around a template"),
        ("- a", "must be keys with values"),
        ("seed: !!python/object/apply:os.getpid []", "is not valid YAML"),
        ("seed: " + "[" * 5000, "nests more than 16 deep"),
        ("a: &a [1]\nb: [" + "*a," * 50 + "]", "over 20 aliases"),
        ("data: &a {split: *a}", "data.split"),
    ],
    ids=lambda value: value[:30],
)
def test_a_mistake_is_named_with_its_line(load, text, message):
    with pytest.raises(InputError, match=message):
        load(text)


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("train.l3=1", "the overrides: unknown key 'train.l3'"),
        ("l2", "KEY=VALUE"),
        ("seed.x=1", "seed"),
        (__file__, "pattern in quotes"),
    ],
)
def test_a_bad_override_is_named(load, override, message):
    with pytest.raises(InputError, match=message):
        load("seed: 1", override)


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ({"train.epochs": 3}, "train.epochs: has no effect with the optimizer lbfgs"),
        ({"train.optimizer": "sgd", "train.memory": 3}, "train.memory: has no effect with the optimizer sgd"),
        ({"sweep": {"train.epochs": [2, 3]}}, "train.epochs: has no effect with the optimizer lbfgs"),
        ({"features.encoder_context": 3}, "features.encoder_context: has no effect without features.encoder"),
    ],
)
def test_a_key_with_no_effect_is_refused(overrides, message):
    with pytest.raises(InputError, match=message):
        jcrf.run(QUICKSTART, overrides=overrides)


def test_a_sweep_takes_a_key_that_one_of_its_optimizers_reads():
    sweep = {"train.optimizer": ["lbfgs", "adagrad"]}
    runs = jcrf.run(QUICKSTART, overrides={"train.epochs": 1, "sweep": sweep}).metrics["runs"]
    assert [run["metrics"]["stop_reason"] for run in runs] == ["converged", "epochs"]
