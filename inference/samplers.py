"""Other libraries' NUTS as `infer.Method`s. Each chain gets the start that `infer.NUTS` would."""

import jax
import numpy as np
import numpyro
import pyro
import torch

import sca_bayes as sca
from inference import peers
from sca_bayes.infer.start import find_start


class PyroKernel(sca.infer.NUTS):
    """In nutpie's place, on the same density and variables."""

    def _sample(self, objective, start, seed, tick):
        class Potential(torch.autograd.Function):
            @staticmethod
            def forward(ctx, u):
                value, ctx.gradient = objective(u.numpy())
                return u.new_tensor(-value)

            @staticmethod
            def backward(ctx, upstream):
                return -upstream * torch.from_numpy(ctx.gradient)

        kernel = pyro.infer.NUTS(
            potential_fn=lambda point: Potential.apply(point["u"]),
            target_accept_prob=self.target_accept,
            max_tree_depth=self.max_tree_depth,
        )
        first = {"u": torch.tensor(start)}
        mcmc = pyro.infer.MCMC(kernel, self.draws, self.warmup, first, disable_progbar=True)
        with np.errstate(all="ignore"):
            mcmc.run()
        diverging = np.isin(range(self.draws), mcmc.diagnostics()["divergences"]["chain 0"])
        return mcmc.get_samples()["u"].numpy(), {"diverging": diverging, "lp": np.zeros(self.draws)}


class NumPyro(sca.infer.NUTS):
    """On a density of its own, in JAX, and with its own defaults."""

    def _chain(self, problem, rng):
        density = problem.density
        q = find_start(density, rng, lambda: None)
        start = density.join(*q.mean) + density.join(*q.sd) * rng.standard_normal(density.size)
        log_density = peers.default_log_density(density)
        np.testing.assert_allclose(log_density(start), problem.log_density(start)[0], rtol=1e-4)
        kernel = numpyro.infer.NUTS(potential_fn=lambda z: -log_density(z))
        mcmc = numpyro.infer.MCMC(kernel, num_warmup=self.warmup, num_samples=self.draws, progress_bar=False)
        key = jax.random.PRNGKey(rng.integers(2**31))
        mcmc.run(key, init_params=jax.numpy.array(start), extra_fields=["potential_energy"])
        extra = {name: np.asarray(values) for name, values in mcmc.get_extra_fields().items()}
        return np.asarray(mcmc.get_samples()), {
            "diverging": extra["diverging"],
            "lp": -extra["potential_energy"],
        }
