"""What the verdict on chains covers. Good chains are spoilt in one quantity at a time."""

from dataclasses import replace

import numpy as np
import pyro.distributions as dist
import pytest
from helpers import fit, random_data

import sca_bayes as sca
from sca_bayes.analyse.components import stable
from sca_bayes.analyse.diagnostics import diagnose
from sca_bayes.infer.mcmc.convergence import shortfall, worst


@pytest.fixture(scope="module")
def good():
    data = sca.datasets.make_blocks(35, 1, 2).data
    return fit(sca.SCA(1, positions=False), data, "auto").posterior


def spoilt(posterior, **changes):
    return replace(posterior, draws=replace(posterior.draws, **changes))


def test_a_pass_names_what_was_checked(good):
    found = diagnose(good)
    assert found.ok and found.figures["min_tail_ess"] >= 100
    assert "predictions, coefficients, shares, relevance, strengths, biases, decay, item effects" in repr(
        found
    )


def test_shares_that_differ_between_chains_fail_unless_nobody_could_see_it(good):
    noise = np.random.default_rng(0).standard_normal(good.draws.share.shape)
    by_chain = np.array([0, 0, 1, 1])[:, None, None, None]
    apart = spoilt(good, share=0.5 + 0.1 * by_chain + 0.03 * noise)
    assert "disagree about the shares (" in repr(diagnose(apart)) and not stable(apart).any()
    close = spoilt(good, share=0.5 + 0.002 * by_chain + 0.0003 * noise)
    assert worst(close.draws.share[..., 0]).r_hat > 1.5 and "the shares" not in " ".join(
        diagnose(close).problems
    )


def test_a_coefficient_that_effects_leaves_out_is_judged(good):
    theta, hidden = good.draws.parameters, np.flatnonzero(~good.terms[0].by_column("is_quoted"))[0]
    coefficients = theta.coefficients.copy()
    coefficients[..., hidden] = 1e-3 * coefficients[..., hidden] + 1e-3 * np.arange(4)[:, None, None]
    found = diagnose(spoilt(good, parameters=replace(theta, coefficients=coefficients)))
    assert "disagree about the coefficients" in repr(found)


def test_a_tail_that_each_chain_visits_once_fails_though_the_bulk_passes():
    draws = np.random.default_rng(0).standard_normal((4, 1000, 1))
    draws[:, 200:250] += 6
    found = worst(draws)
    assert found.r_hat < 1.05 and found.ess > 200 and found.tail_ess < 100 and shortfall(draws) > 1


def test_too_few_kept_draws_are_named_since_more_steps_would_not_help():
    result = fit(sca.SCA(1), random_data(n_items=25), sca.infer.Langevin(draws=10, max_steps=500))
    assert "more draws" in repr(result.diagnose()) and "max_steps" not in repr(result.diagnose())


def test_a_methods_setting_cannot_be_a_distribution():
    with pytest.raises(TypeError, match="energy_error must be a number, not"):
        sca.infer.Langevin(energy_error=dist.LogNormal(0.0, 1.0))
