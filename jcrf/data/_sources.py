"""Several files as one data set."""

import glob
import os
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from jcrf import _scratch
from jcrf._errors import InputError, notices
from jcrf.data._corpus import Corpus, Origin, flatten, starts_of
from jcrf.data._datasets import PREFIX

AnyCorpus = TypeVar("AnyCorpus", bound=Corpus)
Source = str | os.PathLike[str] | Sequence[str | os.PathLike[str]]

_ADVISED_KEY = re.compile(r"[ (]data\.(columns|format|encoding|label|text|sequence|offsets)\b")


def _names_in(source: Source) -> list[str]:
    given = [source] if isinstance(source, str | os.PathLike) else source
    return [os.fspath(name) for name in given]


def expanded(source: Source) -> list[str]:
    """The names, with the files that each pattern matches in sorted order."""
    names = flatten(map(_matches, _names_in(source)))
    if not names:
        raise InputError("the list of files is empty")
    return _without_brat_companions(list(dict.fromkeys(names)))


def note_unannotated(source: Source) -> None:
    """Tell of the texts in brat's folders that have no `.ann` file."""
    for name in _names_in(source):
        texts = sorted(Path(name).rglob("*.txt")) if os.path.isdir(name) else []  # noqa: PTH112 - this never raises
        alone = [text for text in texts if not text.with_suffix(".ann").exists()]
        if 0 < len(alone) < len(texts):
            notices.warning("%s: a text has no .ann file, and is left out (%d in all)", alone[0], len(alone))


def _without_brat_companions(names: list[str]) -> list[str]:
    """A `.ann` file stands for its text too, and brat's own configuration is no data."""
    texts = {name.removesuffix(".ann") + ".txt" for name in names if name.endswith(".ann")}
    return [name for name in names if name not in texts and not (texts and name.endswith(".conf"))]


def _matches(name: str) -> list[str]:
    """The name of a file or a folder that exists is never a pattern. A folder stands for brat's files in it."""
    path = Path(name)
    if os.path.isdir(name):  # noqa: PTH112 - this never raises
        return sorted(map(str, path.rglob("*.ann"))) or [name]
    if name.startswith(PREFIX) or os.path.lexists(name) or not path.parents:
        return [name]
    folder = next(filter(os.path.isdir, path.parents), path.parents[-1])
    pattern = str(path.relative_to(folder))
    if not re.search(r"[*?[]", pattern):
        return [name]
    matches = glob.glob(pattern, root_dir=folder, recursive=True)  # noqa: PTH207 - Path.glob takes in hidden files
    found = sorted(folder / each for each in matches)
    files = [str(each) for each in found if not each.is_dir()]  # a broken link stays, to fail when it is read
    if not files:
        raise InputError(f"{name}: matches no file")
    return files


@contextmanager
def advice_for(names: Sequence[Path]) -> Iterator[None]:
    """Where an error about one of several files advises a key, add that the key would change how all are read."""
    try:
        yield
    except InputError as error:
        if len(names) == 1 or not _ADVISED_KEY.search(str(error)):
            raise
        raise InputError(
            f"{error}. That key holds for all {len(names)} files, so if only this one differs, save it like the others"
        ) from None


def joined(parts: Sequence[AnyCorpus]) -> AnyCorpus:
    """The sequences of all the parts, which must have the same inputs. Documents are not shared between them."""
    first = parts[0]
    if len(parts) == 1:
        return first
    for part in parts:
        _check_alike(part, first)

    def gathered(name: str) -> Any:  # of that field's type
        values = [getattr(part, name) for part in parts]
        if any(each is None for each in values):
            return None
        return _scratch.to_memmap(np.concatenate(values)) if isinstance(values[0], np.ndarray) else flatten(values)

    fields = {name: gathered(name) for name in (*first.TOKEN_FIELDS, *first.SEQUENCE_FIELDS)}
    if any(part.weights is not None for part in parts):
        fields["weights"] = np.concatenate(
            [np.ones(len(part)) if part.weights is None else part.weights for part in parts]
        )
    if any(part.inner_spans is not None for part in parts):
        fields["inner_spans"] = flatten(part.inner_spans or [()] * len(part) for part in parts)
    if fields["documents"] is not None:
        fields["lacks_document"] = np.concatenate([part.marked_documents < 0 for part in parts])
        num_documents = [np.max(part.documents) + 1 for part in parts if part.documents is not None]
        fields["documents"] += np.repeat(starts_of(np.array(num_documents)), list(map(len, parts)))
    fields["origins"] = flatten(part.origins or [Origin(part.source)] * len(part) for part in parts)
    fields["columns"] = {name: flatten(part.columns[name] for part in parts) for name in first.columns}
    return replace(first, **fields, source=f"{first.source} and {len(parts) - 1} more")


def _check_alike(corpus: Corpus, first: Corpus) -> None:
    ours = _inputs(corpus)
    theirs = _inputs(first)
    if ours != theirs:
        raise InputError(f"{corpus.where(0)}: has the input columns {ours}, but {first.source} has {theirs}")


def _inputs(corpus: Corpus) -> str:
    """Described so that the order of the columns after the first does not matter."""
    columns = list(corpus.columns)
    inputs = [*columns[:1], *sorted(columns[1:])]
    if corpus.vectors is not None:
        inputs.append(f"{corpus.vectors.shape[1]} numbers")
    if corpus.attributes is not None:
        inputs.append("attributes")
    return ", ".join(inputs) or "none"
