"""Files in the working folder, read as `sca-bayes fit` reads them."""

import warnings
from pathlib import Path

from sca_bayes.cli import with_flags
from sca_bayes.cli.arguments import parse
from sca_bayes.cli.training_files import read_data
from sca_bayes.data.training import prepare


def load(*arguments):
    """The data, encoded once as a fit would. Messages are worded as the command words them."""
    caught = []
    try:
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            prepare(data := read_data(parse(["fit", *arguments, "-o", "fit.nc"])))
    except ValueError as error:
        raise type(error)(with_flags(error)) from error
    finally:
        for each in caught:
            warnings.warn(with_flags(each.message), each.category, stacklevel=1)
    return data


def save(name, content):
    Path(name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return name


def links_of(data):
    return set(map(tuple, data.pairs[data.labels == 1]))
