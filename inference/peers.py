"""Our posteriors as a user would write them in plain torch and in JAX."""

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import torch
from torch.nn.functional import logsigmoid

from inference.baselines import rows

K, RANK, SCALE, BIAS_SD = 3, 4, 10.0, 4.0


def _gaps_and_sd(data):
    x, (a, b) = data.features / data.features.std(axis=0), rows(data)
    return (x[a] - x[b]).astype(np.float32), (SCALE / (2 * x.shape[1] * RANK)) ** 0.5


def torch_log_likelihood(d, labels, bias):
    """From (K, P) distances."""
    d = d.clamp(min=1e-12)
    no_link = (torch.log(-torch.expm1(-d)) + logsigmoid(d - bias[:, None])).sum(0).clamp(max=-1e-12)
    return torch.where(labels, torch.log(-torch.expm1(no_link)), no_link).sum()


def numpyro_nuts(data, chains, warmup, draws, seed):
    """`SCA(3, LowRank(rank=4), OR())` on standardised features, as (chain, draw, K, D, D) metrics."""
    gaps, sd = _gaps_and_sd(data)

    def model():
        raw = numpyro.sample(
            "raw", numpyro.distributions.Normal().expand([K, gaps.shape[1], RANK]).to_event(3)
        )
        bias = numpyro.sample("bias", numpyro.distributions.Normal(0.0, BIAS_SD).expand([K]).to_event(1))
        d = jnp.maximum((jnp.einsum("pd,kdr->krp", gaps, sd * raw) ** 2).sum(1), 1e-12)
        no_link = (jnp.log(-jnp.expm1(-d)) + jax.nn.log_sigmoid(d - bias[:, None])).sum(0)
        no_link = jnp.minimum(no_link, -1e-12)
        numpyro.factor("link", jnp.where(data.labels == 1, jnp.log(-jnp.expm1(no_link)), no_link).sum())

    mcmc = numpyro.infer.MCMC(
        numpyro.infer.NUTS(model),
        num_warmup=warmup,
        num_samples=draws,
        num_chains=chains,
        chain_method="sequential",
        progress_bar=False,
    )
    mcmc.run(jax.random.PRNGKey(seed))
    factor = sd * np.asarray(mcmc.get_samples(group_by_chain=True)["raw"])
    return factor @ factor.swapaxes(-1, -2)


def default_log_density(density):
    """That of `SCA()` on a narrow table of undirected pairs with no blanks, at our own flat vector."""
    rows, labels = density.likelihood.rows, density.likelihood.rows.labels == 1
    count, (a, b) = density.joint_prior.n_components, rows.layout.pairs.T
    x, columns = jnp.array(rows.layout.values), jnp.array(rows.columns)
    squares, unit = (x[a] - x[b]) ** 2, 1 / float(density.joint_prior.features.spread.sum())
    mean_square = np.expm1(2 * 0.8**2) / 2
    normals = {"bias": (0.0, BIAS_SD), "item_scale": (-0.7, 0.6), "Traits_coefficients": (0.0, 0.4)}
    normal = numpyro.distributions.Normal
    steps = [name for term, name in density.joint_prior.terms[0].labels() if term == "Bends"]
    owners = np.unique([name.rpartition(", ")[0] for name in steps], return_inverse=True)[1]

    def log_density(z):
        v, latents = {s.name: z[s.place].reshape(s.shape) for s in density.sites}, z[density.n_shared :]
        total = sum(normal(*normals.get(name, (0.0, 1.0))).log_prob(free).sum() for name, free in v.items())
        weight = 2 * unit * jnp.sinh(0.8 * v["selective_weight"]) ** 2 / mean_square
        raw = v["selective_factor"]
        factor = jnp.sinh(0.8 * raw) * (4 * unit / (raw.shape[-1] * mean_square)) ** 0.5
        positions = latents[: -len(x)].reshape(len(x), 2, count) * 0.7 * v["position_scale"]
        places = jnp.concatenate([jnp.einsum("nd,kdr->nrk", x, factor), positions], axis=1)
        d = squares @ weight.T + ((places[a] - places[b]) ** 2).sum(axis=1)
        effects = latents[-len(x) :] * jnp.exp(v["item_scale"])
        v["Bends_raw"] *= 0.2 * jnp.abs(v["Bends_scale"])[owners]
        v["Products_raw"] = 0.1 * jnp.abs(v["Products_scale"]) * jnp.sinh(0.8 * v["Products_raw"])
        coefficients = jnp.concatenate([v[name] for name in v if name.endswith(("_coefficients", "_raw"))])
        odds = min(100 / count**2, 3.0) * jnp.sinh(0.5 * v["strength"]) ** 4
        alike = jnp.exp(jax.nn.log_sigmoid(v["bias"] - d) - jax.nn.log_sigmoid(v["bias"]))
        no_link = jax.nn.log_sigmoid(4.5 - 1.5 * v["leak"])
        no_link += jnp.log1p(-jnp.minimum(odds / (1 + odds) * alike, 1 - 1e-7)).sum(axis=1)
        log_odds = jnp.log(-jnp.expm1(no_link)) - no_link + effects[a] + effects[b] + columns @ coefficients
        total += jax.nn.log_sigmoid(jnp.where(labels, log_odds, -log_odds)).sum()
        return total + normal().log_prob(latents).sum()

    return log_density
