"""Using the library leaves the process as it was."""

import csv
import subprocess
import sys

from jcrf import data
from tests.paths import TRAIN

SCRIPT = """
import csv, decimal, gc, locale, logging, os, random, signal, sys, warnings
import jax, numpy, optax, scipy.sparse, scipy.special, yaml

def state():
    mask = os.umask(0)
    os.umask(mask)
    return {
        "csv": (csv.field_size_limit(), csv.list_dialects()),
        "environment": dict(os.environ),
        "folder": (os.getcwd(), mask),
        "gc": (gc.isenabled(), gc.get_threshold(), gc.get_freeze_count()),
        "jax": {key: value for key, value in jax.config.values.items() if key in jax_keys},
        "locale": (locale.setlocale(locale.LC_ALL), decimal.getcontext().prec),
        "logging": [(each.level, each.handlers[:]) for each in map(logging.getLogger, (None, "jcrf"))],
        "numpy": (numpy.geterr(), numpy.get_printoptions()),
        "random": (random.getstate(), numpy.random.get_state()[1].tolist(), numpy.random.get_state()[2]),
        "signals": [signal.getsignal(each) for each in (signal.SIGINT, signal.SIGTERM)],
        "sys": (sys.path[:], sys.getrecursionlimit(), sys.stdout, sys.excepthook),
        "warnings": warnings.filters[:],
        "yaml": repr((yaml.SafeLoader.yaml_implicit_resolvers, yaml.SafeLoader.yaml_constructors)),
    }

jax_keys = set(jax.config.values)
jax.devices()
before = state()
import jcrf
jcrf.run("config.yaml", "run")
jcrf.Tagger.load("run").tag([["Ada"]])
jcrf.data.read("texts.csv")
after = state()
assert before == after, [key for key in before if before[key] != after[key]]
"""


def test_reading_training_and_tagging_change_no_global_state(tmp_path):
    (tmp_path / "texts.csv").write_text("text,label\nvery good,yes\nvery bad,no\n")
    config = f"data: {{train: {TRAIN}}}\nfeatures: {{templates: [bias]}}\ntrain: {{max_steps: 1}}\n"
    (tmp_path / "config.yaml").write_text(config)
    subprocess.run([sys.executable, "-c", SCRIPT], cwd=tmp_path, check=True)


def test_a_cell_may_be_longer_than_the_limit_of_the_csv_module(tmp_path):
    limit = csv.field_size_limit()
    text = "long " * 30_000 + "text"
    (tmp_path / "texts.csv").write_text(f'text,label\n"{text}",yes\nshort,no\n')
    assert data.read(tmp_path / "texts.csv").columns["text"] == [text, "short"]
    assert csv.field_size_limit() == limit < len(text)
