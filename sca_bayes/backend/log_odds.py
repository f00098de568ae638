"""The one function from parameters to pairs. Fitting, prediction and simulation all call it."""

from operator import itemgetter

import numpy as np

from sca_bayes.backend import kernels, reference
from sca_bayes.backend.params import LogOdds, Params
from sca_bayes.data.rows import Rows


def log_odds(params: Params, rows: Rows, *wanted: str) -> LogOdds:
    """Those of `rows.compared`, under any batch of parameters, whose latents are those of `rows.touched`.

    Tensors are evaluated by torch, on their own device, and autograd can follow. NumPy arrays go to the
    compiled kernels, which give the same answers several times as fast on a CPU.

    Args:
        wanted: further fields of the answer: "reasons"; and for one value in arrays, "distances".
    """
    rows = rows.compared
    if not isinstance(params.bias, np.ndarray):
        return reference.log_odds(params, rows, "reasons" in wanted)
    if params.bias.ndim == 1:
        return kernels.log_odds(params, rows, wanted)
    each = [log_odds(params.map(itemgetter(n)), rows, *wanted) for n in range(len(params.bias))]
    return LogOdds(*(None if field[0] is None else np.stack(field) for field in list(zip(*each))[:3]))
