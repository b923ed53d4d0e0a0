"""`make accelerator-check`: every kind and the layer on JAX's default device, against the CPU; and their times.

It needs no network. The CPU's side runs in a process of its own, with the compiled kernel on two threads. Where the
default device is the CPU too, this compares the plain JAX path with the kernel.
"""

import json
import os
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from contextlib import chdir, contextmanager
from pathlib import Path

import jax
import numpy as np
from scipy.sparse import csr_array

import jcrf
from experiments.benchmarks.timing import race
from experiments.tables import print_table
from jcrf import chain, data, features
from jcrf._chain_loss import Examples, Trained
from jcrf.data._datasets import folder as data_folder
from jcrf.features._internal import Encoded, Values, build, encode_flat, parse_crfpp
from jcrf.training.chains import chain_problem
from tests.encoders import tiny
from tests.paths import ROOT
from tests.test_stored import MODELS, answers, leaves, write_training_files

TOLERANCES = {"objective": 1e-3, "marginals": 2e-2, "layer": 1e-4, "chunking": 1e-4, "in bfloat16": 5e-2}
"""Two runs stop at slightly different points near one optimum, so a trained model has more room than a function."""
KINDS = (
    *("naive_bayes", "hmm", "maxent", "chain_crf", "transitions", "second_order", "semi_markov_crf"),
    *("nested_crf", "skip_chain", "factorial", "grid", "relational", "frozen", "fine_tuned"),
)
"""The other stored models differ from these only on the host, or in their sizes, and each would cost a compilation."""
LAYER_SHAPES = (32, 128, 17), (32, 128, 100)
MINILM = tiny.Size(width=384, inner=1536, window=512, layers=6, heads=12)
FINE_TUNING_STEPS = 4


def train_every_kind(kernel):
    results = {}
    for name in KINDS:
        config, inputs = MODELS[name]
        train = config.get("train", {})
        kind = config.get("model", {}).get("kind", "chain_crf")
        if kind in ("chain_crf", "maxent", "semi_markov_crf") and not train.get("fine_tune"):
            config = config | {"train": train | {"kernel": kernel}}
        model, metrics = jcrf.run(config | {"report": False})
        precision = ": in bfloat16" if train.get("fine_tune") else ""  # on an accelerator
        results[f"{name}: marginals{precision}"] = leaves(answers(model, inputs)[1])
        if metrics["objective"] is not None:
            results[f"{name}: objective{precision}"] = [metrics["objective"]]
    return results


def run_layer(shape):
    """Its answers, and the seconds of a loss and gradient."""
    batch, length, k = shape
    rng = np.random.default_rng(0)
    mask = np.arange(length) < rng.integers(1, length + 1, (batch, 1))
    transitions = np.where(rng.random((k, k)) < 0.1, -np.inf, rng.normal(size=(k, k)))
    scores = jax.device_put((rng.normal(size=shape).astype("f"), transitions.astype("f")))
    potentials = chain.Chain(*scores, mask=mask)
    labels, best = chain.viterbi(potentials)
    gradient = jax.jit(
        jax.value_and_grad(lambda scores: -chain.log_prob(chain.Chain(*scores, mask=mask), labels).sum())
    )
    (times,) = race(lambda: gradient(scores))
    found = best, chain.log_partition(potentials), chain.marginals(potentials)[0], times.answer[0], times.answer[1][1]
    return np.concatenate([np.ravel(each) / np.abs(each).max() for each in found]).tolist(), min(times.rounds)


def chunking():
    """CoNLL-2000 where the data folder has it, and else random data of its size."""
    train, template = data_folder() / "conll2000/train.txt", data_folder() / "crfpp/chunking/template"
    if train.exists() and template.exists():
        corpus = data.read(train, columns=["word", "pos", "label"])
        templates, _ = parse_crfpp(template.read_text(), str(template), list(corpus.columns))
        inputs = encode_flat(build(Values(corpus, {}), templates, 1), corpus)
        names = sorted(set(corpus.token_labels))
        labels = features.encode_labels(names, [corpus.token_labels])[0]
        return "CoNLL-2000 chunking", inputs, np.asarray(labels)
    rng = np.random.default_rng(0)
    lengths = rng.gamma(4.4, 5.4, 8936).clip(1, 78).astype(int)
    ids = (rng.zipf(1.25, (lengths.sum(), 19)) % 17_818 * 19 + np.arange(19)).astype(np.int32)
    matrix = csr_array((np.ones(ids.size, np.float32), ids.ravel(), np.arange(0, ids.size + 1, 19)))
    return "random data of chunking's size", Encoded(lengths, matrix), rng.zipf(1.6, len(ids)) % 22


def run_chunking(kernel):
    """The name of the data, the answers, and the seconds of a loss and gradient."""
    name, inputs, labels = chunking()
    examples = Examples(inputs, labels, np.eye(22, dtype=bool), np.ones(len(inputs.lengths)))
    problem = chain_problem(examples, Trained("seen"), kernel=kernel, devices=2 if kernel == "native" else None)
    weights = problem.place(np.random.default_rng(0).normal(0, 0.2, len(problem.start)).astype(np.float32))
    evaluate = jax.jit(jax.value_and_grad(problem.loss))
    (times,) = race(lambda: evaluate(weights, problem.batches.all()))
    found = np.concatenate([np.ravel(each)[:5000] / np.abs(each).max() for each in times.answer])
    return name, [*found.tolist(), float(np.log(times.answer[0]))], min(times.rounds)


def time_fine_tuning():
    """The first epoch compiles, and the second is timed. All the sentences have one length, and so one shape."""
    Path("long.txt").write_text(("a B-X\nb O\n" * 15 + "\n") * 16 * FINE_TUNING_STEPS)
    encoder = tiny.write(Path("large"), size=MINILM)
    config = {"data": {"train": "long.txt"}, "features": {"encoder": str(encoder), "templates": []}, "report": False}
    records = []
    jcrf.run(config | {"train": {"fine_tune": True, "epochs": 2}}, on_step=records.append)
    return (records[-1]["seconds"] - records[FINE_TUNING_STEPS - 1]["seconds"]) / FINE_TUNING_STEPS


@contextmanager
def in_temporary_folder():
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        yield


def measure_kinds(kernel):
    """The answers, by name."""
    with in_temporary_folder():
        write_training_files()
        tiny.write(Path("encoder"), hidden_dropout_prob=0, attention_probs_dropout_prob=0)  # its masks follow shapes
        return train_every_kind(kernel)


def measure_jobs(kernel):
    """The answers and the seconds, each by name."""
    results, seconds = {}, {}
    for shape in LAYER_SHAPES:
        results[f"{shape}: layer"], seconds[f"the layer's loss and gradient at {shape}"] = run_layer(shape)
    name, results["loss and gradient: chunking"], elapsed = run_chunking(kernel)
    seconds[f"an evaluation of {name}"] = elapsed
    with in_temporary_folder():
        seconds["a step of fine-tuning an encoder of MiniLM's size, on 16 sentences"] = time_fine_tuning()
    return results, seconds


PARTS = {"kinds": measure_kinds, "jobs": measure_jobs}


def measure_on_cpu(part):
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "cpu.json")
        command = [sys.executable, "-m", __spec__.name, part, path]
        subprocess.run(command, cwd=ROOT, env=os.environ | {"JAX_PLATFORMS": "cpu"}, check=True)
        return json.loads(path.read_text())


def main():
    with ThreadPoolExecutor(1) as pool:  # the kinds are not timed, so the two sides can compile at once
        on_cpu = pool.submit(measure_on_cpu, "kinds")
        found = measure_kinds("jax")
    expected_of_jobs, cpu_seconds = measure_on_cpu("jobs")
    found_of_jobs, seconds = measure_jobs("jax")
    expected = on_cpu.result() | expected_of_jobs
    found |= found_of_jobs
    failures, rows = 0, []
    for name, theirs in expected.items():
        difference = np.abs(np.subtract(found[name], theirs)).max() / max(np.abs(theirs).max(), 1)
        agrees = difference <= TOLERANCES[name.rpartition(": ")[2]]
        failures += not agrees
        rows.append([name, f"{difference:.0e}", "yes" if agrees else "**NO**"])
    device = f"{jax.device_count()} x {jax.devices()[0].device_kind}"
    print(f"{device}, JAX {jax.__version__}")
    print_table(["Check", "Differs from the CPU by", "Agrees"], rows)
    times = (
        [name, f"{1000 * own:,.2f}", f"{1000 * cpu_seconds[name]:,.2f}", f"{cpu_seconds[name] / own:.2f}×"]
        for name, own in seconds.items()
    )
    print_table(["Job", f"{device}, ms", "CPU, ms", "Speed-up"], times)
    sys.exit(f"{failures} checks failed" if failures else 0)


if __name__ == "__main__":
    if sys.argv[1:]:
        Path(sys.argv[2]).write_text(json.dumps(PARTS[sys.argv[1]]("native")))
    else:
        main()
