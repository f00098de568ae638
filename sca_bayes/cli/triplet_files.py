"""A file with a row per triplet, which may have no header."""

from argparse import Namespace
from pathlib import Path

import numpy as np
import pandas as pd

from sca_bayes.cli import formats
from sca_bayes.cli.table_files import headed
from sca_bayes.data.read.spelling import match
from sca_bayes.errors import DataWarning, some, warn


def read_triplets(path: Path, options: Namespace, known: set[str]) -> pd.DataFrame:
    """All its columns. Those with no header are "1", "2", ..."""
    if formats.is_graph(path):
        raise ValueError(f"{path} is a graph, which cannot hold triplets.")
    if formats.is_parquet(path):
        return formats.read_parquet(path)
    cells = formats.read_cells(path, options, known)
    if _has_header(path, cells, known) if options.header is None else options.header:
        return headed(path, cells)
    return cells.set_axis([str(1 + place) for place in range(cells.shape[1])], axis=1)


def _has_header(path: Path, cells: pd.DataFrame, known: set[str]) -> bool:
    """Items come up again and again, so a row with fewer than two of them is no triplet."""
    first = cells.iloc[0].to_numpy()
    mentioned = pd.Index(list(known) or pd.unique(cells.iloc[1:].to_numpy().ravel()))
    if first.tolist() == list(map(str, range(len(first)))):
        advice = "If it is the header that pandas writes, pass --header; --no-header silences this."
        warn(f"{path}: reading the first row, {some(first)}, as a triplet. {advice}", DataWarning)
        return False
    is_item = match(mentioned, first) >= 0
    # An answer may be the heading of an option, as "left" is, but then no option's column has it.
    is_answer = np.array([(cells.iloc[1:] == cell).any().sum() == 1 for cell in first]) & (not known)
    return (is_item & ~is_answer).sum() < 2 and not all(cell.isdigit() for cell in first)
