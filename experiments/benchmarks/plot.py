"""Draw the README's plot from the training table in docs/benchmarks.md: `python -m experiments.benchmarks.plot`."""

import re
from pathlib import Path

from matplotlib.figure import Figure

DOCS = Path(__file__).parents[2] / "docs"


def main() -> None:
    rows = re.findall(r"^\| (\w+) \| (CRFsuite|jcrf) \| ([\d.]+) \|", (DOCS / "benchmarks.md").read_text("utf-8"), re.M)
    jobs = list(dict.fromkeys(job for job, _, _ in rows))
    figure = Figure(figsize=(7, 3.2), layout="constrained")
    axes = figure.subplots()
    for tool, shift, colour in (("CRFsuite", -0.2, "#a0a7b0"), ("jcrf", 0.2, "#2563eb")):
        seconds = [float(time) for _, name, time in rows if name == tool]
        bars = axes.barh([i + shift for i in range(len(jobs))], seconds, 0.38, label=tool, color=colour)
        axes.bar_label(bars, fmt="%.0f", padding=3, fontsize=8)
    axes.set(yticks=range(len(jobs)), yticklabels=jobs, xlabel="seconds from the file to the saved model, on two cores")
    axes.invert_yaxis()
    axes.spines[["top", "right"]].set_visible(False)
    axes.legend(frameon=False, loc="lower right")
    figure.savefig(DOCS / "images/training.png", dpi=110)


if __name__ == "__main__":
    main()
