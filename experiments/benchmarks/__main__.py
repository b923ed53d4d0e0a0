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


def main(names: list[str]) -> None:
    """A failure does not stop the other benchmarks, but the exit status and the last line tell of it."""
    if names == ["all"]:
        names = list(BENCHMARKS)[1:]
    for name in names:
        if name not in BENCHMARKS:
            sys.exit(f"unknown benchmark {name!r}; choose from: all, {', '.join(BENCHMARKS)}")
    failed = []
    for name in names:
        module, *arguments = BENCHMARKS[name]
        print(f"\n## {name}", flush=True)
        command = [sys.executable, "-m", f"experiments.benchmarks.{module}", *arguments]
        if subprocess.run(command, check=False).returncode:
            failed.append(name)
    if failed:
        sys.exit(f"these benchmarks failed: {', '.join(failed)}")


if __name__ == "__main__":
    main(sys.argv[1:] or ["chunking"])
