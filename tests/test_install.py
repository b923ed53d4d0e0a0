"""The command works from an installed package, outside the checkout."""

import os
import shutil
import subprocess
import sys
import sysconfig

from tests.compilation import default_environment
from tests.paths import ROOT, TRAIN

QUICK_BUILD = {
    "SKBUILD_CMAKE_BUILD_TYPE": "Debug",
    "SKBUILD_CMAKE_DEFINE": "JCRF_WIDE_VECTORS=OFF;CMAKE_CXX_FLAGS_DEBUG=-g0",
}
"""The tests' own installation is the full build, which takes minutes."""
PIP = sys.executable, "-m", "pip"
OFFLINE = "--no-deps", "--no-index", "--no-build-isolation", "--no-cache-dir"


def call(*command, **options):
    return subprocess.run(list(map(str, command)), check=True, stdout=subprocess.PIPE, text=True, **options).stdout


def test_a_wheel_built_from_a_git_url_installs_trains_and_tags(tmp_path):
    """These are the two steps of `pip install git+URL`, so one build checks both ways to install."""
    source = f"git+{ROOT.as_uri()}" if (ROOT / ".git").exists() else ROOT
    call(*PIP, "wheel", *OFFLINE, "--wheel-dir", tmp_path, source, env=os.environ | QUICK_BUILD)
    (wheel,) = tmp_path.glob("*.whl")
    site = tmp_path / "site"
    call(*PIP, "install", *OFFLINE, "--target", site, wheel)
    shutil.copy(TRAIN, tmp_path)
    (tmp_path / "config.yaml").write_text("data: {train: train.txt}")

    # Without `site`, an editable installation cannot redirect the imports to the checkout.
    python = sys.executable, "-S"
    path = os.pathsep.join([str(site), sysconfig.get_path("purelib")])
    outside = {"cwd": tmp_path, "env": default_environment() | {"PYTHONPATH": path}}
    found = "from jcrf.data import _datasets; from jcrf._native import extension; assert _datasets.downloads(); "
    for file in call(*python, "-c", found + "print(_datasets.__file__, extension.__file__)", **outside).split():
        assert file.startswith(str(site))
    call(*python, site / "bin/jcrf", "run", "config.yaml", "--out", "run", **outside)
    tagged = call(*python, site / "bin/jcrf", "tag", "run/model.jcrf", input="in\nParis\n", **outside)
    assert tagged.split() == ["in", "O", "Paris", "B-LOC"]


def test_a_build_with_no_compiler_says_how_to_get_one(tmp_path):
    command = [*PIP, "install", *OFFLINE, "--target", tmp_path, ROOT]
    done = subprocess.run(command, env=os.environ | {"CXX": "false"}, capture_output=True, text=True, check=False)
    assert done.returncode and "jcrf needs a C++17 compiler" in done.stderr and "apt install g++" in done.stderr
