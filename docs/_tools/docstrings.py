"""A Griffe extension for two habits of our docstrings: bare examples, and one entry for several arguments."""

import re

import griffe

EXAMPLE = re.compile(r"^>>> .*(\n.+)*", re.MULTILINE)
SEVERAL_NAMES = re.compile(r"^    \w+(, \w+)+:", re.MULTILINE)


class Habits(griffe.Extension):
    def on_instance(self, *, obj: griffe.Object, **_: object) -> None:
        if obj.docstring is not None:
            text = EXAMPLE.sub(r"```pycon\n\g<0>\n```", obj.docstring.value)  # or `>>>` would be a quotation
            # After a plain space, Griffe would take the second name for a type.
            obj.docstring.value = SEVERAL_NAMES.sub(lambda names: names[0].replace(", ", ",\N{NO-BREAK SPACE}"), text)
