"""Several fits side by side."""

from collections.abc import Mapping

import numpy as np
import pandas as pd
from scipy.optimize import linear_sum_assignment
from scipy.spatial.distance import cdist

from sca_bayes.analyse.effects import coefficient_draws
from sca_bayes.analyse.relevance import is_narrow, relevance_draws, that_matter
from sca_bayes.data.pair_data import PairData
from sca_bayes.infer.mcmc.convergence import worst
from sca_bayes.io.arviz_lines import pareto_k
from sca_bayes.posterior.posterior import Posterior
from sca_bayes.predict import evaluation
from sca_bayes.predict.question import ask
from sca_bayes.result import Result

_PAIRS = 1000


def compare(results: Mapping[str, Result], test: PairData, *, reference: str | None = None) -> pd.DataFrame:
    """Score several fits on the same P held-out pairs. It warns if a fit was trained on some of them.

    Args:
        reference: the name of the fit to trust, such as long chains of NUTS on the same model. Held-out
            scores hardly tell methods apart; their distance from it does.

    Returns:
        (fits, 7): the columns of `Result.score`, and the seconds that each fit took. A reference adds:

        - `mean_error`: the root mean square gap between a fit's link probabilities and the reference's, in
          the reference's sds, over up to 1,000 test pairs. Chance alone gives about 1 / sqrt(ess).
        - `sd_ratio`: the median of their sds over the reference's. Under 1, intervals are too narrow.
        - `coefficient_error` and `coefficient_sd_ratio`: the same for the coefficients that both have.
        - `relevance_error` and `relevance_sd_ratio`: the same for the columns that matter to the reference's
          reasons, each set beside the fit's likest one. A table of over 100 encoded columns has none.
        - `ess`: for chains, the least effective sample size among all those quantities.
        - `k_hat`: for a guide, Pareto's k̂ of its importance weights. Above 0.7, it is far from the posterior.
        - `gradients`: how many the fit took, start included. A minibatch counts as its part of the pairs.

    Example:
        >>> train, test = sca.datasets.make_multiplex(n_people=40).data.split(0.2)
        >>> fits = {name: sca.fit(sca.SCA(3), train, name, progress=False) for name in ("map", "svi")}
        >>> sca.compare(fits, test).index.tolist()
        ['map', 'svi']
    """
    if not isinstance(results, Mapping) or not results:
        raise TypeError('results must map names to fits, such as {"em": a, "svi": b}.')
    if isinstance(reference, Result):
        raise TypeError(f"reference must be the name of a fit, one of {list(results)}.")
    if reference is not None and reference not in results:
        raise ValueError(f"reference={reference!r} is not among the fits, {list(results)}.")
    if reference is not None and results[reference].posterior.is_point:
        raise ValueError(f"The reference {reference!r} is one estimate, with no spread to measure against.")
    rows = {name: {**result.score(test), "seconds": result.seconds} for name, result in results.items()}
    if reference is not None:
        trusted = _draws(results[reference], test, results[reference])
        for name, result in results.items():
            rows[name] |= _against(result, _draws(result, test, results[reference]), trusted)
    table = pd.DataFrame.from_dict(rows, orient="index").rename_axis("fit")
    table.attrs = {} if reference is None else {"reference": reference}
    return table


def _draws(result: Result, test: PairData, reference: Result) -> list[pd.DataFrame]:
    """A row per draw: of some test pairs' probabilities, of the coefficients, and of relevance."""
    rows = ask(result.posterior, test).take(slice(None, None, 1 + len(test) // _PAIRS))
    links = evaluation.all_draws(result.posterior, rows)
    labels, values = coefficient_draws(result.posterior)
    return [
        pd.DataFrame(result.posterior.draws.merged(links)),
        pd.DataFrame(values, columns=map(repr, labels)),
        _relevance(result.posterior, reference.posterior),
    ]


def _relevance(posterior: Posterior, reference: Posterior) -> pd.DataFrame:
    """For what matters to the reference's reasons. It is 0 for one that this fit lacks."""
    columns, wanted = reference.items.encoder.columns, that_matter(reference)
    if not wanted or not is_narrow(posterior) or posterior.items.encoder.columns != columns:
        return pd.DataFrame(index=range(len(posterior.draws)))
    theirs, own = relevance_draws(reference).mean(axis=0), relevance_draws(posterior)
    own = np.pad(own, [(0, 0), (0, max(len(theirs) - own.shape[1], 0)), (0, 0)])
    places = linear_sum_assignment(cdist(theirs, own.mean(axis=0)))[1]
    place_of = dict(zip(np.flatnonzero(reference.active()), places))
    return pd.DataFrame({f"{k}: {name}": own[:, place_of[k], columns.index(name)] for k, name in wanted})


def _against(result: Result, own: list[pd.DataFrame], trusted: list[pd.DataFrame]) -> dict[str, float]:
    posterior, row = result.posterior, {}
    names = [
        ("mean_error", "sd_ratio"),
        *((f"{x}_error", f"{x}_sd_ratio") for x in ("coefficient", "relevance")),
    ]
    for (error, ratio), draws, exact in zip(names, own, trusted):
        sd = exact.std().where(exact.max() > exact.min())
        row[error] = np.sqrt((((draws.mean() - exact.mean()) / sd) ** 2).mean())
        row[ratio] = (draws.std() / sd).dropna().median()
    is_mcmc, log_weights = posterior.run.kind == "mcmc", posterior.sample_stats.get("log_weight")
    return row | {
        "ess": worst(posterior.by_run(np.hstack(own)))[1] if is_mcmc else np.nan,
        "k_hat": np.nan if log_weights is None else pareto_k(log_weights.ravel()),
        "gradients": posterior.run.gradients or np.nan,
    }
