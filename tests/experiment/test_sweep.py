import json

import jax
import numpy as np
import pytest

import jcrf
from jcrf import _config
from jcrf._encoding import _training_set
from jcrf.data._internal import SEQUENCES
from jcrf.experiment import _summary
from jcrf.tagger import _sets
from tests.paths import QUICKSTART, TRAIN

SMALL = {"features.templates": ["word[0]", "suffix2(word[1])"], "report": False}


def test_six_penalties_extract_features_and_compile_once(tmp_path, monkeypatch, caplog):
    calls, build = [], _training_set.build
    monkeypatch.setattr(_training_set, "build", lambda *arguments: calls.append(1) or build(*arguments))
    overrides = SMALL | {"data.split.dev": 0.3, "sweep": {"train.l2": [30, 10, 3, 0.01, 1, 100]}}
    with jax.log_compiles():
        model, summary = jcrf.run(QUICKSTART, tmp_path, overrides=overrides)
    assert (len(calls), caplog.text.count("Finished XLA compilation")) == (1, 1)
    assert summary["best"] == {"train.l2": 0.01} and (tmp_path / "summary.md").read_text().count("best") == 1
    alone = jcrf.run(tmp_path / summary["best_run"] / "config.yaml").model
    np.testing.assert_array_equal(alone.params.weights, model.params.weights)
    assert json.loads((tmp_path / "metrics.json").read_text()) == summary


def test_folds_part_the_data():
    sets = _sets.read_sets(_config.load(QUICKSTART).data, SEQUENCES)
    folds = [_sets.split_sets(sets, _config.load({"data": {"split": {"folds": 3, "fold": i}}})) for i in range(3)]
    assert sorted(each for fold in folds for each in fold.held_out["dev"].sentences) == sorted(sets.train.sentences)
    for fold in folds:
        assert sorted(fold.train.sentences + fold.held_out["dev"].sentences) == sorted(sets.train.sentences)


def test_a_failed_run_does_not_lose_the_others_and_resuming_repeats_only_it(cli, tmp_path):
    sweep = f"sweep={{folds: 2, data.train: [late.txt, '{TRAIN}']}}"
    command = "run", QUICKSTART, sweep, "model.kind=naive_bayes", "report=false", "--out", "s"
    status, table, error = cli(*command)
    summary = json.loads((tmp_path / "s/metrics.json").read_text())
    scores = [run["metrics"]["dev"]["f1"] for run in summary["runs"][2:]]
    assert status == 1 and "late.txt: cannot be read" in error and "2 failed" in table
    assert summary["settings"][1]["dev"]["std"] == pytest.approx(np.std(scores, ddof=1))
    assert f"{100 * np.mean(scores):.2f} ±" in table

    (tmp_path / "late.txt").write_bytes(TRAIN.read_bytes())
    written = (tmp_path / "s/run-3/model.jcrf").stat().st_mtime_ns
    assert "holds another sweep" in cli(*command, "sweep.folds=3", "--resume")[2]
    assert cli(*command)[0] == 2 and cli(*command, "--resume")[0] == 0
    assert (tmp_path / "s/run-3/model.jcrf").stat().st_mtime_ns == written and (
        tmp_path / "s/run-1/model.jcrf"
    ).exists()


@pytest.mark.parametrize(
    ("sweep", "message"),
    [
        ({"train.l2": 1}, "a list"),
        ({"train.l3": [1]}, "unknown key"),
        ({"train.l2": [1, -1]}, "train.l2: should be"),
        ({"folds": 1}, "folds"),
        ({"seed": list(range(200)), "train.l2": list(range(200))}, "the limit"),
    ],
)
def test_a_bad_sweep_is_refused_before_any_run(tmp_path, sweep, message):
    with pytest.raises(jcrf.InputError, match=message):
        jcrf.run(QUICKSTART, tmp_path / "s", overrides={"sweep": sweep})
    assert not (tmp_path / "s").exists()


def test_the_table_says_why_runs_stopped_and_why_nothing_was_chosen(cli, tmp_path):
    keys = "features.templates=['word[0]']", "sweep.train.max_steps=[3,1000]", "report=false"
    status, table, _ = cli("run", QUICKSTART, *keys, "--out", "m")
    _, _, short, long, _, advice = table.splitlines()
    assert status == 0 and "max_steps" in short and "converged" in long
    assert advice.startswith("Nothing was chosen") and "data.split.dev" in advice
    assert table == (tmp_path / "m" / "summary.md").read_text()


def test_an_interrupted_setting_is_not_chosen_over_a_complete_one():
    def run(l2, seed, f1, stop_reason):
        metrics = {"stop_reason": stop_reason, "dev": {"f1": f1, "accuracy": 0.9}}
        return {"name": f"{l2}-{seed}", "values": {"train.l2": l2, "seed": seed}, "metrics": metrics}

    runs = [run(1, 0, 0.8, "converged"), run(1, 1, 0.6, "converged"), run(2, 0, 0.75, "interrupted")]
    assert _summary.summarise(runs)["best"] == {"train.l2": 1}
    assert _summary.summarise(runs[2:])["best"] == {"train.l2": 2}
