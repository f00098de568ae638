"""From a model and data, through any method, to a Result."""

import time
from copy import deepcopy
from dataclasses import replace

import numpy as np
import torch

from sca_bayes.analyse.mixing import watched
from sca_bayes.analyse.reasons import with_reasons
from sca_bayes.data.items import Items
from sca_bayes.data.pair_data import PairData
from sca_bayes.data.training import prepare
from sca_bayes.errors import FitWarning, require_choice, require_count, warn
from sca_bayes.infer import EM, MAP, NUTS, SVI, Estimate, Langevin, Method, Problem
from sca_bayes.infer.auto import Auto
from sca_bayes.infer.target.collapse import collapsed_sites
from sca_bayes.isolation import alone
from sca_bayes.model.assembly import assemble
from sca_bayes.model.prior_checks import check_possible
from sca_bayes.model.program import Program
from sca_bayes.model.sca import SCA
from sca_bayes.posterior.estimates import draws_of, log_priors_of, points_from, points_of
from sca_bayes.posterior.posterior import Posterior, Run
from sca_bayes.predict.calibration import with_calibration
from sca_bayes.predict.imputation import sample_training_imputations
from sca_bayes.priors import Positions
from sca_bayes.result import Result

_METHODS: dict[str, type[Method]] = {
    "auto": Auto,
    "langevin": Langevin,
    "nuts": NUTS,
    "svi": SVI,
    "map": MAP,
    "em": EM,
}
_PILOT_DRAWS = 16
_WARM = "The chains began from one earlier fit, so their agreement cannot show a mode that it missed."


def fit(
    model: SCA,
    data: PairData,
    method: str | Method = "auto",
    *,
    seed: int = 0,
    progress: bool = True,
    device: str = "cpu",
    n_jobs: int | None = None,
    start: str | Result = "search",
) -> Result:
    """Fit a model to P labelled pairs. The draws are shaped (chain, draw, ...). A bad fit warns.

    Args:
        method: "langevin", "nuts", "svi", "map" or "em" with default settings, or an `infer.Method`.
            "auto" is "langevin" where that is affordable and otherwise "svi"; the result says which.
        seed: the same seed gives the same result.
        progress: show progress bars.
        device: "cpu", or a CUDA device. Langevin's chains then stay there, and other methods evaluate the
            likelihood there.
        n_jobs: processes for searches, restarts and NUTS's chains, as in joblib, whose `parallel_config`
            applies too. Langevin's chains share the cores that torch may use.
        start: "search" gives every method a good mode to begin from, which hides how they differ. "cold"
            begins near the prior's centre. An earlier result, of the same model and items, gives a draw.

    Example:
        >>> data = sca.datasets.make_multiplex(n_people=40).data
        >>> result = sca.fit(sca.SCA(), data, "map", progress=False)  # leave out "map" for intervals
        >>> result.predict([("p000", "p001")]).shape
        (1, 6)
    """
    if not isinstance(model, SCA):
        raise TypeError(f"model must be an SCA(...), not {model!r}.")
    if not isinstance(method, Method):
        require_choice("method", method, _METHODS)
        method = _METHODS[method]()
    if not isinstance(start, Result):
        require_choice("start", start, ["search", "cold"])
    require_count("seed", seed, minimum=0)
    began, device = time.perf_counter(), _checked_device(device)
    if torch.is_inference_mode_enabled():  # autograd refuses tensors that were made in it, but not copies
        with torch.inference_mode(False):
            model = deepcopy(model)

    with alone(seed):
        settled, program = assemble(model, *prepare(data, near_misses=True), device)
        check_possible(program)
        program = _with_pilot_imputations(program, int(seed), progress)
        rows = replace(program.likelihood.rows, columns=None)

        def as_posterior(estimate: Estimate, is_final: bool = False) -> Posterior:
            density = problem.density
            points = points_of(estimate, density)
            is_warm = isinstance(start, Result) and estimate.kind == "mcmc"
            draws = draws_of(points, estimate, density)
            if is_final and estimate.kind != "point":
                draws = replace(draws, log_priors=log_priors_of(points, density))
            run = Run(
                model=settled._settings(),
                chosen=[name for name, value in vars(model).items() if value is None],
                method=estimate.method or type(method).__name__,
                kind=estimate.kind,
                seed=int(seed),
                seconds=0.0,
                converged=bool(estimate.converged),
                collapsed_sites=collapsed_sites(density, points[0, 0]) if estimate.kind == "point" else [],
                cautions=[*estimate.cautions, *density.prior.cautions, *[_WARM] * is_warm],
                steps=estimate.steps,
                gradients=gradients if is_final else None,
            )
            return Posterior(
                run=run,
                draws=draws,
                rows=rows,
                terms=program.prior.terms,
                history=np.asarray(estimate.history, dtype=np.float64),
                sample_stats={name: np.asarray(values) for name, values in estimate.sample_stats.items()},
            )

        def watch(estimate: Estimate) -> np.ndarray:
            return np.dstack(
                list(watched(with_reasons(as_posterior(estimate), program.prior.exchangeable)).values())
            )

        problem = Problem(program, int(seed), progress, n_jobs, watch=watch)
        problem.origin = _origin(start, problem, rows.items)
        estimate, gradients = method.run(problem), round(problem.density.gradients)
        if not isinstance(estimate, Estimate):
            raise TypeError(f"{type(method).__name__}.run must return an infer.Estimate, not {estimate!r}.")
        posterior = with_calibration(with_reasons(as_posterior(estimate, True), program.prior.exchangeable))
        result = Result(replace(posterior, run=replace(posterior.run, seconds=time.perf_counter() - began)))
        problems = result.diagnose().problems
    if problems:
        warn(" ".join(problems), FitWarning)
    return result


def _with_pilot_imputations(program: Program, seed: int, progress: bool) -> Program:
    """The program with its items' missing values drawn from their posterior under a pilot fit by SVI.

    For a link, the mean probability over imputations is the marginal likelihood, so no pilot is needed. Any
    other label is a mixture over them, and a fit to its mean would explain their spread by positions.
    """
    likelihood = program.likelihood
    if likelihood.observation.is_binary or not len(likelihood.rows.items.incomplete_rows):
        return program
    # In the pilot, positions would stand in for the missing values, and leave those undetermined.
    latents = tuple(latent for latent in program.prior.latents if not isinstance(latent, Positions))
    problem = Problem(replace(program, prior=replace(program.prior, latents=latents)), seed, progress, 1)
    estimate = SVI(draws=_PILOT_DRAWS).run(problem)
    draws = draws_of(points_of(estimate, problem.density), estimate, problem.density)
    run = Run({}, [], "SVI", estimate.kind, seed, 0.0, estimate.converged)
    pilot = Posterior(
        run, draws, replace(likelihood.rows, columns=None), program.prior.terms, np.empty(0), {}
    )
    items = replace(pilot.items, fitted_imputations=sample_training_imputations(pilot))
    return replace(program, likelihood=replace(likelihood, rows=replace(likelihood.rows, items=items)))


def _origin(start: str | Result, problem: Problem, items: Items) -> str | np.ndarray:
    if not isinstance(start, Result):
        return start
    earlier, ids = start.posterior, items.ids[items.seen]
    if earlier.draws.layouts and not ids.equals(earlier.items.ids[earlier.items.seen]):
        raise ValueError("start must be a fit to the same items, since each has latent variables of its own.")
    try:
        return points_from(earlier.draws, problem.density, ids, earlier.is_point)
    except ValueError as error:
        raise ValueError(f"start must be a fit of a model with the same sample sites. {error}") from error


def _checked_device(device: str) -> str:
    name = str(device)
    if name.partition(":")[0] not in ("cpu", "cuda"):
        raise ValueError(f'device must be "cpu" or "cuda", not {device!r}.')
    if name.startswith("cuda") and (torch.device(name).index or 0) >= torch.cuda.device_count():
        raise ValueError(
            f'device={name!r}, but torch {torch.__version__} finds no such GPU. Use device="cpu".'
        )
    return name if name.startswith("cuda") else "cpu"
