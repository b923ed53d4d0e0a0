"""The commands, their options and their help. Each imports its own work, so that `--help` is quick."""

from collections.abc import Callable
from enum import StrEnum
from pathlib import Path
from textwrap import indent
from typing import Annotated, TypeVar

import typer
from typer import Argument, Option

from jcrf._version import __version__
from jcrf.cli._choices import Format, Method, PlainScheme, Scheme, SelectedFormat, TaggedFormat, Task, Unit
from jcrf.cli._terminal import show

Command = TypeVar("Command", bound=Callable[..., None])

app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False, rich_markup_mode=None)

_AS_WRITTEN = "\b\n"
"""Before a paragraph of help, keeps its lines as they are."""
_KEYS = f"""{_AS_WRITTEN}Common keys:
  data.test=FILE, data.dev=FILE   held-out data to score on
  data.split.test=0.2             or a share of the training data
  data.label=NAME                 the column that holds the labels
  data.format=NAME                the format, if it is not recognised
  model.kind=NAME                 chain_crf, hmm, maxent, naive_bayes, ...
  features.encoder=NAME           a pretrained encoder, beside the templates
  train.l1=0.1, train.l2=0.1      the penalties

The manual has every key in docs/configs.md, and a run writes them all, with their values, to DIR/config.yaml.

Formats: {", ".join(Format)}. The manual describes them in docs/data.md."""

Overrides = Annotated[list[str] | None, Argument(metavar="KEY=VALUE", help="Config keys, as in train.l2=0.5.")]
Out = Annotated[Path, Option(metavar="DIR", help="The folder for the model, metrics and report.")]
Resume = Annotated[bool, Option("--resume", help="Go on from the folder's checkpoint.")]
Force = Annotated[bool, Option("--force", help="Overwrite the run that is in the folder.")]
Model = Annotated[Path, Argument(metavar="MODEL", help="A model file, a run's folder, or a CRFsuite model.")]
Input = Annotated[Path | None, Argument(metavar="FILE", help="By default, standard input.")]
Encoding = Annotated[str | None, Option(metavar="NAME", help="The input's encoding, such as cp1252.")]
InputFormat = Annotated[
    Format | None,
    Option(
        metavar="NAME", case_sensitive=False, help=f"The input's format, if it is not recognised: {', '.join(Format)}."
    ),
]
Text = Annotated[bool, Option("--text", help="Read raw text, a sentence a line.")]
Sentences = Annotated[
    bool, Option("--sentences", help="Find the sentences of a raw file, or of each text in JSON or a table.")
]
Runs = Annotated[
    PlainScheme | None, Option(case_sensitive=False, help="Each run of one label is an entity; or there are none.")
]
Gold = Annotated[Path | None, Option(metavar="FILE", help="Take the gold labels from this file, in any format.")]
GoldLabel = Annotated[str | None, Option(metavar="NAME", help="The gold labels' column, field or key.")]
Distributed = Annotated[bool, Option("--distributed", help="Train as one of the processes of a Slurm, MPI or TPU job.")]
Coordinator = Annotated[str | None, Option(metavar="HOST:PORT", help="Or: where process 0 listens for the others.")]
Processes = Annotated[int | None, Option(min=1, metavar="N", help="With --coordinator: how many processes there are.")]
ProcessId = Annotated[int | None, Option(min=0, metavar="I", help="With --coordinator: which this is, from 0.")]


def _command(*examples: str, notes: str = "") -> Callable[[Command], Command]:
    """Register a command. Its docstring's first line is its summary, which is never cut short."""

    def register(function: Command) -> Command:
        summary = (function.__doc__ or "").partition("\n")[0]
        shown = indent("\n".join(examples), "  ")
        epilog = f"{_AS_WRITTEN}Example{'s' if len(examples) > 1 else ''}:\n{shown}\n\n{notes}"
        return app.command(short_help=summary, epilog=epilog)(function)

    return register


def _path(file: Path | None) -> Path | None:
    """None for standard input, which `-` names too."""
    return None if str(file) == "-" else file


def _name(choice: StrEnum | None) -> str | None:
    return None if choice is None else choice.value


def _version(asked: bool) -> None:
    if asked:
        show(f"jcrf {__version__}\n")
        raise typer.Exit


@app.callback(epilog="`jcrf COMMAND --help` has a command's options, and an example.")
def _jcrf(version: Annotated[bool, Option("--version", callback=_version, help="Print the version.")] = False) -> None:
    """Train and run conditional random fields."""


@_command("jcrf train train.txt data.test=test.txt --out model", notes=_KEYS)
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


@_command("jcrf check train.txt", "jcrf check train.txt 'data.columns=[word,label]'")
def check(
    file: Annotated[str, Argument(metavar="FILE", help="Labelled data, as for train; or a config.")],
    overrides: Overrides = None,
) -> None:
    """Show how a file is read, without training.

    It prints the format, the counts, each column's role and the first tokens. It takes the same keys as train.
    """
    from jcrf.cli import _check

    _check.check(file, overrides or [])


@_command("jcrf run model/config.yaml train.l2=1 --out stronger", notes=_KEYS)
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
    """Train and evaluate as a YAML config says."""
    from jcrf.cli import _process, _train

    cluster = _process.Cluster(coordinator, processes, process_id)
    joins = distributed or any(value is not None for value in cluster)
    _train.train(config, overrides or [], out, resume, force, cluster if joins else None)


@_command("jcrf tag model test.txt > tagged.txt", "jcrf tag model raw.txt --sentences --jsonl")
def tag(
    model: Model,
    file: Annotated[
        list[Path] | None, Argument(metavar="FILE", help="Files or quoted patterns. By default, standard input.")
    ] = None,
    text: Text = False,
    sentences: Sentences = False,
    whitespace: Annotated[bool, Option("--whitespace", help="Cut raw text at whitespace alone.")] = False,
    encoding: Encoding = None,
    format: InputFormat = None,
    jsonl: Annotated[bool, Option("--jsonl", help="Write JSON Lines, with entities and their offsets.")] = False,
    output_format: Annotated[
        TaggedFormat | None, Option(case_sensitive=False, help="With same, the input keeps its format and fields.")
    ] = None,
    marginals: Annotated[bool, Option("--marginals", help="Add the probability of the labels.")] = False,
    top_k: Annotated[int | None, Option(min=1, metavar="N", help="Give the N best label sequences.")] = None,
    min_probability: Annotated[
        float | None, Option(metavar="P", help="Give the entities at least this likely, not the best path's.")
    ] = None,
    scheme: Runs = None,
    explain: Annotated[bool, Option("--explain", help="Show the features that decided each label.")] = False,
    rival: Annotated[str | None, Option(metavar="LABEL", help="Explain against this, not the runner-up.")] = None,
) -> None:
    """Label a file or raw text with a trained model.

    A file has the training columns, with or without the label, and is printed with the prediction last.
    """
    from jcrf.cli import _input, _tag

    options = _input.Options(
        text=text or sentences,
        sentences=sentences,
        whitespace=whitespace,
        encoding=encoding,
        format=_name(format),
        jsonl=jsonl,
        output_format=_name(output_format),
        marginals=marginals,
        top_k=top_k,
        min_probability=min_probability,
        scheme=_name(scheme),
        explain=explain or rival is not None,
        rival=rival,
    )
    _tag.tag(model, [path for path in file or () if _path(path)], options)


@_command("jcrf inspect model --label B-PER --top 5")
def inspect(
    model: Model,
    top: Annotated[int, Option(min=1, metavar="N", help="How many to show in each list.")] = 10,
    label: Annotated[list[str] | None, Option(metavar="NAME", help="Show only this label; may be repeated.")] = None,
) -> None:
    """Show a model's labels, transitions and strongest features."""
    from jcrf.cli import _inspect

    show(_inspect.inspect(model, top, label or []))


@_command("jcrf score tagged.txt", "jcrf score tagged.txt --gold test.txt --json")
def score(
    file: Input = None,
    gold: Gold = None,
    label: GoldLabel = None,
    strict: Annotated[bool, Option("--strict", help="Count only entities that obey the tag scheme.")] = False,
    scheme: Annotated[
        Scheme | None, Option(case_sensitive=False, help="With runs, each run of one label is an entity.")
    ] = None,
    json: Annotated[bool, Option("--json", help="Print the scores as JSON.")] = False,
    encoding: Encoding = None,
    format: InputFormat = None,
    gold_encoding: Annotated[str | None, Option(metavar="NAME", help="The encoding of --gold.")] = None,
    gold_format: Annotated[
        Format | None, Option(metavar="NAME", case_sensitive=False, help="The format of --gold.")
    ] = None,
    sequence: Annotated[str | None, Option(metavar="NAME", help="A table's column that marks sequences.")] = None,
    label_names: Annotated[str | None, Option(metavar="A,B,...", help="The names of gold labels 0, 1, ...")] = None,
) -> None:
    """Score predictions against gold labels, as conlleval does.

    It reads what tag wrote. In a column file it scores the last column against the one before it, and elsewhere
    the prediction against the label.
    """
    from jcrf.cli import _score

    layout = _score.layout(label, sequence, label_names)
    tagged = _score.Source(_path(file), encoding, _name(format))
    truth = _score.Source(gold, gold_encoding, _name(gold_format)) if gold else None
    show(_score.score(tagged, truth, layout, strict, _name(scheme), json))


@_command("jcrf compare model stronger")
def compare(
    a: Annotated[Path, Argument(metavar="A", help="A run's folder, or a tagged file.")],
    b: Annotated[Path, Argument(metavar="B", help="Another, of the same test set.")],
    json: Annotated[bool, Option("--json", help="Print JSON, with every sequence that changed.")] = False,
    gold: Gold = None,
    label: GoldLabel = None,
    encoding: Encoding = None,
    scheme: Runs = None,
    by: Annotated[Unit | None, Option(case_sensitive=False, help="What the bootstrap resamples.")] = None,
) -> None:
    """Say whether one run scores better than another.

    It prints B's score less A's, with a 95% interval and a p-value from a paired bootstrap, and the sentences that
    changed.
    """
    from jcrf.cli import _compare, _score

    layout = _score.layout(label, None, None)
    layout = layout._replace(encoding=encoding or layout.encoding)
    comparison = _compare.compare(a, b, gold, layout, _name(scheme), by)
    show(_compare.as_json(comparison) if json else _compare.as_text(comparison))


@_command("jcrf select model raw.txt --sentences -n 50 > to_label.jsonl")
def select(
    model: Model,
    file: Input = None,
    count: Annotated[int, Option("-n", min=1, metavar="N", help="How many sequences to keep.")] = 100,
    text: Text = False,
    sentences: Sentences = False,
    encoding: Encoding = None,
    format: InputFormat = None,
    output_format: Annotated[
        SelectedFormat | None, Option(case_sensitive=False, help="By default, doccano for texts and conll for tokens.")
    ] = None,
) -> None:
    """Pick the sequences that are most worth labelling next.

    They are those of which the model is least sure, and come with its guesses to correct.
    """
    from jcrf.cli import _input, _select

    options = _input.Options(
        text=text or sentences,
        sentences=sentences,
        encoding=encoding,
        format=_name(format),
        output_format=_name(output_format),
    )
    _select.select(model, _path(file), count, options)


@_command("jcrf export model ner.crfsuite")
def export(model: Model, out: Annotated[Path, Argument(metavar="OUT", help="The file to write.")]) -> None:
    """Write a model in CRFsuite's binary format.

    CRFsuite and its ports open it. `jcrf attributes` prints the input that it expects.
    """
    from jcrf.cli import _export

    _export.export(model, out)


@_command("jcrf attributes model test.txt > test.crfsuite")
def attributes(
    model: Model, file: Input = None, text: Text = False, encoding: Encoding = None, format: InputFormat = None
) -> None:
    """Print a file's attributes, as input for an exported model.

    They are in CRFsuite's text format.
    """
    from jcrf.cli import _export, _input

    _export.attributes(model, _path(file), _input.Options(text=text, encoding=encoding, format=_name(format)))


@_command("jcrf infer model.uai --evidence model.uai.evid --task MAP")
def infer(
    file: Annotated[Path, Argument(metavar="FILE", help="A model in the UAI format.")],
    evidence: Annotated[Path | None, Option(metavar="FILE", help="A UAI evidence file.")] = None,
    task: Annotated[
        Task, Option(case_sensitive=False, help="PR is log10 Z, MAR the marginals, and MAP or MPE the best states.")
    ] = Task.MAR,
    method: Annotated[
        Method, Option(case_sensitive=False, help="All but exact and ilp are approximate.")
    ] = Method.EXACT,
    iterations: Annotated[int, Option(min=1, max=2**30 - 1, metavar="N", help="For the approximate methods.")] = 1000,
    damping: Annotated[float, Option(min=0, max=0.999, metavar="D", help="For bp and trw.")] = 0.5,
    seed: Annotated[int, Option(min=0, max=2**63 - 1, metavar="N", help="For Gibbs sampling.")] = 0,
    max_entries: Annotated[int, Option(min=1, metavar="N", help="The most table entries for exact inference.")] = 2**27,
    time_limit: Annotated[float, Option(metavar="SECONDS", help="For ilp, which then gives its best so far.")] = 600,
) -> None:
    """Run inference on a factor graph in the UAI format.

    The answer is in the UAI result format.
    """
    from jcrf.cli import _infer

    settings = _infer.Settings(iterations, damping, seed, max_entries, time_limit)
    show(_infer.infer(file, evidence, task, method, settings))
