"""The examples in the docs run and print what the docs show, and what the docs point to exists.

A block marked `output` holds the standard output of the `python` or `sh` block just before it. In it, `...` stands for
any text, such as a time.
"""

import doctest
import os
import re
import shutil
import subprocess
import sys
from itertools import pairwise
from pathlib import Path

import pytest

from docs._tools import keys
from jcrf import _config
from tests.paths import ROOT, TEST, TRAIN

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(encoding="utf-8"), re.DOTALL | re.MULTILINE)


def examples(page, language):
    """Each block in the language, with the output that is shown after it, or None."""
    found = re.findall(r"^```(\w*)\n(.*?)^```", page.read_text(encoding="utf-8"), re.DOTALL | re.MULTILINE)
    return [
        (code, following if next_language == "output" else None)
        for (own, code), (next_language, following) in pairwise([*found, ("", "")])
        if own == language
    ]


def check_output(shown, printed, tolerance=0):
    """White space may differ, and each decimal number by the relative `tolerance`."""
    flags = doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE
    if shown is None or doctest.OutputChecker().check_output(shown, printed, flags):
        return
    pieces = [piece for piece in re.split(r"(\.\.\.|\s+|\d+\.\d+(?![\d.]))", shown.strip()) if piece]
    decimals = [piece for piece in pieces if re.fullmatch(r"\d+\.\d+", piece)]
    patterns = {"...": ".*?"} | dict.fromkeys(decimals, r"(\d+\.\d+)")
    pattern = "".join(r"\s+" if piece.isspace() else patterns.get(piece, re.escape(piece)) for piece in pieces)
    found = re.fullmatch(pattern, printed.strip(), re.DOTALL)
    assert found, f"it printed:\n{printed}"
    expected = pytest.approx(list(map(float, decimals)), rel=tolerance, abs=0)
    assert list(map(float, found.groups())) == expected, f"it printed:\n{printed}"


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_each_output_follows_an_example_that_runs(page):
    checked = [shown for language in ("python", "sh") for _, shown in examples(page, language) if shown is not None]
    assert len(checked) == len(blocks(page, "output"))


def pages_with(language):
    return pytest.mark.parametrize("page", [page for page in PAGES if blocks(page, language)], ids=lambda p: p.name)


@pages_with("python")
def test_python_examples_run(page, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    namespace = {"__name__": "__main__"}
    for number, (code, shown) in enumerate(examples(page, "python"), 1):
        exec(compile(code, f"{page.name}, example {number}", "exec"), namespace)
        check_output(shown, capsys.readouterr().out)
    assert len(namespace) > 2


# The shell's `jcrf` writes each call to a folder, names that on its output, and waits for a line on its input.
ASK_THE_TEST = r"""
exec 3>&1 4<&0 >/dev/null </dev/null
jcrf() {
    local call
    call=$(mktemp -d "$CALLS/XXXXXX")
    printf '%s\0' "$PWD" "$@" > "$call/arguments"
    cat > "$call/input"
    echo "$call" >&3
    read -r <&4 && cat "$call/output"
}
"""


@pages_with("sh")
def test_shell_examples_run(page, tmp_path, tmp_path_factory, monkeypatch, cli, request):
    """Blocks marked `console` are left out: they install things, or take minutes."""
    for folder in ("configs", "experiments/quickstart"):
        shutil.copytree(ROOT / folder, tmp_path / folder)
    own_files = {
        "train.txt": TRAIN.read_text(),
        "test.txt": TEST.read_text(),
        "template": "U00:%x[0,0]\nB\n",
        "model.uai": "MARKOV 2 2 2 1 2 0 1 4 1 2 3 4",
        "model.uai.evid": "1 0 1",
    }
    tolerance = 0
    if page.name == "tutorial.md":  # its first command downloads this file, on which rounding moves a few entities
        tolerance = 0.02
        own_files["train.txt"] = (request.getfixturevalue("data_dir") / "wikigold/wikigold.conll.txt").read_text(
            "utf-8"
        )
    for name, content in own_files.items():
        (tmp_path / name).write_text(content, "utf-8")
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    outputs = tmp_path_factory.mktemp("outputs")
    script = "".join(f"exec >{outputs}/{i}\n{code}" for i, code in enumerate(blocks(page, "sh")))
    if page.name != "README.md" and "--processes" not in script:  # elsewhere the process is not the point, and is slow
        script = ASK_THE_TEST + script
    else:
        script = "exec >/dev/null </dev/null\n" + script
    environment = os.environ | {"PATH": path, "CALLS": str(tmp_path_factory.mktemp("calls"))}
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True, "bufsize": 1}
    with subprocess.Popen(["bash", "-euo", "pipefail", "-c", script], cwd=tmp_path, env=environment, **pipes) as shell:
        for call in (Path(line.rstrip()) for line in shell.stdout):
            folder, *arguments = (call / "arguments").read_text(encoding="utf-8").split("\0")[:-1]
            monkeypatch.chdir(folder)
            status, output, errors = cli(*arguments, stdin=(call / "input").read_text(encoding="utf-8"))
            assert status == 0, errors
            (call / "output").write_text(output, encoding="utf-8")
            print(file=shell.stdin)
    assert shell.returncode == 0
    for i, (_, shown) in enumerate(examples(page, "sh")):
        check_output(shown, (outputs / str(i)).read_text(encoding="utf-8"), tolerance)


def test_configs_are_valid(tmp_path):
    configs = [block for page in PAGES for block in blocks(page, "yaml")]
    for number, example in enumerate(configs):
        (tmp_path / f"{number}.yaml").write_text(example, encoding="utf-8")
    assert configs and all(_config.load(path) for path in [*tmp_path.iterdir(), *(ROOT / "configs").iterdir()])


def test_the_table_of_config_keys_is_that_of_the_schema():
    assert keys.PAGE.read_text(encoding="utf-8") == keys.page(), "run python -m docs._tools.keys"


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    prose = re.sub(r"```.*?```|`[^`\n]*`", "", page.read_text(encoding="utf-8"), flags=re.DOTALL)
    for name, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose):
        target = page.parent / name if name else page
        assert target.exists(), name
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(encoding="utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]
