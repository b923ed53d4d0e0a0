import subprocess
import sys

import pytest

from experiments.benchmarks import __main__ as runner
from experiments.benchmarks import graphs, training
from tests.paths import ROOT


def test_the_peer_pays_for_no_import_that_it_does_not_need():
    peer = ROOT / "experiments/benchmarks/crfsuite_peer.py"
    lower = f"runpy.run_path({str(peer)!r})['map_tokens']('lower', ['A'])"
    program = f"import runpy, sys; print({lower}, 'numpy' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "['a'] False\n"


def test_a_job_with_no_data_fails_before_any_other_runs(monkeypatch, tmp_path, capsys):
    monkeypatch.setenv("JCRF_DATA", str(tmp_path))
    monkeypatch.setattr(sys, "argv", ["training", "ocr_large"])
    with pytest.raises(SystemExit, match=r"the job ocr_large cannot run: .* To build it"):
        training.main()
    assert not capsys.readouterr().out


def test_a_benchmark_with_no_peer_fails(monkeypatch):
    monkeypatch.delenv("PGMAX_PYTHON", raising=False)
    with pytest.raises(SystemExit, match=r"(?s)PGMAX_PYTHON is not set.*pip install"):
        graphs.main()


def test_the_runner_goes_on_after_a_failure_and_then_fails(monkeypatch):
    monkeypatch.setattr(runner, "BENCHMARKS", {"first": ["absent"], "second": ["absent"]})
    with pytest.raises(SystemExit, match="these benchmarks failed: first, second"):
        runner.main(["first", "second"])
