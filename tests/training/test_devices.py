"""Several devices, and several processes on loopback, give the one-device result."""

import json
import os
import socket
import subprocess
import sys
import time

import numpy as np
import pytest

import jcrf
from tests.paths import QUICKSTART, ROOT, TRAIN

SCRIPT = """
import sys, jax, numpy as np, jcrf
out, devices, *cluster = sys.argv[1:]
if cluster:
    jax.distributed.initialize(cluster[0], 2, int(cluster[1]), coordinator_bind_address=cluster[0])
from tests.training.test_devices import at_fixed_weights
np.savez(out, **at_fixed_weights(int(devices)))
"""


def at_fixed_weights(devices):
    import jax

    from jcrf import data, features, training
    from jcrf.models import chain_crf

    corpus, rng = data.read(TRAIN), np.random.default_rng(0)
    vocabulary, names = features.fit(corpus), sorted(set(corpus.token_labels))
    params = jax.tree.map(
        lambda x: rng.normal(0, 0.3, x.shape).astype("f"), chain_crf.init(len(vocabulary), len(names))
    )
    inputs, labels = features.encode(vocabulary, corpus), features.encode_labels(names, corpus.labels)
    found = {}
    for kernel in ("native", "jax"):
        loss = training.packed_loss(params, inputs, labels, kernel=kernel, devices=devices)
        value, gradient = jax.jit(lambda loss, params: jax.value_and_grad(loss)(params))(loss, params)
        found |= {f"{kernel} {name}": array for name, array in {"value": value, **gradient._asdict()}.items()}
    ids = loss.args[0].sharded[0].inputs.ids
    return found | {"share": sum(x.data.size for x in ids.addressable_shards) / ids.size}


def start(*arguments, devices=1, cwd=ROOT):
    environment = os.environ | {"JAX_NUM_CPU_DEVICES": str(devices), "JAX_PLATFORMS": "cpu"}
    return subprocess.Popen(
        [sys.executable, *map(str, arguments)], env=environment, cwd=cwd, stderr=subprocess.PIPE, text=True
    )


def finish(*processes):
    try:
        return [(process.communicate(timeout=240)[1], process.returncode)[::-1] for process in processes]
    finally:
        for process in processes:
            process.kill()


def succeed(*processes):
    for status, errors in finish(*processes):
        assert status == 0, errors


@pytest.fixture
def address():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return f"127.0.0.1:{probe.getsockname()[1]}"


def pair(address, folders, *overrides):
    cluster = "--coordinator", address, "--processes", 2, "--process-id"
    return [
        start("-m", "jcrf", "run", QUICKSTART, *overrides, "--out", out, *cluster, i) for i, out in enumerate(folders)
    ]


def test_the_objective_and_gradient_are_those_of_one_device(tmp_path, address):
    succeed(start("-c", SCRIPT, tmp_path / "four.npz", 4, devices=4))
    succeed(*(start("-c", SCRIPT, tmp_path / f"process{i}.npz", 2, address, i) for i in range(2)))
    alone = at_fixed_weights(1)
    for name, share in (("four", 1), ("process0", 0.5), ("process1", 0.5)):
        found = np.load(tmp_path / f"{name}.npz")
        assert found["share"] == share
        for key in set(alone) - {"share"}:
            assert np.abs(found[key] - alone[key]).max(initial=0) <= 1e-5 * np.abs(alone[key]).max(initial=0)


SHARDED_BATCH = """
import jax, numpy as np
from jcrf import chain, features
from jcrf.models import chain_crf
rng = np.random.default_rng(0)
batch = features.Attributes(rng.integers(0, 5, (4, 3, 2)), rng.random((4, 3, 2)), None), rng.integers(0, 2, (4, 3))
params = jax.tree.map(lambda x: rng.normal(size=x.shape), chain_crf.init(5, 2))
answers = jax.jit(lambda p, x, y: (jax.grad(chain_crf.loss)(p, x, y), chain.viterbi(chain_crf.potentials(p, x))))
alone = jax.device_get(answers(params, *batch))
with jax.set_mesh(jax.make_mesh((4,), ("data",))):
    shared = answers(params, *jax.device_put(batch, jax.P("data")))
assert shared[1][0].sharding.spec[0] == "data"
jax.tree.map(lambda a, b: np.testing.assert_allclose(a, b, atol=1e-5), alone, shared)
"""


def test_the_pure_functions_take_a_batch_that_is_sharded_explicitly():
    succeed(start("-c", SHARDED_BATCH, devices=4))


def test_training_gives_the_one_device_model_and_one_process_writes_it(tmp_path, address):
    four = "train.kernel=jax", "train.devices=4", "report=false", "--out", tmp_path / "four"
    succeed(start("-m", "jcrf", "run", QUICKSTART, *four, devices=4))
    succeed(*pair(address, [tmp_path / "two", tmp_path / "unused"]))
    model, alone = jcrf.run(QUICKSTART)
    corpus = jcrf.data.read(TRAIN)
    for name in ("four", "two"):
        metrics = json.loads((tmp_path / name / "metrics.json").read_text())
        assert metrics["objective"] == pytest.approx(alone["objective"], rel=1e-4) and metrics["test"] == alone["test"]
        assert jcrf.Tagger.load(tmp_path / name).tag(corpus) == model.tag(corpus)
    assert metrics["processes"] == 2 and not (tmp_path / "unused").exists()


@pytest.mark.parametrize("kernel", ["native", "jax"])
def test_processes_that_each_see_half_of_the_files_reach_the_objective_of_all(tmp_path, address, kernel):
    sentences = TRAIN.read_text().strip().split("\n\n")
    parts = ["\n\n".join(sentences[i::4]) for i in range(4)]
    parts[1] += "\n\n" + "\n".join(sentences * 3)  # so one share alone has a long sequence
    parts[2] += "\n\nMay B-DATE\nDay I-DATE\nor ?\n"  # and the other alone a type, and a partial label
    for i, part in enumerate(parts):
        for folder in ("all", str(i % 2)):
            (tmp_path / folder).mkdir(exist_ok=True)
            (tmp_path / folder / f"{i}.txt").write_text(part)
    config = {
        "data": {"train": [f"{i}.txt" for i in range(4)], "test": str(TRAIN)},
        "features": {"templates": ["word[0]", "word[-1] word[0]", "suffix2(word[0])"], "min_count": 2},
    }
    for folder in ("all", "0", "1"):
        (tmp_path / folder / "config.yaml").write_text(json.dumps(config))
    command = "-m", "jcrf", "run", "config.yaml", "--out", "run", "--coordinator", address, "--processes", 2
    succeed(
        *(
            start(*command, "--process-id", i, f"train.kernel={kernel}", devices=2, cwd=tmp_path / str(i))
            for i in range(2)
        )
    )
    model, alone = jcrf.run(tmp_path / "all/config.yaml")
    found = json.loads((tmp_path / "0/run/metrics.json").read_text())
    assert found["objective"] == pytest.approx(alone["objective"], rel=1e-4) and found["test"] == alone["test"]
    assert found["weights"] == alone["weights"]
    together = jcrf.Tagger.load(tmp_path / "0/run")
    assert together.labels == model.labels and sorted(together.vocabulary.names()) == sorted(model.vocabulary.names())
    assert "Unseen" not in (tmp_path / "0/run/report.html").read_text()


@pytest.mark.parametrize("victim", [0, 1])
def test_when_one_process_dies_the_other_ends_with_an_error(tmp_path, address, victim):
    processes = pair(address, [tmp_path] * 2, "train.optimizer=sgd", "train.epochs=1000000")
    history, deadline = tmp_path / "history.jsonl", time.monotonic() + 240
    while not (history.exists() and history.stat().st_size) and time.monotonic() < deadline:
        assert all(process.poll() is None for process in processes), finish(*processes)
        time.sleep(0.1)
    processes[victim].kill()
    status, errors = finish(*processes)[1 - victim]
    assert status != 0 and errors and history.stat().st_size


@pytest.mark.parametrize("count", [1, 2])
def test_sigterm_to_one_process_makes_all_save_one_checkpoint_and_stop(tmp_path, address, count):
    options = "train.optimizer=sgd", "train.epochs=1000000", "report=false", "--out", tmp_path
    cluster = "--coordinator", address, "--processes", count, "--process-id"
    processes = [start("-m", "jcrf", "run", QUICKSTART, *options, *cluster, i) for i in range(count)]
    history, deadline = tmp_path / "history.jsonl", time.monotonic() + 240
    while not (history.exists() and history.stat().st_size) and time.monotonic() < deadline:
        assert all(process.poll() is None for process in processes), finish(*processes)
        time.sleep(0.1)
    processes[-1].terminate()
    assert [(status, "go on with --resume" in errors) for status, errors in finish(*processes)] == [(130, True)] * count
    saved = jcrf._files.read(tmp_path / "checkpoint.jcrf", "checkpoint", 2)[0]["history"]
    assert saved[-1]["step"] == json.loads((tmp_path / "metrics.json").read_text())["steps"]
