"""Run benchmarks by name, each in a process of its own: `python -m experiments.benchmarks [all | NAME ...]`."""

import subprocess
import sys

BENCHMARKS = {
    "chunking": ["training", "chunking"],
    "training": ["training"],
    **{name: [name] for name in ("tagging", "serving", "scale", "sklearn_fit", "encoders", "accuracy")},
    **{name: [name] for name in ("chains", "native_layer", "recursions", "segments", "family", "graphs")},
    **{name: [name] for name in ("sparse", "dense")},
}

if __name__ == "__main__":
    names = sys.argv[1:] or ["chunking"]
    names = list(BENCHMARKS)[1:] if names == ["all"] else names
    if unknown := set(names) - set(BENCHMARKS):
        sys.exit(f"unknown benchmark {unknown.pop()!r}; choose from: all, {', '.join(BENCHMARKS)}")
    for module, *arguments in map(BENCHMARKS.__getitem__, names):
        subprocess.run([sys.executable, "-m", f"experiments.benchmarks.{module}", *arguments], check=True)
