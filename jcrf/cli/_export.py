"""`jcrf export` and `jcrf attributes`: a model for CRFsuite, and its input."""

from pathlib import Path

from jcrf import _files
from jcrf._errors import InputError
from jcrf.cli import _input
from jcrf.cli._terminal import show
from jcrf.tagger import Tagger
from jcrf.tagger._internal import Export, recognises


def export(model: Path, out: Path) -> None:
    """Write the CRFsuite model. It takes the place only of an earlier one."""
    if out.is_dir():
        raise InputError(f"{out}: is a folder; name a file, such as model.crfsuite")
    exported = Export(Tagger.load(model).model)
    if out.suffix == ".jcrf" or (out.exists() and out.samefile(model)):
        raise InputError(f"{out}: would take the place of a model of jcrf's; name another, such as model.crfsuite")
    if out.is_file() and out.stat().st_size and not recognises(out):
        raise InputError(f"{out}: exists, and is no CRFsuite model; name another file for the export, or remove it")
    _files.write_whole(out, exported.to_bytes())


def attributes(model: Path, path: Path | None, options: _input.Options) -> None:
    """Print the file, or with none standard input, as the exported model reads it."""
    tagger = _input.opened(model, options)
    exported = Export(tagger.model)
    for _, part in _input.parts(tagger, [path] if path else [], options):
        show(exported.text_of(part.corpus))
