"""Run before each notebook in CI: shorter chains run the same code in less time."""

from sca_bayes.infer.mcmc import langevin

langevin._MOST_STEPS = langevin.FEWEST_STEPS = 1500
