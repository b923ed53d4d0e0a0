import math

import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose

from jcrf import InputError, graph
from jcrf.cli import _infer
from jcrf.cli._choices import Method, Task
from jcrf.data._uai import read_uai, read_uai_evidence
from tests.compilation import optimised_jit

# With variable 2 at 1, the potentials of the other two are [[0, 2, 3], [8, 10, 12]].
MODEL = "MARKOV 3 2 3 2 2 2 0 1 2 0 2 6 0 2 3 4 5 6 4 1 1 1 2"


@pytest.fixture
def files(tmp_path):
    def save(model=MODEL, evidence="1 2 1"):
        (tmp_path / "model.uai").write_text(model)
        (tmp_path / "model.evid").write_text(evidence)
        return tmp_path / "model.uai", tmp_path / "model.evid"

    return save


def infer(model, evidence, task, method="exact", **settings):
    return _infer.infer(model, evidence, Task(task), Method(method), _infer.Settings(**settings))


def numbers(text):
    return np.array(text.split()[1:], float)


def test_the_three_tasks_print_the_uai_result_format(files):
    assert infer(*files(), "PR") == f"PR\n{math.log10(35):.6f}\n"
    assert infer(*files(), "MAR") == "MAR\n3 2 0.142857 0.857143 3 0.228571 0.342857 0.428571 2 0 1\n"
    assert infer(*files(), "MAP") == "MAP\n3 1 2 1\n"


@pytest.mark.parametrize(("method", "tolerance"), [("bp", 1e-4), ("trw", 1e-4), ("mean_field", 0.3), ("gibbs", 0.03)])
def test_approximate_methods_come_near(files, capsys, method, tolerance):
    assert_allclose(numbers(infer(*files(), "MAR", method)), numbers(infer(*files(), "MAR")), atol=tolerance)
    assert not capsys.readouterr().err


def test_it_says_when_a_method_has_not_converged(files, caplog):
    assert infer(*files(), "MAP", "bp", iterations=1) == "MAP\n3 1 2 1\n"
    assert "bp did not converge in 1 iterations" in caplog.text


def test_ilp_says_that_it_proved_its_answer_and_does_only_map(files, caplog):
    assert infer(*files(), "MAP", "ilp") == "MAP\n3 1 2 1\n"
    assert f"scores {math.log(12):.6f}, and is proved best" in caplog.text
    with pytest.raises(InputError, match="the evidence is impossible"):
        infer(*files(evidence="2 0 0 1 0"), "MAP", "ilp")
    with pytest.raises(InputError, match="give --task MAP"):
        infer(*files(), "MAR", "ilp")


@pytest.mark.parametrize("method", ["exact", "bp", "trw", "mean_field", "gibbs"])
def test_impossible_evidence_is_an_error(files, method):
    with pytest.raises(InputError, match=r"model\.evid: the evidence is impossible"):
        infer(*files(evidence="2 0 0 1 0"), "MAP", method)


@pytest.mark.parametrize(
    ("arguments", "settings", "message"),
    [
        (("PR", "gibbs"), {}, "no estimate of Z"),
        (("MAP", "ilp"), {"time_limit": 0}, "seconds above 0"),
        (("PR",), {"max_entries": 2}, r"model\.uai: the graph is too wide.*width 1"),
    ],
)
def test_wrong_requests_are_refused(files, arguments, settings, message):
    with pytest.raises(InputError, match=message):
        infer(*files(), *arguments, **settings)


@pytest.mark.parametrize(
    ("name", "log_partition", "best"),
    [
        ("Promedus_24", -13.497319, -14.051126),
        ("ObjectDetection_74", -73.258164, -172.941494),
        ("Grids_12", 697.881206, 695.824870),
        ("Segmentation_11", -55.253044, -56.036789),
    ],
)
def test_exact_inference_matches_the_published_answers(data_dir, name, log_partition, best):
    model = read_uai(data_dir / f"uai/{name}.uai")
    g = graph.from_tables(*model)
    plan = graph.plan(g, read_uai_evidence(data_dir / f"uai/{name}.uai.evid", model.num_states))
    result, (_, score) = optimised_jit(lambda *given: (graph.exact(*given), graph.decode(*given)))(g, plan)
    published = numbers((data_dir / f"uai/{name}.uai.MAR").read_text())[1:].reshape(len(model.num_states), -1)[:, 1:]
    assert_allclose(result.marginals, published, atol=1e-4)
    assert_allclose([result.log_partition, score], [log_partition, best], atol=1e-3, rtol=0)


def test_mean_field_finds_a_bound_among_deterministic_factors(files):
    # All three variables must agree, and the two ends pull apart: Z = 1 * 2 + 3 * 1, and one labelling holds 3 of it.
    chain = "MARKOV 3 2 2 2 4 1 0 1 2 2 0 1 2 1 2  2 1 3  2 2 1  4 1 0 0 1  4 1 0 0 1"
    [bound] = numbers(infer(*files(chain, "0"), "PR", "mean_field"))
    assert math.log10(2) - 1e-6 <= bound <= math.log10(3) + 1e-6


def test_the_command_takes_a_limit_for_exact_inference(files, cli):
    status, _, error = cli("infer", files()[0], "--max-entries", 2)
    assert status == 2 and "too wide" in error


@pytest.mark.parametrize("method", ["exact", "bp"])
def test_mpe_is_map_under_its_own_header(files, cli, method):
    model, evidence = files()
    assert cli("infer", model, "--evidence", evidence, "--task", "mpe", "--method", method) == (0, "MPE\n3 1 2 1\n", "")


@pytest.mark.parametrize(
    ("text", "cases"),
    [
        ("2\n1 2 0\n1 2 1\n", ["1 2 0", "1 2 1"]),
        ("2\r\n\r\n1 2 1\r\n0\r\n", ["1 2 1", "0"]),  # its words are two pairs as well
        ("3\n2\n0 1\n2 0\n0\n1\n2 1\n", ["2 0 1 2 0", "0", "1 2 1"]),
    ],
)
def test_several_cases_get_a_line_each_after_their_number(files, text, cases):
    each = [infer(*files(evidence=case), "PR").removeprefix("PR\n") for case in cases]
    assert len(set(each)) == len(cases)
    assert infer(*files(evidence=text), "PR") == f"PR\n{len(cases)}\n" + "".join(each)
    with pytest.raises(InputError, match=f"holds {len(cases)} cases of evidence, in the UAI form of 2010"):
        read_uai_evidence(files(evidence=text)[1], np.array([2, 3, 2]))


def test_one_case_may_have_a_pair_on_each_line(files):
    assert read_uai_evidence(files(evidence="2\n0 1\n1 0\n")[1], np.array([2, 3, 2])).tolist() == [1, 0, -1]


@pytest.mark.parametrize(
    ("text", "message"),
    [("2\n0\n2 0 0 1 0\n", "evidence of case 2 is impossible"), ("3\n1 2 0\n1 2 1\n", r"evid:3: the file is cut off")],
)
def test_a_fault_in_one_of_several_cases_is_named(files, text, message):
    with pytest.raises(InputError, match=message):
        infer(*files(evidence=text), "PR")


@pytest.mark.parametrize("method", ["exact", "bp", "mean_field", "gibbs"])
def test_it_runs_on_the_cpu_whatever_the_default_device_is(files, method):
    with jax.default_device("tpu"):  # there is none, so any work on it would fail
        assert infer(*files(), "MAP", method) == "MAP\n3 1 2 1\n"
