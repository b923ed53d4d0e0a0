"""A small task for every kind, and the manual's table of what each supports.

`python -m tests.kinds.conformance` writes that table into docs/kinds.md.
"""

import json
import re
import tempfile
from pathlib import Path
from typing import NamedTuple

import numpy as np

import jcrf
from experiments import custom_kind, custom_structure
from jcrf import kinds
from jcrf.kinds._internal import Choice
from tests.encoders import tiny
from tests.kinds import samples
from tests.paths import ROOT

EXAMPLES = {"neural": custom_kind.KIND, "blobs": custom_structure.KIND}
MANUAL = ROOT / "docs/kinds.md"

SENTENCES = [["mr", "Ada"], ["in", "Lima"], ["then", "Ada"], ["in", "Bo"], ["then", "Lima"], ["mr", "Bo"]]
LABELS = [["O", "B-PER"], ["O", "B-LOC"], ["O", "B-PER"], ["O", "B-LOC"], ["O", "B-LOC"], ["O", "B-PER"]]
PICTURES = samples.stripes(0, 4)
NODES = [{"id": "t0", "text": "worda", "links": ["n2", "n4"]}, {"id": "t1", "text": "wordb", "links": ["n3", "n5"]}]
WORDS = {"templates": ["word[0]", "word[-1]"]}
STEPS = {"max_steps": 4, "tolerance": 0}


class Case(NamedTuple):
    """A kind, with the file that it trains on; and the same inputs to tag, as a file and in Python."""

    choice: Choice
    train_file: str = "sentences.txt"
    sections: dict = {"features": WORDS, "train": STEPS}  # noqa: RUF012
    test_file: str = "sentences.txt"
    inputs: list = SENTENCES

    @property
    def name(self):
        return "fine_tune" if self.choice.fine_tune else self.choice.structure or self.choice.kind

    def config(self, folder):
        sections = json.loads(json.dumps(self.sections).replace("FOLDER", str(folder)))
        data = {"train": folder / self.train_file, "test": folder / self.test_file} | sections.get("data", {})
        model = {"kind": self.choice.kind, "structure": self.choice.structure} | sections.get("model", {})
        train = {"fine_tune": self.choice.fine_tune, "checkpoint_every": 1} | sections.get("train", {})
        return sections | {"data": data, "model": model, "train": train, "report": False}


TWO_LAYERS = {"data": {"columns": ["word", "pos", "label"]}, "model": {"second_label": "pos"}}
MINIBATCHES = {"optimizer": "adam", "batch_size": 3, "epochs": 2}
CASES = [
    Case(Choice("naive_bayes"), sections={"features": WORDS}),
    Case(Choice("hmm"), sections={"features": WORDS}),
    Case(Choice("maxent")),
    Case(Choice("chain_crf")),
    Case(Choice("chain_crf", fine_tune=True), sections={"features": {"encoder": "FOLDER/bert"}, "train": MINIBATCHES}),
    Case(Choice("semi_markov_crf")),
    Case(Choice("nested_crf"), "nested.txt"),
    Case(Choice("graph_crf", "skip_chain")),
    Case(Choice("graph_crf", "factorial"), "two.txt", TWO_LAYERS | {"features": WORDS, "train": STEPS}, "two.txt"),
    Case(
        Choice("graph_crf", "grid"),
        "grids.npz",
        {"model": {"loss": "pseudolikelihood"}, "train": STEPS},
        "grids.npz",
        list(PICTURES[0]),
    ),
    Case(Choice("graph_crf", "relational"), "nodes.csv", {"train": STEPS}, "new_nodes.csv", NODES),
    Case(Choice("neural"), sections={"features": WORDS, "train": MINIBATCHES}),
    Case(Choice("blobs"), "grids.npz", {"train": STEPS}, "grids.npz", list(PICTURES[0])),
]


def write_data(folder):
    pairs = [list(zip(words, labels, strict=True)) for words, labels in zip(SENTENCES, LABELS, strict=True)]
    one = ["".join(f"{word} {label}\n" for word, label in each) for each in pairs]
    two = ["".join(f"{word} {'N' if word.istitle() else 'P'} {label}\n" for word, label in each) for each in pairs]
    (folder / "sentences.txt").write_text("\n".join(one))
    (folder / "nested.txt").write_text("\n".join(one).replace("Lima B-LOC", "Lima B-LOC^B-PER"))
    (folder / "two.txt").write_text("\n".join(two))
    np.savez(folder / "grids.npz", images=PICTURES[0], labels=PICTURES[1])
    samples.nodes(folder / "nodes.csv", "n", 40)
    samples.nodes(folder / "new_nodes.csv", "t", 2)
    tiny.write(folder / "bert")


FORMS = {kinds.SEQUENCES: "sequences", kinds.DOCUMENTS: "documents", kinds.GRIDS: "grids", kinds.NODES: "a network"}
OFFERS = ("entities", "top_k", "explain", "chain")
HEADER = (
    "| Kind | Labels | `entities` | `top_k` | `explain` | `chain` | `export` | From `train.init` |\n" + "|---" * 8 + "|"
)


def starts_from_its_own_model(case, folder):
    try:
        jcrf.run(case.config(folder), overrides={"train.init": folder / case.name, "data.test": None})
    except jcrf.InputError as error:
        assert "train.init" in str(error)
        return False
    return True


def row(case, folder):
    """The kind's line in the manual's table, from its run in the folder."""
    tagger = jcrf.Tagger.load(folder / case.name)
    choice = case.choice
    name = f"`{choice.kind}`"
    if choice.structure or choice.fine_tune:
        name += f", `{case.name}`"
    if choice.kind in EXAMPLES:
        name += ", an example"
    offers = tagger.answers(case.inputs).offers
    flags = [
        *(each in offers for each in OFFERS),
        tagger.kind.weights is not None,
        starts_from_its_own_model(case, folder),
    ]
    return "| " + " | ".join([name, FORMS[tagger.kind.form], *("yes" if flag else "" for flag in flags)]) + " |"


def main():
    for name, kind in EXAMPLES.items():
        kinds.register(name, kind)
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary)
        write_data(folder)
        for case in CASES:
            jcrf.run(case.config(folder), folder / case.name)
        rows = [row(case, folder) for case in CASES]
    table = "\n".join([HEADER, *rows, ""])
    MANUAL.write_text(re.sub(rf"{re.escape(HEADER)}\n(\|.*\n)*", table, MANUAL.read_text("utf-8")), "utf-8")


if __name__ == "__main__":
    main()
