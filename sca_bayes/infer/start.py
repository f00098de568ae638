"""Starting points that do not get stuck.

A start is a short run of noisy gradient ascent on the ELBO. At first the noise is held fixed: it shakes
components out of poor optima, while a free noise would swamp them before they had found any signal.
A weight between two parts of the model is held even too, or the part that learns first starves the other.
So is the leak held low: it learns at once, and with terms to help it, it would starve every component.
Two components can still settle on one reason and leave another unexplained, so a twin is started afresh.
And in many dimensions all pairs begin about equally far apart. If that is well beyond every bias, no gradient
reaches the components, and the fit would end at chance; they start again with biases that reach.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch

from sca_bayes.backend.likelihood import Likelihood
from sca_bayes.backend.log_odds import log_odds
from sca_bayes.backend.params import Arrays
from sca_bayes.data.groups import COMMON
from sca_bayes.infer.first_positions import first_positions
from sca_bayes.infer.target.density import Density
from sca_bayes.infer.target.sites import Site, probe
from sca_bayes.infer.variational import Approximation, Ascent, Minibatches, finite_mean

_BATCH = 2048  # pairs; small, since the search wants noise
_NOISE = 0.15  # in prior sds
_LATENT_SPREAD, _LATENT_NOISE = 0.1, 0.37  # off the saddle at zero; and e⁻¹ of the prior's sd
_LEARNING_RATE = 0.1
_WINDOW = 100  # steps between looks at the ELBO
_MOST_WINDOWS = 10
_LEVEL = 0.01  # a window that gains less than this many nats per pair ends the search
_SCATTER = 20.0  # nats between the ELBOs of searches that end in one mode, on few pairs
_SETTLING_STEPS = 200  # with the noise free, so that the start has sds to offer
_TWINS = 0.9  # the correlation of two strong components' distances that makes them twins
_OUT_OF_REACH = 3.0  # how far beyond its bias a component's nearest pair is, if it is lost
_MOST_RESPAWNS = 3
_LEAK_SHARE = 0.01  # of the density; without it, SVI lost every component on Cora, and a point of AUC
_AWAKE = 20  # components that begin with a strength to speak of; hundreds would share out the signal
_LEAST_STRENGTH, _WIDEST_LOG_ODDS = 0.12, 4.0  # for the first point; and a cap on a sparse prior's width


def find_start(density: Density, rng: np.random.Generator, tick: Callable[[], Any]) -> Approximation:
    """Draws its first point with torch's generator, so call it seeded."""
    centre, log_noise = _first_point(density), np.log(_NOISE * density.spread)
    ceiling = leak_ceiling(density)
    balances = [site.place for site in density.sites if site.declared.get("balance")]
    for site in _strength_sites(density):
        log_noise[site.place] = np.minimum(log_noise[site.place], np.log(_NOISE * _WIDEST_LOG_ODDS))
    # Positions that all began at zero would be at a saddle.
    latents = np.full((density.n_items, 2, density.width), np.log(_LATENT_NOISE))
    latents[:, 0] = _LATENT_SPREAD * rng.standard_normal(latents[:, 0].shape)
    q = Approximation(np.stack([centre, log_noise]), latents)
    batches = Minibatches(density.likelihood, _BATCH, rng)
    ascent = Ascent(density, q, batches, rng)

    def hold() -> None:
        q.shared[1] = log_noise
        for place in balances:
            q.shared[0, place] = 0
        np.minimum(q.shared[0], ceiling, out=q.shared[0])

    def mean_elbo(learning_rates: np.ndarray, searching: bool) -> float:
        elbos = []
        for learning_rate in learning_rates:
            elbos.append(ascent.step(learning_rate))
            if searching:
                hold()
            tick()
        return finite_mean(elbos)

    def search() -> float:
        previous = -np.inf
        for window in range(_MOST_WINDOWS):
            elbo = mean_elbo(np.full(_WINDOW, _LEARNING_RATE), searching=True)
            if window >= 2 and elbo - previous < _LEVEL * len(density.likelihood):
                break
            previous = elbo
        return elbo

    if (positions := first_positions(density, rng)) is not None:
        for _ in range(_WINDOW):  # the metrics and strengths adapt to these positions before those may move
            latents[:, 0], latents[:, 1] = positions, np.log(_LATENT_NOISE)
            ascent.step(_LEARNING_RATE)
            hold()
    best = search()
    for _ in range(_MOST_RESPAWNS):
        kept = q.shared.copy(), q.latents.copy()
        if not _respawn(density, q, batches.part(0)[0]):
            break
        ascent = Ascent(density, q, batches, rng)
        if (elbo := search()) > best:
            best = elbo
        else:
            q.shared[:], q.latents[:] = kept
    learning_rates = np.linspace(_LEARNING_RATE, _LEARNING_RATE / 10, _SETTLING_STEPS)
    mean_elbo(learning_rates[:-_WINDOW], searching=False)
    q.elbo = mean_elbo(learning_rates[-_WINDOW:], searching=False)
    return q


def is_poor(density: Density, elbos: np.ndarray) -> np.ndarray:
    """Which searches ended far below the best, as one does that merged two reasons in one component."""
    return elbos < elbos.max() - max(_SCATTER, _LEVEL * len(density.likelihood))


def start_at(density: Density, point: np.ndarray | None, rng: np.random.Generator) -> Approximation:
    """With no search: at this point, or else near the prior's centre. Only the sds are learned."""
    if point is None:
        latents = _LATENT_SPREAD * rng.standard_normal((density.n_items, density.width))
        point = density.join(_first_point(density), latents)
    shared, latents = density.split(np.asarray(point, np.float64))
    noise = (
        np.log(_NOISE * np.minimum(density.spread, _WIDEST_LOG_ODDS)),
        np.full_like(latents, np.log(_LATENT_NOISE)),
    )
    q = Approximation(np.stack([shared, noise[0]]), np.stack([latents, noise[1]], axis=1))
    ascent, elbos = Ascent(density, q, Minibatches(density.likelihood, _BATCH, rng), rng), []
    for _ in range(_WINDOW):
        elbos.append(ascent.step(_LEARNING_RATE / 2))
        q.shared[0], q.latents[:, 0] = shared, latents
    q.elbo = finite_mean(elbos[_WINDOW // 2 :])
    return q


def _strength_sites(density: Density) -> list[Site]:
    return [site for site in density.sites if site.declared.get("intercept") and site.shape]


def leak_ceiling(density: Density) -> np.ndarray:
    """(n_shared,) values to stay under, which holds the leak well below the network's density."""
    ceiling, likelihood = np.full(density.n_shared, np.inf), density.likelihood
    for site in density.sites if density.joint_prior.n_components else []:
        if site.declared.get("intercept") and not site.shape:
            is_tie = likelihood.observation.ties(likelihood.rows.labels)
            ties = np.count_nonzero(is_tie)
            chance = _LEAK_SHARE * ties / (ties + (1 / likelihood.rows.rates[~is_tie]).sum())
            ceiling[site.place] = np.nan_to_num(site.transform.inv(torch.tensor(chance)).item(), nan=np.inf)
    return ceiling


def wake_positions(density: Density, q: Approximation) -> tuple[np.ndarray, np.ndarray]:
    """An (n_shared,) floor, and a (width,) cap on the latents' log sds, to hold until positions are learned.

    Positions that are not yet learned only add noise, so their scale falls to zero, and then nothing moves
    them. So hold the scale at a usual value or above, and their noise low. `q` is brought within both.
    """
    floor, prior = np.full(density.n_shared, -np.inf), density.joint_prior
    for site in density.sites:
        if site.declared.get("variance_component") and site.has_components(prior.n_components):
            floor[site.place] = np.median(density.centre[site.place])
            scale = site.transform(torch.tensor(q.shared[0, site.places]))
            q.shared[0, site.places] = site.transform.inv(scale).numpy()  # of z and -z, the positive one
    widest = np.where(density.has_role("coordinates"), np.log(_LATENT_NOISE), np.inf)
    np.minimum(q.latents[:, 1], widest, out=q.latents[:, 1])
    return floor, widest


def _first_point(density: Density) -> np.ndarray:
    """Near the prior's centre, but with strengths and weights that are large enough to feel the data."""
    centre = probe(density.joint_prior.sample_shared)[1]
    for site in (site for site in density.sites if "least_start" in site.declared):
        least = site.transform.inv(torch.tensor(site.declared["least_start"])).numpy().ravel()
        centre[site.place] = np.fmax(centre[site.place], least)
    for site in _strength_sites(density):
        least = site.transform.inv(torch.full(site.shape, _LEAST_STRENGTH)).numpy()
        awake = site.places[:_AWAKE]
        centre[awake] = np.fmax(centre[awake], least[:_AWAKE])
    return centre


def _respawn(density: Density, q: Approximation, pairs: Likelihood) -> bool:
    """Starts afresh a component that measures what another does; or all, if none finds any pair alike."""
    theta, d = _distances(density, q, pairs)
    biases = next((site.place for site in density.sites if site.declared.get("threshold")), None)
    if biases is not None and (d - theta.bias[:, None]).min() > _OUT_OF_REACH:
        q.shared[0] = _first_point(density)
        q.shared[0, biases] = np.quantile(_distances(density, q, pairs)[1], 0.1, axis=1)
        return True
    strong = np.flatnonzero((theta.strength[COMMON] > 0.5) & (d.std(axis=1) > 0))
    if len(strong) < 2 or (likeness := np.tril(np.corrcoef(d[strong]), -1)).max() < _TWINS:
        return False
    twins = strong[list(np.unravel_index(likeness.argmax(), likeness.shape))]
    places = density.coordinates_of(twins[theta.bias[twins].argmin()])
    q.shared[0, places] = _first_point(density)[places]
    return len(places) > 0


def _distances(density: Density, q: Approximation, pairs: Likelihood) -> tuple[Arrays, np.ndarray]:
    """The parameters at the mean, and the (K, P) distances under them."""
    params = density.parameters(density.join(*q.mean)).for_items(pairs.places)
    return params, log_odds(params, pairs.rows, "distances").distances
