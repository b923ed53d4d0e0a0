"""Nothing in a run's folder is lost, and its files always agree with each other."""

import json
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

import jcrf
from jcrf import InputError, _files
from tests.paths import QUICKSTART, TEST, TRAIN

SMALL = {"features.templates": ["word[0]"], "train.max_steps": 4, "train.checkpoint_every": 2, "report": False}
COUNTED = {"model.kind": "naive_bayes", "features.templates": ["word[0]"], "report": False}


def contents(folder):
    return {str(path.relative_to(folder)): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_a_second_run_is_refused_while_the_first_goes_on(tmp_path):
    def intrude(record):
        for options in ({}, {"force": True}, {"resume": True}):
            with pytest.raises(InputError, match="another run is using it now"):
                jcrf.run(QUICKSTART, tmp_path, overrides=SMALL, **options)

    assert jcrf.run(QUICKSTART, tmp_path, overrides=SMALL, on_step=intrude).metrics["steps"] == 4
    assert set(contents(tmp_path)) == {"config.yaml", "history.jsonl", "metrics.json", "model.jcrf", "predictions.txt"}


@pytest.mark.parametrize("name", ["predictions.txt", "report.html", "history.jsonl", "summary.md", "model.jcrf"])
def test_a_users_own_file_is_not_replaced_without_force(tmp_path, name):
    (tmp_path / name).write_text("mine")
    for resume in (False, True):
        with pytest.raises(InputError, match=f"{name}: is not a run's own"):
            jcrf.run(QUICKSTART, tmp_path, overrides=SMALL, resume=resume)
    assert contents(tmp_path) == {name: b"mine"}
    assert jcrf.run(QUICKSTART, tmp_path, overrides=SMALL, force=True).metrics["steps"] == 4


def test_a_folder_that_cannot_be_made_is_refused_before_any_reading(tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(InputError, match="file/run: cannot be written"):
        jcrf.run({"data": {"train": "missing.txt"}}, tmp_path / "file/run")


@pytest.mark.parametrize("sweep", [{}, {"model.smoothing": [1, 2]}])
def test_a_refused_resume_changes_nothing_and_old_scores_are_not_passed_off_as_new(tmp_path, sweep):
    overrides = COUNTED | {"sweep": sweep, "data.dev": TEST}
    first, before = jcrf.run(QUICKSTART, tmp_path, overrides=overrides).metrics, contents(tmp_path)
    for changes, message in [
        ({"data.test": TRAIN}, "another test set"),
        ({"data.dev": TRAIN}, "another dev set"),
        ({"data.test": None}, "another test set"),
        ({"data.test": "missing.txt"}, "cannot be read"),
        ({"data.train": TEST}, "other data or settings"),
        ({"features.min_count": 2}, "other data or settings .features.min_count was 1, and is now 2"),
        ({"sweep": {"seed": [1, 2]}}, "another sweep"),
    ]:
        with pytest.raises(InputError, match=message):
            jcrf.run(QUICKSTART, tmp_path, overrides=overrides | changes, resume=True)
        assert contents(tmp_path) == before
    assert jcrf.run(QUICKSTART, tmp_path, overrides=overrides, resume=True).metrics == first
    assert contents(tmp_path) == before


def test_force_leaves_no_older_run_and_harms_nothing_until_the_new_one_begins(tmp_path):
    jcrf.run(QUICKSTART, tmp_path, overrides=COUNTED | {"sweep": {"folds": 3}})
    (tmp_path / "run-3/notes.txt").write_text("mine")
    before, two = contents(tmp_path), COUNTED | {"sweep": {"seed": [1, 2]}}
    with pytest.raises(InputError, match="every run of the sweep failed"):
        jcrf.run(QUICKSTART, tmp_path, overrides=two | {"data.train": "missing.txt"}, force=True)
    assert contents(tmp_path) == before
    jcrf.run(QUICKSTART, tmp_path, overrides=two, force=True)
    assert [name for name in contents(tmp_path) if name.startswith(("run-3", "final"))] == ["run-3/notes.txt"]
    assert not (tmp_path / "model.jcrf").exists()  # with no dev set, none of the new runs is the best
    jcrf.run(QUICKSTART, tmp_path, overrides=COUNTED, force=True)
    assert [path.name for path in tmp_path.iterdir() if path.is_dir()] == ["run-3"]


def test_a_cross_validated_sweep_trains_its_best_setting_on_all_the_data(tmp_path):
    overrides = COUNTED | {"sweep": {"folds": 2, "model.smoothing": [100, 0.01]}}
    model, summary = jcrf.run(QUICKSTART, tmp_path, overrides=overrides)
    alone = jcrf.run(QUICKSTART, overrides=COUNTED | summary["best"])
    assert (
        summary["best"] == {"model.smoothing": 0.01} and summary["final"]["test"]["f1"] == alone.metrics["test"]["f1"]
    )
    for each in (model, jcrf.Tagger.load(tmp_path), jcrf.run(QUICKSTART, overrides=overrides).model):
        np.testing.assert_array_equal(each.params.weights, alone.model.params.weights)


def test_after_early_stopping_the_final_run_takes_the_folds_mean_steps():
    overrides = SMALL | {"sweep": {"folds": 2}, "train.patience": 1, "train.max_steps": 12}
    summary = jcrf.run(QUICKSTART, overrides=overrides).metrics
    assert summary["final"]["steps"] == round(np.mean([run["metrics"]["best_step"] for run in summary["runs"]]))


class Killed(BaseException):
    pass


def kill_after(count, patch):
    """From then on no file changes, as when the process has gone."""
    left = [count]

    def dying(function):
        def call(path, *arguments, **options):
            if not path.name.startswith(".") or function.__name__ == "replace":
                left[0] -= 1
                if left[0] < 0:
                    raise Killed
            return function(path, *arguments, **options)

        return call

    for name in ("replace", "unlink"):
        patch.setattr(Path, name, dying(getattr(Path, name)))


@pytest.fixture(scope="module")
def unbroken(tmp_path_factory):
    folder = tmp_path_factory.mktemp("unbroken")
    for l2 in (0.1, 9.0):
        jcrf.run(QUICKSTART, folder / str(l2), overrides=SMALL | {"train.l2": l2})
    return {l2: contents(folder / str(l2)) for l2 in (0.1, 9.0)}


def timeless(content):
    return json.loads(content) | {"seconds": 0}


@settings(max_examples=25, deadline=None, derandomize=True)
@given(
    st.lists(
        st.tuples(st.sampled_from([0.1, 9.0]), st.sampled_from(["", "resume", "force"]), st.integers(0, 20)),
        min_size=2,
        max_size=4,
    )
)
def test_killed_resumed_or_refused_anywhere_the_files_agree(unbroken, tmp_path_factory, attempts):
    folder, l2 = tmp_path_factory.mktemp("run"), 0.1
    for l2, option, count in attempts:
        before = contents(folder)
        with pytest.MonkeyPatch.context() as patch, suppress(Killed):
            kill_after(count, patch)
            try:
                jcrf.run(QUICKSTART, folder, overrides=SMALL | {"train.l2": l2}, **{option: True} if option else {})
            except InputError:
                assert contents(folder) == before
        if not (files := contents(folder)):
            continue
        whole = unbroken[l2 := yaml.safe_load(files["config.yaml"])["train"]["l2"]]
        assert all(files[name] == whole[name] for name in {"model.jcrf", "predictions.txt"} & set(files))
        history = list(map(timeless, files.get("history.jsonl", b"").splitlines()))
        assert history == list(map(timeless, whole["history.jsonl"].splitlines()))[: len(history)]
        if "checkpoint.jcrf" in files:
            assert _files.read(folder / "checkpoint.jcrf", "checkpoint", 2)[0]["identity"]["train.l2"] == l2
        if "metrics.json" in files:
            assert timeless(files["metrics.json"]) == timeless(whole["metrics.json"]) and set(whole) <= set(files)
    jcrf.run(QUICKSTART, folder, overrides=SMALL | {"train.l2": l2}, resume=True)
    assert contents(folder)["model.jcrf"] == unbroken[l2]["model.jcrf"] and set(contents(folder)) == set(unbroken[l2])


def test_with_standard_error_closed_a_run_is_whole(tmp_path):
    (tmp_path / "a.txt").write_text("a O\n")
    command = [sys.executable, "-m", "jcrf", "train", "a.txt", "model.kind=hmm", "report=false", "--out", "m"]
    done = subprocess.run(["sh", "-c", '"$@" 2>&-', "sh", *command], cwd=tmp_path, stdout=subprocess.PIPE, text=True)
    assert done.returncode == 0 and "note" not in done.stdout and (tmp_path / "m/metrics.json").exists()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--coordinator", "localhost"], "--coordinator needs HOST:PORT"),
        (["--coordinator", "localhost:99999"], "--coordinator needs HOST:PORT"),
        (["--coordinator", "localhost:1", "--processes", 2, "--process-id", 2], "must be less than --processes"),
        ([f"features.templates=['{'lower(' * 3000}word[0]{')' * 3000}']"], "nests more than 100 functions"),
        (["train.toward_init=true"], "toward_init needs train.init"),
    ],
    ids=range(5),
)
def test_a_mistake_gets_one_short_message(cli, tmp_path, arguments, message):
    status, _, error = cli("run", QUICKSTART, *arguments, "--out", "m")
    error = error[error.index("error: ") :]  # after the summary of what was read
    assert status == 2 and message in error and len(error) < 300 and not (tmp_path / "m").exists()


def test_a_penalty_toward_the_old_weights_keeps_what_the_new_data_does_not_teach(tmp_path):
    old = jcrf.run(QUICKSTART, tmp_path / "old", overrides={"features.templates": ["word[0]"]}).model
    sentences, labels = [["Zed", "sleeps"]], [["B-PER", "O"]]
    config = {"model": {"constraints": "none"}, "train": {"init": tmp_path / "old", "l2": 0.1}}
    forgetful = jcrf.Tagger.fit(sentences, labels, config | {"train": config["train"] | {"toward_init": False}})
    assert abs(forgetful.params.weights).sum() < abs(old.params.weights).sum() / 10
    config["train"] |= {"tolerance": 1e-9}
    kept = jcrf.Tagger.fit(sentences, labels, config)
    old_rows = [kept.vocabulary.names().index(name) for name in old.vocabulary.names()]
    np.testing.assert_array_equal(kept.params.weights[old_rows], old.params.weights)
    assert kept.tag(sentences) == labels
    # At the optimum, observed less expected counts equal 2 l2 (w - old).
    missing = 1 - kept.marginals(sentences)[0][0]["B-PER"]
    start = kept.labels.index("B-PER")
    assert missing == pytest.approx(0.2 * (kept.params.start - old.params.start)[start], abs=1e-3)
