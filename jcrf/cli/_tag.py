"""`jcrf tag`: a block of the input at a time, so memory is bounded and a pipe gets its answers at once."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path

import numpy as np

from jcrf._errors import InputError
from jcrf.cli import _answers, _input, _inspect
from jcrf.cli._input import Options
from jcrf.cli._terminal import show, show_records
from jcrf.data._internal import Part, Tagged, field_for


def tag(model: Path, files: Sequence[Path], options: Options) -> None:
    """Print the files, or with none standard input, with the model's answers."""
    output = options.output_format
    if output not in (None, "jsonl") and (options.jsonl or options.explain):
        raise InputError(f"--{'jsonl' if options.jsonl else 'explain'} does not go with --output-format {output}")
    if options.explain and not (options.jsonl or output) and (options.marginals or options.top_k):
        raise InputError("--explain prints no columns; add --jsonl to have it beside --marginals or --top-k")
    tagger = _input.opened(model, options)
    form = tagger.kind.form
    field = field_for(tagger.model.layout, tagger.labels)
    num_written = 0
    last_layout = None
    text = ""
    for layout, part in _input.parts(tagger, files, options):
        answers = tagger.answers(part.corpus)
        records = partial(_answers.records, answers, options)
        if options.jsonl and not output:
            show_records(records())
        elif options.explain and not output:
            for tokens, labels, found in _answers.explained(answers, options.rival):
                show(_inspect.explanations(tokens, labels, found))
        else:
            if layout is not last_layout and _would_run_on(text, part, output):
                show("\n")
            last_layout = layout
            columns = _answers.columns(answers, options)
            text = form.written(Tagged(part, columns, records, field, num_written, output))
            show(text)
            num_written += int(np.count_nonzero(part.corpus.lengths))


def _would_run_on(text: str, part: Part, output: str | None) -> bool:
    """Whether the first sentence of a file would join the last of the one before, which ended in this text."""
    own = None if part.sheet is None else part.sheet.format
    needs_blank_line = own in ("conll", "conllu", "crfsuite") and output in (None, "same", own)
    return needs_blank_line and bool(text.strip()) and not text.endswith("\n\n")
