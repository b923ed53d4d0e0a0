"""Parquet: a table whose cells have types."""

import io
import json
import sys
from collections.abc import Iterator, Mapping
from contextlib import suppress

from jcrf._errors import InputError
from jcrf.data._layout import Layout
from jcrf.data._lines import File
from jcrf.data._names import CLASSES, TAGS, first_of, key
from jcrf.data._sheet import Sheet, by_name, lone_rows
from jcrf.data.formats import _exports


def read(file: File, layout: Layout) -> Iterator[Sheet]:
    """Rows count from 1. The sheet has the names of the labels, where Hugging Face `datasets` stored them."""
    source = file.name
    try:
        import pyarrow.parquet
    except ImportError:
        advice = "install the extra jcrf[parquet], or run pip install pyarrow"
        raise InputError(f"{source}: Parquet needs pyarrow; {advice}") from None
    try:
        table = pyarrow.parquet.ParquetFile(file.path or io.BytesIO(sys.stdin.buffer.read())).read()
        cells = [column.to_pylist() for column in table.columns]
    except (OSError, ValueError, pyarrow.ArrowException) as error:
        raise InputError(f"{source}: cannot be read as Parquet: {error}") from None
    label = first_of([key(layout.label)] if layout.label else (*TAGS, *CLASSES), table.column_names)
    rows = lone_rows(source, range(1, table.num_rows + 1))
    columns = by_name(table.column_names, cells, source)
    names = _label_names(table.schema.metadata, label)
    yield _exports.plain(Sheet("parquet", rows, columns, is_flat=True, is_typed=True, label_names=names), layout)


def _label_names(metadata: Mapping[bytes, bytes], label: str | None) -> tuple[str, ...] | None:
    with suppress(KeyError, TypeError, ValueError, AttributeError, IndexError):
        feature = json.loads(metadata[b"huggingface"])["info"]["features"][label]
        feature = feature[0] if isinstance(feature, list) else feature.get("feature", feature)
        return tuple(map(str, feature["names"]))
    return None
