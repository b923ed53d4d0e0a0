"""The examples in the docs run, and what the docs point to exists."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from jcrf import _config
from jcrf._config._validation import dotted_keys, model_section
from jcrf.kinds import Config
from jcrf.kinds._internal import BUILT_IN, find
from tests.paths import ROOT, TEST, TRAIN

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(encoding="utf-8"), re.DOTALL | re.MULTILINE)


def pages_with(language):
    return pytest.mark.parametrize("page", [page for page in PAGES if blocks(page, language)], ids=lambda p: p.name)


@pages_with("python")
def test_python_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    namespace = {"__name__": "__main__"}
    for number, block in enumerate(blocks(page, "python"), 1):
        exec(compile(block, f"{page.name}, example {number}", "exec"), namespace)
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
def test_shell_examples_run(page, tmp_path, tmp_path_factory, monkeypatch, cli):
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
    for name, content in own_files.items():
        (tmp_path / name).write_text(content)
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    script = "".join(blocks(page, "sh"))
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


def test_configs_are_valid(tmp_path):
    examples = [block for page in PAGES for block in blocks(page, "yaml")]
    for number, example in enumerate(examples):
        (tmp_path / f"{number}.yaml").write_text(example, encoding="utf-8")
    assert examples and all(_config.load(path) for path in [*tmp_path.iterdir(), *(ROOT / "configs").iterdir()])


def test_every_config_key_is_documented():
    text = (ROOT / "docs/configs.md").read_text(encoding="utf-8")
    keys = [*dotted_keys(Config), *(key for each in BUILT_IN for key in dotted_keys(model_section(find(each).keys)))]
    assert [key for key in keys if not re.search(rf"[`. ]{key.split('.')[-1]}[`.\n]", text)] == []


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    prose = re.sub(r"```.*?```|`[^`\n]*`", "", page.read_text(encoding="utf-8"), flags=re.DOTALL)
    for name, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose):
        target = page.parent / name if name else page
        assert target.exists(), name
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(encoding="utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]
