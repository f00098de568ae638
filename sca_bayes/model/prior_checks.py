"""The checks on a model that a trial run of its prior makes possible."""

import torch
from pyro import poutine, validation_enabled

from sca_bayes.backend import reference
from sca_bayes.data.encode.features import Basis
from sca_bayes.data.groups import COMMON
from sca_bayes.errors import some
from sca_bayes.isolation import alone
from sca_bayes.model.joint_prior import JointPrior
from sca_bayes.model.program import Program

_TRIALS = 3  # a prior may go wrong on some draws only


def check_prior(prior: JointPrior) -> Basis | None:
    """Draw from the prior with every check on, and return its metric's basis."""
    with alone(0), validation_enabled(True), torch.no_grad():
        for _ in range(_TRIALS):
            _check_sites(prior)
        if prior.metric is None:
            return None
        first, second = (prior.metric.sample(prior.n_components, prior.features) for _ in range(2))
    if first.basis is None or second.basis is None:
        return None
    if not torch.equal(first.basis, second.basis):
        raise ValueError(
            f"{type(prior.metric).__name__}.sample has a basis that varies; expected a constant."
        )
    return Basis(first.basis.numpy(), first.cosine)


def _check_sites(prior: JointPrior) -> None:
    """Everything that varies must come from a sample site, or no method would infer it."""
    try:
        trace = poutine.trace(prior.sample_shared).get_trace()
    except TypeError as error:
        if "object is not callable" in str(error):
            raise TypeError(f"{error}. pyro.sample expects pyro.distributions, not torch's.") from error
        raise
    if trace.param_nodes:
        raise ValueError(
            f"The prior has the pyro.param {some(trace.param_nodes)}, which no method trains; expected "
            "pyro.sample with a prior of its own, or a constant."
        )
    for name, value in poutine.replay(prior.sample_shared, trace)().parts().items():
        if not torch.equal(value, trace.nodes["_RETURN"]["value"].parts()[name]):
            raise ValueError(
                f"The prior's {name} is random outside its sample sites; expected pyro.sample(name, "
                "distribution) in place of distribution.sample()."
            )


def check_possible(program: Program) -> None:
    """With a strength of 1, items that a component cannot tell apart must link."""
    with alone(0), torch.no_grad():
        first, second = (program.prior.sample_shared().strength[COMMON] for _ in range(2))
        if not (program.prior.observation.is_binary and (is_sure := (first == 1) & (second == 1)).any()):
            return
        rows, params = program.likelihood.rows, program.sample_prior()
    for block, d in zip(rows.layout.blocks, reference.distances(params, rows, rows.layout.blocks)):
        must_link = (d[is_sure] == 0).any(0).all(0).numpy()
        if len(bad := block.index[must_link & (rows.labels[block.index] == 0)]):
            a, b = rows.items.ids[rows.pairs[bad[0]]]
            raise ValueError(
                f"The pair ({some([a, b])}) is not linked, but its items are identical in the features "
                "that a component sees, and under OR such items always link. Use gate=priors.NoisyOR()."
            )
