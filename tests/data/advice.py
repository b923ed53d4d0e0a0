"""Following the settings that a refusal prints, as a user would paste them."""

import re
import shlex

import pytest

from jcrf import InputError, _config
from jcrf.data import read


def readings(message):
    """The settings of each reading, as arguments of the command line."""
    lines = [line[match.start() :] for line in str(message).splitlines() if (match := _SETTING.search(line))]
    return [[word for word in shlex.split(line.split(". That key")[0]) if word.startswith("data.")] for line in lines]


_SETTING = re.compile(r"'?data\.[\w. :]+=")


def read_with(path, arguments):
    data = _config.load(None, _config.parse_overrides(arguments)).data
    return read(path, **data.model_dump(exclude_unset=True))


def each_reading(path, match=None):
    """The corpus that each piece of advice gives."""
    with pytest.raises(InputError, match=match) as error:
        read(path)
    assert readings(error.value)
    return [read_with(path, arguments) for arguments in readings(error.value)]
