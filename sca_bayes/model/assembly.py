"""From a model's settings and training data to its Pyro program."""

from dataclasses import replace
from typing import Any

from sca_bayes.backend.likelihood import Likelihood
from sca_bayes.data.encode.features import Features
from sca_bayes.data.groups import Groups
from sca_bayes.data.rows import Rows
from sca_bayes.data.training import with_directions
from sca_bayes.errors import require_memory, setting
from sca_bayes.model import defaults, variation
from sca_bayes.model.joint_prior import JointPrior
from sca_bayes.model.prior_checks import check_prior
from sca_bayes.model.program import Program
from sca_bayes.priors import ItemEffects, Positions, RaterEffects, Shift
from sca_bayes.terms.grouped import Terms
from sca_bayes.terms.pairs import Pairs


def assemble(model: Any, rows: Rows, groups: Groups, device: str = "cpu") -> tuple[Any, Program]:
    """The model with every default settled, and its program."""
    model, rows = settled(model, rows, groups)
    items, observation = rows.items, groups[0].observation
    terms, columns = Terms.fit(model.terms, rows.compared, groups, bool(model.item_effects))
    prior = JointPrior(
        model.n_components,
        model.metric,
        model.gate,
        model.bias,
        model.decay,
        model.shift or None,
        tuple(latent for latent in (model.positions, model.item_effects) if latent),
        terms,
        observation,
        Features(items.encoder, items.seen_values),
        items.space,
        _variation(model, groups),
    )
    if (basis := check_prior(prior)) is not None:
        if model.shift:
            raise ValueError(
                "A shift is in the units of columns, which a metric in a basis, such as Spectral, lacks."
            )
        items = replace(items, basis=basis)
    if len(terms.quoted) == 1:
        model = model.replace(terms=terms.sets[-1].terms)
    likelihood = Likelihood(replace(rows, items=items).with_columns(columns), observation, device)
    return model, Program(prior, likelihood, enumerate_latents=False)


def _variation(model: Any, groups: Groups) -> variation.Variation:
    if groups.raters is None:
        return variation.BY_NOUN[groups.noun](len(groups))
    effects = model.rater_effects or RaterEffects(0.0, 0.0)
    return variation.AmongRaters(len(groups.raters), effects, groups[0].observation)


def settled(model: Any, rows: Rows, groups: Groups) -> tuple[Any, Rows]:
    """The model with every default chosen, and the rows with what its terms need."""
    if model.terms != ():
        rows = replace(rows, items=with_directions(rows.items))
    items = rows.items
    count = defaults.components(items, groups) if model.n_components is None else model.n_components
    has_features = bool(items.encoder.columns)
    per_component = 16 * len(items.encoder.names) + 50_000  # the second part is for a block of pairs
    require_memory(count * per_component, f"{count:,} components", "Offer fewer; ten is usually enough.")

    def part(name: str, make: Any, is_default: bool) -> Any:
        given = getattr(model, name)
        wanted = is_default if given is None else given
        return make() if wanted is True else wanted

    terms, positions = (
        model.terms,
        part("positions", Positions, count > 0 and defaults.positions(items, groups)),
    )
    if terms is None:
        terms = defaults.terms(items, groups, bool(positions))
    if not model.graph_terms and not groups.in_time:
        terms = [term for term in terms if not term.uses_graph]
    is_rated = groups.raters is not None or model.rater_effects
    chosen = model.replace(
        n_components=count,
        metric=model.metric or (defaults.metric(items) if count and has_features else None),
        decay=model.decay or (defaults.decay(groups) if count else 1.0),
        item_effects=part("item_effects", ItemEffects, defaults.item_effects(items)),
        positions=positions,
        shift=part("shift", Shift, count > 0 and defaults.shift(items)),
        terms=terms,
        rater_effects=part("rater_effects", RaterEffects, groups.raters is not None) if is_rated else None,
    )
    _refuse_nonsense(chosen, Pairs.in_training(items, groups, len(groups) - 1))
    return chosen, rows


def _refuse_nonsense(model: Any, pairs: Pairs) -> None:
    encoder = pairs.items.encoder
    if not encoder.columns and (model.metric or (model.n_components and not model.positions)):
        raise ValueError(
            "The items have no features, so components need positions and no metric. "
            "Use "
            + setting("positions", True, "SCA(positions=True)")
            + ", or "
            + setting("n_components", 0, "SCA(0)")
            + " for no components."
        )
    if model.shift and not pairs.directed:
        raise ValueError(
            "A shift needs pairs with a direction; make the data with " + setting("directed", True) + "."
        )
    if model.shift and len(encoder.columns) == len(encoder.levels):
        raise ValueError("A shift needs a column of numbers, and the items have none.")
    if model.rater_effects and pairs.groups.raters is None:
        raise ValueError(
            "rater_effects needs to know who judged; make the data with " + setting("raters") + "."
        )
    for term in model.terms:
        if term.uses_graph and pairs.ties.is_judged:
            raise ValueError(
                f"The term {term.name} makes no sense here: it reads a network, and "
                f"{'triplets' if pairs.ties.choice else 'answers from several raters'} do not form one."
            )
        if cause := term.why_unsuitable(pairs):
            raise ValueError(f"The term {term.name} makes no sense here: " + cause + ".")
