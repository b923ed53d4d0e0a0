"""A model, from any of the places that one may be in."""

import os
from pathlib import Path

from jcrf._errors import InputError
from jcrf.fitted import Model, check_params
from jcrf.fitted._internal import from_file
from jcrf.kinds._internal import kind_of
from jcrf.tagger import _crfsuite


def load(path: str | os.PathLike[str]) -> Model:
    """From our file or CRFsuite's. A run's folder stands for the model in it."""
    path = Path(path) / "model.jcrf" if Path(path).is_dir() else Path(path)
    return _checked(_crfsuite.load(path) if _crfsuite.recognises(path) else from_file(path), str(path))


def unpickled(model: Model) -> Model:
    """A pickle may be opened before its kind is registered, and is then taken as it is."""
    try:
        kind_of(model)
    except InputError:
        return model
    return _checked(model, "the pickled tagger")


def _checked(model: Model, source: str) -> Model:
    """A stored model, unless its kind could not read its parameters."""
    try:
        kind = kind_of(model)
        if kind.weights is not None:
            check_params(model)
        kind.check(model)
    except InputError as error:
        raise InputError(f"{source}: {error}") from None
    return model
