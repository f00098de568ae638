"""Whether to trust a fit, in plain words."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from sklearn.metrics import roc_auc_score

from sca_bayes.analyse.components import stable
from sca_bayes.analyse.mixing import watched
from sca_bayes.data.ties import Ties
from sca_bayes.infer.mcmc.convergence import R_HAT_LIMIT, ess_needed, worst
from sca_bayes.infer.mcmc.langevin import FEWEST_STEPS
from sca_bayes.posterior.posterior import Posterior
from sca_bayes.predict import evaluation
from sca_bayes.terms import OtherLayers

_LEAST_AUC = 0.6  # on training pairs, where even noise scores a little above 0.5


@dataclass(frozen=True, repr=False)
class Diagnosis:
    """The verdict on a fit.

    Attributes:
        problems: what is wrong and what to try; empty if nothing is.
        notes: what these checks cannot show.
        figures: scalars by name. Chains have `max_r_hat`, `min_ess` and `min_tail_ess`, over all that
            the verdict covers; `divergences`; and `metric_r_hat`, over the active components' relevance.
    """

    problems: list[str]
    notes: list[str]
    figures: dict[str, float]
    _converged: bool

    @property
    def ok(self) -> bool:
        """Whether no check failed."""
        return not self.problems

    @property
    def _verdict(self) -> str:
        passed = "No problems found" if "min_ess" in self.figures else "The optimiser converged"
        return passed if self.ok else "Do not trust this fit as it is"

    def __repr__(self) -> str:
        figures = ", ".join(
            f"{name} {value:,.{3 if name.endswith('r_hat') else 0}f}" for name, value in self.figures.items()
        )
        return "\n".join(
            [f"{self._verdict} ({figures}).", *(f"- {line}" for line in self.problems), *self.notes]
        )


def diagnose(posterior: Posterior) -> Diagnosis:
    run, is_active = posterior.run, posterior.active()
    problems: list[str] = []
    notes: list[str] = []
    figures = {"active_components": float(is_active.sum())}
    if run.kind == "mcmc":
        _check_chains(posterior, problems, notes, figures)
        if not posterior.runs.any():
            notes.append("One chain cannot show a missed mode; run two or more.")
    else:
        figures["iterations"] = float(len(posterior.history))
        notes.append(
            "This is one estimate, with no intervals. The default method gives them."
            if posterior.is_point
            else "The intervals come from an approximation. Nothing here can check them; chains can."
        )
    notes += [*run.cautions, *_stability(posterior, figures)]
    if "n_components" in run.chosen and is_active.size and is_active.all():
        notes.append(f"All {len(is_active)} components are reasons, so there may be more; offer more to see.")
    if posterior.is_pseudo and not posterior.is_point:
        notes.append(
            "With graph terms, probabilities and intervals are for a pair given the rest of the network. "
            "Their own coefficients' intervals are widened for that, roughly."
        )
    converged = run.converged and not problems
    if not run.converged:
        problems.append(
            "The fit stopped before it converged. Allow it longer: max_steps for SVI, "
            "max_iterations for EM and MAP."
        )
    problems += [
        f"The site {name!r} has collapsed towards zero. If it is a scale, the hierarchy is centred and has "
        "no mode: sample standardised values and multiply them by the scale, or use the default method."
        for name in run.collapsed_sites
    ]
    if any(isinstance(term, OtherLayers) for term in posterior.terms.every) and not posterior.is_point:
        notes.append(
            "Layers read each other, so a pair's chance is given its ties in the other layers. An odds ratio "
            "between layers is an association, and intervals from different layers do not combine."
        )
    _check_signal(posterior, problems, notes)
    return Diagnosis(problems, notes, figures, converged)


def _stability(posterior: Posterior, figures: dict[str, float]) -> list[str]:
    if (is_stable := stable(posterior)) is None:
        return []
    figures["stable_components"] = float(is_stable.sum())
    if not (unstable := np.flatnonzero(posterior.active() & ~is_stable).tolist()):
        return []
    runs = posterior.run.runs_noun
    return [
        f"The {runs} do not agree about components {unstable}, so their shares and relevance are rough. "
        f"Stable components: {np.flatnonzero(is_stable).tolist() or 'none'}. Predictions pool all the {runs}."
    ]


def _check_signal(posterior: Posterior, problems: list[str], notes: list[str]) -> None:
    if not posterior.draws.n_components:
        return
    has_features = bool(posterior.items.encoder.columns)
    if has_features and posterior.active().any() and _auc(posterior, with_network=False) >= _LEAST_AUC:
        return
    has_more = posterior.terms.width or posterior.draws.parameters.position_scale is not None
    if has_more and _auc(posterior, with_network=True) >= _LEAST_AUC:
        if posterior.is_pseudo and not posterior.active().any():
            notes.append(
                "Graph terms, which read the rest of the network, explain these links and leave no reason to "
                "find. To ask why items link, fit SCA(graph_terms=False)."
            )
        elif has_features:
            advice = ", or fit graph_terms=False" * posterior.is_pseudo
            notes.append(
                f"The components' features add little; see effects() for what explains the links{advice}."
            )
    elif has_features:
        problems.append(
            "The features hardly tell links from non-links, so the reasons mean little. Check that they are "
            "relevant, or try more pairs or more restarts."
        )
    else:
        problems.append("Nothing but popularity tells links from non-links, so the reasons mean little.")


def _auc(posterior: Posterior, with_network: bool) -> float:
    return max(_auc_of(posterior, group, with_network) for group in posterior.fitted_groups)


def _auc_of(posterior: Posterior, group: int, with_network: bool) -> float:
    """On training pairs, with every item's popularity forgotten; or its positions and graph terms too."""
    ties, theta = posterior.groups[group], posterior.draws.parameters
    sides, weights = _split_by_label(ties)
    chosen = np.concatenate([side[:: -(-len(side) // 1000)] for side in sides])
    theta = replace(theta, offset_loading=None)
    if not with_network:
        kept = (
            None if theta.coefficients is None else theta.coefficients * ~posterior.terms.mask("uses_graph")
        )
        theta = replace(theta, position_scale=None, coefficients=kept)
    reduced = replace(posterior, draws=replace(posterior.draws, parameters=theta))
    mean = evaluation.mean(reduced, posterior.ask(ties.pairs[chosen], group), 100)
    return float(roc_auc_score(np.isin(chosen, sides[1]), mean, sample_weight=weights[chosen]))


def _split_by_label(ties: Ties) -> tuple[list[np.ndarray], np.ndarray]:
    """Return the indices of the pairs with low and with high labels, and (P,) weights for the AUC.

    With raters, a label is high if it exceeds its rater's mean. The weights give each rater equal totals
    in the two classes, so that raters' offsets do not affect the AUC.
    """
    if ties.raters is not None:
        by_rater = pd.Series(ties.labels, dtype=float).groupby(ties.raters)
        is_high = ties.labels > by_rater.transform("mean")
        high_fraction = is_high.groupby(ties.raters).transform("mean")
        weights = (is_high - high_fraction).abs().to_numpy()  # 0 for a rater whose labels are all equal
        if weights.any():
            return [np.flatnonzero((is_high == label) & (weights > 0)) for label in (0, 1)], weights
    sides = [np.flatnonzero(ties.is_tie == label) for label in (0, 1)]
    if not all(map(len, sides)):  # counts with no zero: tell the larger from the smaller
        sides = np.array_split(np.argsort(ties.labels, kind="stable"), 2)
    return sides, np.ones(len(ties.labels))


def _check_chains(
    posterior: Posterior, problems: list[str], notes: list[str], figures: dict[str, float]
) -> None:
    by_kind, steps, n_chains = watched(posterior), posterior.run.steps, len(np.unique(posterior.runs))
    found = {name: worst(values) for name, values in by_kind.items() if np.ptp(values, axis=(0, 1)).any()}
    found = found or {"predictions": worst(by_kind["predictions"])}
    r_hats, bulk, tails = zip(*found.values())
    longer = "Ask for more draws"
    if steps and len(posterior.draws) >= 2 * ess_needed(n_chains):  # with fewer, no length would do
        longer = f"Run them longer, as with Langevin(max_steps={max(4 * steps, FEWEST_STEPS)})"
    figures |= {"max_r_hat": max(r_hats)} if n_chains > 1 else {}
    figures |= {"min_ess": min(bulk), "min_tail_ess": min(tails)} | ({"steps": float(steps)} if steps else {})
    if n_chains > 1 and "relevance" in found:
        figures["metric_r_hat"] = found["relevance"].r_hat
    apart = [name for name, each in found.items() if n_chains > 1 and not each.r_hat <= R_HAT_LIMIT]
    thin = [name for name, each in found.items() if min(each.ess, each.tail_ess) < ess_needed(n_chains)]
    if apart:
        problems.append(
            f"The chains disagree about the {', '.join(apart)} (R-hat {max(r_hats):.3g}, above "
            f"{R_HAT_LIMIT}), perhaps because they are in different modes. {longer}, offer fewer components, "
            "or use a tighter prior."
        )
    if thin:
        problems.append(
            f"For the {', '.join(thin)}, the chains hold as little as {min(*bulk, *tails):.0f} "
            f"independent draws' worth (ESS), under {ess_needed(n_chains)}.{'' if apart else f' {longer}.'}"
        )
    if passed := [name for name in found if name not in apart + thin]:
        notes.append(f"The chains passed their checks on the {', '.join(passed)}.")
    if "diverging" in posterior.sample_stats:
        figures["divergences"] = float(posterior.sample_stats["diverging"].sum())
        if figures["divergences"]:
            advice = "Lower energy_error, to 0.01 say" if steps else "Raise target_accept, to 0.998 say"
            problems.append(
                f"{figures['divergences']:.0f} of {len(posterior.draws):,} transitions diverged, so part "
                f"of the posterior may be missed. {advice}."
            )
