"""Draw the factor graphs of the background page: `python -m docs._tools.factor_graphs`."""

from pathlib import Path

Point = tuple[float, float]

IMAGES = Path(__file__).parent.parent / "images"
STEP = 90
"""Pixels to a unit."""
RADIUS = 19


def svg(title: str, variables: dict[str, Point], factors: list[tuple[Point, list[str]]]) -> str:
    """A variable is a circle, shaded if it is an input. A factor is a square, joined to its variables."""
    lines = []
    shapes = []
    for (x, y), scope in factors:
        for name in scope:
            end_x, end_y = variables[name]
            lines.append(f'<path d="M{x * STEP:g} {y * STEP:g}L{end_x * STEP:g} {end_y * STEP:g}"/>')
        shapes.append(f'<rect x="{x * STEP - 6:g}" y="{y * STEP - 6:g}" width="12" height="12"/>')
    for name, (x, y) in variables.items():
        fill = "#d5dbe3" if name[0] == "x" else "white"
        shapes.append(f'<circle cx="{x * STEP:g}" cy="{y * STEP:g}" r="{RADIUS}" fill="{fill}"/>')
        shapes.append(
            f'<text x="{x * STEP:g}" y="{y * STEP + 5:g}" stroke="none"><tspan font-style="italic">{name[0]}</tspan>'
            f'<tspan dy="4" font-size="12">{name[1:]}</tspan></text>'
        )
    xs, ys = zip(*variables.values(), *(place for place, _ in factors), strict=True)
    left = min(xs) * STEP - 30
    top = min(ys) * STEP - 30
    width = max(xs) * STEP + 30 - left
    height = max(ys) * STEP + 30 - top
    size = f'width="{width:g}" height="{height:g}"'
    rows = [
        f'<svg xmlns="http://www.w3.org/2000/svg" {size} viewBox="{left:g} {top:g} {width:g} {height:g}">',
        f"<title>{title}</title>",
        f'<rect x="{left:g}" y="{top:g}" {size} rx="6" fill="white"/>',
        '<g fill="#222" stroke="#222" stroke-width="1.5" font-family="serif" font-size="18" text-anchor="middle">',
        *lines,
        *shapes,
        "</g></svg>\n",
    ]
    return "\n".join(rows)


def pictures() -> dict[str, str]:
    labels = {f"y{t + 1}": (t, 0) for t in range(4)}
    steps = [((t + 0.5, 0), [f"y{t + 1}", f"y{t + 2}"]) for t in range(3)]
    reads = [((0.3 + 0.8 * t, 0.55), [f"y{t + 1}", "x"]) for t in range(4)]
    return {
        "naive_bayes": svg(
            "Naive Bayes",
            {"y": (1, 0)} | {f"x{i + 1}": (i, 1.1) for i in range(3)},
            [((1, -0.5), ["y"]), *((((1 + i) / 2, 0.55), ["y", f"x{i + 1}"]) for i in range(3))],
        ),
        "hmm": svg(
            "A hidden Markov model",
            labels | {f"x{t + 1}": (t, 1.1) for t in range(4)},
            [((-0.5, 0), ["y1"]), *steps, *(((t, 0.55), [f"y{t + 1}", f"x{t + 1}"]) for t in range(4))],
        ),
        "maxent": svg("Maximum entropy", {"y": (0, 0), "x": (1.2, 0)}, [((0.6, 0), ["y", "x"])]),
        "chain_crf": svg("A linear-chain CRF", labels | {"x": (1.5, 1.2)}, [*steps, *reads]),
        "general_crf": svg(
            "A CRF with a loop", labels | {"x": (1.5, 1.2)}, [*steps, *reads, ((1.5, -0.7), ["y1", "y4"])]
        ),
    }


if __name__ == "__main__":
    for name, picture in pictures().items():
        (IMAGES / f"{name}.svg").write_text(picture, encoding="utf-8")
