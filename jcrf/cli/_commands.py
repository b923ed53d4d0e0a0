"""The commands and their options. Each imports its own work, so that `--help` is quick."""

from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Option

from jcrf._version import __version__
from jcrf.cli._terminal import show, show_records

app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False, rich_markup_mode=None)

Overrides = Annotated[list[str] | None, Argument(metavar="[KEY=VALUE]...", help="Config keys, as in train.l2=0.5.")]
Out = Annotated[Path, Option(metavar="DIR", help="The folder for the model, metrics and report.")]
Resume = Annotated[bool, Option("--resume", help="Go on from the folder's checkpoint.")]
Force = Annotated[bool, Option("--force", help="Overwrite the run that is in the folder.")]
Model = Annotated[Path, Argument(metavar="MODEL", help="A model of ours or CRFsuite's, or a run's folder.")]
Input = Annotated[Path | None, Argument(metavar="[FILE]", help="Default: standard input.")]
Encoding = Annotated[str | None, Option(metavar="NAME", help="The input's encoding, such as cp1252.")]
Format = Annotated[str | None, Option(metavar="NAME", help="The input's format, if not that of training.")]
Text = Annotated[bool, Option("--text", help="Read raw text, a sentence a line.")]
Sentences = Annotated[
    bool, Option("--sentences", help="Find the sentences of a raw file, or of each text in JSON or a table.")
]
Distributed = Annotated[bool, Option("--distributed", help="Train as one of the processes of a Slurm, MPI or TPU job.")]
Coordinator = Annotated[str | None, Option(metavar="HOST:PORT", help="Or: where process 0 listens for the others.")]
Processes = Annotated[int | None, Option(min=1, metavar="N", help="With --coordinator: how many processes there are.")]
ProcessId = Annotated[int | None, Option(min=0, metavar="I", help="With --coordinator: which this is, from 0.")]


def _version(asked: bool) -> None:
    if asked:
        show(f"jcrf {__version__}\n")
        raise typer.Exit


@app.callback()
def _jcrf(version: Annotated[bool, Option("--version", callback=_version, help="Print the version.")] = False) -> None:
    """Train and run conditional random fields."""


@app.command()
def train(
    file: Annotated[
        str, Argument(metavar="FILE", help="Labelled data: a file, a quoted pattern, or dataset:NAME/FILE.")
    ],
    overrides: Overrides = None,
    *,
    out: Out,
    resume: Resume = False,
    force: Force = False,
) -> None:
    """Train a tagger on a labelled file, with no config."""
    from jcrf.cli import _train

    _train.train({"data": {"train": file}}, overrides or [], out, resume, force)


@app.command()
def check(
    file: Annotated[str, Argument(metavar="FILE", help="Labelled data, as for train; or a config.")],
    overrides: Overrides = None,
) -> None:
    """Show how the data is read: its format, its counts, and each column's role."""
    from jcrf.cli import _check

    _check.check(file, overrides or [])


@app.command()
def run(
    config: Annotated[Path, Argument(metavar="CONFIG", help="A YAML file.")],
    overrides: Overrides = None,
    *,
    out: Out,
    resume: Resume = False,
    force: Force = False,
    distributed: Distributed = False,
    coordinator: Coordinator = None,
    processes: Processes = None,
    process_id: ProcessId = None,
) -> None:
    """Train and evaluate as a config says."""
    from jcrf.cli import _train

    cluster = _train.Cluster(coordinator, processes, process_id)
    joins = distributed or any(value is not None for value in cluster)
    _train.train(config, overrides or [], out, resume, force, cluster if joins else None)


@app.command()
def tag(
    model: Model,
    file: Annotated[
        list[Path] | None, Argument(metavar="[FILE]...", help="Files or quoted patterns. Default: standard input.")
    ] = None,
    marginals: Annotated[bool, Option("--marginals", help="Add the probability of the labels.")] = False,
    top_k: Annotated[int | None, Option(min=1, metavar="N", help="Give the N best label sequences.")] = None,
    text: Text = False,
    jsonl: Annotated[bool, Option("--jsonl", help="Write JSON Lines, with entities and their offsets.")] = False,
    encoding: Encoding = None,
    format: Format = None,
    explain: Annotated[bool, Option("--explain", help="Show the features that decided each label.")] = False,
    rival: Annotated[str | None, Option(metavar="LABEL", help="Explain against this, not the runner-up.")] = None,
    output_format: Annotated[
        str | None, Option(metavar="NAME", help="conll, conllu, jsonl, csv or tsv; same keeps the input's fields.")
    ] = None,
    sentences: Sentences = False,
    whitespace: Annotated[bool, Option("--whitespace", help="Cut raw text at whitespace alone.")] = False,
    scheme: Annotated[str | None, Option(metavar="runs|none", help="Entities are runs of one label, or none.")] = None,
    min_probability: Annotated[
        float | None, Option(metavar="P", help="Give the entities at least this likely, not the best path's.")
    ] = None,
) -> None:
    """Label a file that has the training columns, and print it with the prediction last."""
    from jcrf.cli import _tag

    text, explain = text or sentences, explain or rival is not None
    options = _tag.Options(
        marginals, top_k, text, jsonl, encoding, format, explain, rival, output_format, sentences, whitespace, scheme
    )
    files = [path for path in file or () if str(path) != "-"]
    _tag.tag(model, files, options._replace(min_probability=min_probability))


@app.command()
def inspect(
    model: Model,
    top: Annotated[int, Option(min=1, metavar="N", help="How many to show in each list.")] = 10,
    label: Annotated[list[str] | None, Option(metavar="NAME", help="Show only this label; may be repeated.")] = None,
) -> None:
    """Show a model's labels, transitions and strongest features."""
    from jcrf.cli import _inspect

    show(_inspect.inspect(model, top, label or []))


@app.command()
def score(
    file: Input = None,
    gold: Annotated[Path | None, Option(metavar="FILE", help="Take the gold labels from here, in any format.")] = None,
    label: Annotated[str | None, Option(metavar="NAME", help="The gold labels' column, field or key.")] = None,
    strict: Annotated[bool, Option("--strict", help="Count only entities that obey the tag scheme.")] = False,
    json: Annotated[bool, Option("--json", help="Print the scores as JSON.")] = False,
    encoding: Encoding = None,
    format: Annotated[str | None, Option(metavar="NAME", help="The input's format, if not its extension's.")] = None,
    gold_encoding: Annotated[str | None, Option(metavar="NAME", help="The encoding of --gold.")] = None,
    gold_format: Annotated[str | None, Option(metavar="NAME", help="The format of --gold.")] = None,
    sequence: Annotated[str | None, Option(metavar="NAME", help="A table's column that marks sequences.")] = None,
    label_names: Annotated[str | None, Option(metavar="A,B,...", help="The names of gold labels 0, 1, ...")] = None,
    scheme: Annotated[
        str | None, Option(metavar="NAME", help="bio, iob1, ioe1, ioe2, bioes, bmes; runs of one label; or none.")
    ] = None,
) -> None:
    """Score the last column against the one before it, as conlleval does; in a table, prediction against label."""
    from jcrf.cli import _score

    given = _score.layout(label, sequence, label_names)
    tagged = _score.Source(None if str(file) == "-" else file, encoding, format)
    truth = _score.Source(gold, gold_encoding, gold_format) if gold else None
    show(_score.score(tagged, truth, given, strict, scheme and scheme.lower(), json))


@app.command()
def compare(
    a: Annotated[Path, Argument(metavar="A", help="A run's folder, or a tagged file.")],
    b: Annotated[Path, Argument(metavar="B", help="Another, of the same test set.")],
    json: Annotated[bool, Option("--json", help="Print JSON, with every sequence that changed.")] = False,
    gold: Annotated[Path | None, Option(metavar="FILE", help="Take the gold labels from here, in any format.")] = None,
    label: Annotated[str | None, Option(metavar="NAME", help="The gold labels' column, field or key.")] = None,
    encoding: Encoding = None,
    scheme: Annotated[str | None, Option(metavar="runs|none", help="Entities are runs of one label, or none.")] = None,
    by: Annotated[str | None, Option(metavar="documents|sentences", help="What is drawn at random.")] = None,
) -> None:
    """Say how much better B scores than A, with an interval, a p-value and the sentences that changed."""
    from jcrf.cli import _compare, _options, _score

    layout = _score.layout(label, None, None)
    layout = layout._replace(encoding=encoding or layout.encoding)
    result = _compare.compare(a, b, gold, layout, _options.scheme(scheme), by and by.lower())
    show_records([result]) if json else show(_compare.as_text(result))


@app.command()
def select(
    model: Model,
    file: Input = None,
    count: Annotated[int, Option("-n", min=1, metavar="N", help="How many sequences to keep.")] = 100,
    text: Text = False,
    sentences: Sentences = False,
    encoding: Encoding = None,
    format: Format = None,
    output_format: Annotated[
        str | None, Option(metavar="NAME", help="doccano, label-studio, conll, conllu, jsonl, csv or tsv.")
    ] = None,
) -> None:
    """Print the sequences of which the model is least sure, with its guesses, ready to be labelled."""
    from jcrf.cli import _select, _tag

    options = _tag.Options(text=text or sentences, sentences=sentences, encoding=encoding, format=format)
    _select.select(model, None if str(file) == "-" else file, count, options._replace(output_format=output_format))


@app.command()
def export(model: Model, out: Annotated[Path, Argument(metavar="OUT", help="The file, as in ner.crfsuite.")]) -> None:
    """Write the model in CRFsuite's binary format, for CRFsuite and its ports."""
    from jcrf.cli import _export

    _export.export(model, out)


@app.command()
def attributes(
    model: Model, file: Input = None, text: Text = False, encoding: Encoding = None, format: Format = None
) -> None:
    """Print a file in CRFsuite's text format, with the attributes that the exported model expects."""
    from jcrf.cli import _export, _tag

    options = _tag.Options(text=text, encoding=encoding, format=format)
    _export.attributes(model, None if str(file) == "-" else file, options)


@app.command()
def infer(
    file: Annotated[Path, Argument(metavar="FILE", help="A model in the UAI format.")],
    evidence: Annotated[Path | None, Option(metavar="FILE", help="A UAI evidence file.")] = None,
    task: Annotated[str, Option(metavar="PR|MAR|MAP|MPE", help="log10 Z, the marginals, or the best states.")] = "MAR",
    method: Annotated[str, Option(metavar="exact|ilp|bp|trw|mean_field|gibbs")] = "exact",
    iterations: Annotated[int, Option(min=1, help="For the approximate methods.")] = 1000,
    damping: Annotated[float, Option(min=0, max=0.999, help="For message passing.")] = 0.5,
    seed: Annotated[int, Option(min=0, help="For Gibbs sampling.")] = 0,
    max_entries: Annotated[int, Option(min=1, metavar="N", help="The most table entries for exact inference.")] = 2**27,
    time_limit: Annotated[float, Option(metavar="SECONDS", help="For ilp, which then gives its best so far.")] = 600,
) -> None:
    """Run inference on a factor graph, and print the UAI result format."""
    from jcrf.cli import _infer

    limits: Any = {"max_entries": max_entries, "time_limit": time_limit}
    show(_infer.infer(file, evidence, task, method, iterations=iterations, damping=damping, seed=seed, **limits))
