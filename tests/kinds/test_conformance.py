"""What the application promises of every kind, the examples in `experiments/` too."""

import ast
import json
import pickle
from importlib import import_module
from pathlib import Path

import numpy as np
import pytest

import jcrf
from jcrf import InputError, Tagger, _config, kinds
from jcrf.kinds import _kind
from jcrf.kinds._built_in import _stacked
from jcrf.kinds._internal import BUILT_IN
from tests.kinds import conformance
from tests.kinds.conformance import CASES, EXAMPLES, LABELS, OFFERS
from tests.paths import ROOT
from tests.test_stored import answers as answers_of


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("conformance")
    conformance.write_data(folder)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(_kind, "registered", dict(EXAMPLES))
        patch.setattr(_stacked, "FOLDS", 2)  # each size of fold is a compilation
        patch.setenv("JCRF_CACHE", str(folder / "cache"))
        yield folder


@pytest.fixture(scope="module", params=CASES, ids=lambda case: case.name)
def case(request):
    return request.param


@pytest.fixture(scope="module")
def run(case, folder):
    return jcrf.run(case.config(folder), folder / case.name)


def test_every_built_in_kind_has_a_case():
    assert {case.choice for case in CASES if case.choice.kind not in EXAMPLES} == set(BUILT_IN)


def test_a_saved_or_pickled_model_is_the_same_model(case, run, folder, tmp_path):
    expected = answers_of(run.model, case.inputs)
    for copy in Tagger.load(folder / case.name), pickle.loads(pickle.dumps(run.model)):
        assert answers_of(copy, case.inputs) == expected
        copy.save(tmp_path / "copy.jcrf")
        assert (tmp_path / "copy.jcrf").read_bytes() == (folder / case.name / "model.jcrf").read_bytes()


def test_every_route_gives_the_same_labels(case, run, folder, cli):
    answers = run.model.answers(case.inputs)
    expected = list(answers.token_labels)
    assert len(expected) == answers.corpus.num_tokens > 0
    np.testing.assert_allclose(answers.label_marginals.sum(1), 1, atol=1e-4)

    tagged = np.concatenate([np.ravel(each) for each in run.model.tag(case.inputs)]).tolist()
    assert tagged[:: 1 if answers.second is None else 2] == expected
    predictions = (folder / case.name / "predictions.txt").read_text()
    assert [line.split()[-1].split("^")[0] for line in predictions.splitlines() if line] == expected
    status, output, errors = cli("tag", folder / case.name, folder / case.test_file, "--jsonl")
    assert status == 0, errors
    records = [json.loads(line) for line in output.splitlines()]
    assert [label for each in records for label in np.ravel(each.get("labels", each.get("label")))] == expected
    assert cli("inspect", folder / case.name)[0] == 0
    assert run.model.tag([]) == []


def test_a_killed_run_resumes_to_the_same_model(case, run, folder, tmp_path):
    def kill_at_step_2(record):
        if record["step"] == 2:
            raise SystemExit

    if run.metrics["stop_reason"] != "closed_form":
        with pytest.raises(SystemExit):
            jcrf.run(case.config(folder), tmp_path, on_step=kill_at_step_2)
        assert (tmp_path / "checkpoint.jcrf").exists()
    jcrf.run(case.config(folder), tmp_path, resume=True)
    assert (tmp_path / "model.jcrf").read_bytes() == (folder / case.name / "model.jcrf").read_bytes()
    finished = jcrf.run(tmp_path / "config.yaml", tmp_path, resume=True)
    assert finished.metrics["test"] == run.metrics["test"]


def test_fitting_in_python_gives_the_same_answers(case, run, folder):
    config = case.config(folder) | {"data": {}}
    if run.model.kind.form in (kinds.GRIDS, kinds.NODES):
        with pytest.raises(InputError, match=r"use jcrf\.run"):
            Tagger.fit(case.inputs, config=config)
        return
    corpus = jcrf.data.read(folder / case.train_file, columns=case.sections.get("data", {}).get("columns"))
    assert corpus.labels == LABELS
    assert answers_of(Tagger.fit(corpus, config=config), case.inputs) == answers_of(run.model, case.inputs)


def test_it_does_what_the_manuals_table_says_and_refuses_the_rest(case, run, folder, cli):
    row = conformance.row(case, folder)
    assert row in conformance.MANUAL.read_text("utf-8").splitlines(), "run python -m tests.kinds.conformance"
    *offered, is_exported, _ = (cell.strip() == "yes" for cell in row.split("|")[3:-1])

    answers = run.model.answers(case.inputs)
    for name, is_offered in zip(OFFERS, offered, strict=True):
        arguments = (0, [0], None) if name == "explain" else ()
        if is_offered:
            assert getattr(answers, name)(*arguments) is not None
        else:
            with pytest.raises(InputError, match=f"{name} does not apply"):
                getattr(answers, name)(*arguments)
    if "top_k" in answers.offers:
        assert [best.labels for best, *_ in answers.top_k(2)] == answers.labels()
    assert (cli("export", folder / case.name, "model.crfsuite")[0] == 0) == is_exported


def test_a_key_that_is_not_its_own_is_refused(case, folder):
    own = set(_config.load(case.config(folder)).model.own_keys())
    for key in {"max_length", "order", "second_label"} - own:
        with pytest.raises(InputError, match=f"model.{key}: has no effect on {case.choice}"):
            jcrf.run(case.config(folder), overrides={f"model.{key}": "2"})


SOURCES = [*sorted((ROOT / "jcrf/kinds/_built_in").glob("*.py")), *sorted((ROOT / "experiments").glob("custom_*.py"))]


@pytest.mark.parametrize("path", SOURCES, ids=lambda path: path.name)
def test_a_kind_uses_only_public_names(path: Path):
    """Each name that it imports from jcrf is in its module's `__all__`, and no attribute that it reads is private."""
    private = []
    for node in ast.walk(ast.parse(path.read_text("utf-8"))):
        if isinstance(node, ast.Attribute) and node.attr.startswith("_"):
            is_pythons = node.attr.endswith("__") or node.attr in ("_replace", "_asdict")
            private += [] if is_pythons else [node.attr]
        if isinstance(node, ast.ImportFrom) and node.module.startswith("jcrf") and "._built_in" not in node.module:
            module = import_module(node.module)
            public = [] if "._" in node.module else [*module.__all__, *submodules(module)]
            private += [f"{node.module}.{alias.name}" for alias in node.names if alias.name not in public]
    assert private == []


def submodules(module):
    return [path.stem for folder in getattr(module, "__path__", []) for path in Path(folder).glob("[!_]*")]
