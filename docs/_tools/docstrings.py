"""Griffe extensions that fit our docstrings and classes to the API reference."""

import re

import griffe

EXAMPLE = re.compile(r"^>>> .*(\n.+)*", re.MULTILINE)
SEVERAL_NAMES = re.compile(r"^    \w+(, \w+)+:", re.MULTILINE)
INTERNAL = {
    "jcrf.data._corpus.Corpus": "TOKEN_FIELDS SEQUENCE_FIELDS",
    "jcrf.data._forms.Form": "refused read layout_of parts gather shaped named scored identifying written",
    "jcrf.features._flat.Encoded": "gap_weights",
    "jcrf.features._vocabulary.Vocabulary": """
        __init__ templates gazetteers symbols rows dimensions squares binary origin dense featurisers reads_documents
        width num_dense num_given functions groups single bags reader grouped symbol_of table place_values numbering
        with_dense with_featurisers sorted
    """,
    "jcrf.metrics.Scores": "note_unprefixed",
}
"""The members of public classes that are for jcrf's other packages, and so have no underscore."""


class HideInternal(griffe.Extension):
    """Leaves the `INTERNAL` members out. One that no longer exists fails the build."""

    def on_class(self, *, cls: griffe.Class, **_: object) -> None:
        for name in INTERNAL.get(cls.path, "").split():
            cls.del_member(name)


class Habits(griffe.Extension):
    """Reads two habits of our docstrings: bare examples, and one entry for several arguments."""

    def on_instance(self, *, obj: griffe.Object, **_: object) -> None:
        if obj.docstring is not None:
            text = EXAMPLE.sub(r"```pycon\n\g<0>\n```", obj.docstring.value)  # or `>>>` would be a quotation
            # After a plain space, Griffe would take the second name for a type.
            obj.docstring.value = SEVERAL_NAMES.sub(lambda names: names[0].replace(", ", ",\N{NO-BREAK SPACE}"), text)
