"""One self-contained HTML page about a fit."""

import base64
import io
from collections.abc import Callable
from os import PathLike
from pathlib import Path
from typing import Any

from jinja2 import Environment, PackageLoader
from matplotlib.figure import Figure

from sca_bayes import __version__
from sca_bayes.analyse.curve import curve_names, curve_table, is_bent
from sca_bayes.analyse.display import doubt_about, facts, headline
from sca_bayes.analyse.effects import append_units, clearest, is_clear
from sca_bayes.analyse.goodness_of_fit import MOST_PAIRS
from sca_bayes.analyse.mixing import effects_have_mixed
from sca_bayes.analyse.pairs import component_labels
from sca_bayes.analyse.relevance import has_metrics
from sca_bayes.analyse.sensitivity import ON_BOTH, ON_DATA, ON_PRIOR
from sca_bayes.analyse.words import is_words
from sca_bayes.atomic import replacing
from sca_bayes.errors import require_count
from sca_bayes.plots.checks import convergence, goodness_of_fit
from sca_bayes.plots.effects import curve, effects
from sca_bayes.plots.items import positions
from sca_bayes.plots.raters import raters
from sca_bayes.plots.reasons import evidence, relevance
from sca_bayes.plots.style import brief
from sca_bayes.plots.weights import layers
from sca_bayes.result import Result

_LINKS = 25
_EFFECTS = 30
_COLUMNS = 15
_MAPS = 2
_CURVES = 4
_SURPRISES = 10
_RATERS = 40


def write_report(result: Result, path: str | PathLike[str], *, networks: int = 40) -> None:
    """Write a page of reasons, diagnostics, effects, checks, likely links and scores from `with_scores`.

    Args:
        networks: how many to simulate for `Result.goodness_of_fit`, the slowest part. 0 leaves it out.
    """
    require_count("networks", networks, minimum=0)
    posterior, scores = result.posterior, result.held_out_scores
    environment = Environment(loader=PackageLoader("sca_bayes.plots", ""), autoescape=True, trim_blocks=True)
    environment.filters["brief"] = brief
    page = environment.get_template("report.html").render(
        facts=facts(posterior),
        diagnosis=result.diagnose(),
        has_intervals=not posterior.is_point,
        is_binary=posterior.observation.is_binary,
        is_choice=posterior.rows.choice is not None,
        is_judged=posterior.groups[0].is_judged,
        directed=posterior.items.space.directed,
        uses_graph=posterior.terms.uses_graph,
        noun=posterior.groups.noun,
        scores=None if scores is None else scores.dropna().to_dict(),
        convergence=_picture(convergence, result, 2.6),
        version=__version__,
        **_components(result),
        **_effects(result),
        **_raters(result),
        **_doubts(result),
        **(_checks(result, networks) | _links(result) if posterior.rows.choice is None else {}),
    )
    with replacing(Path(path)) as temporary:
        temporary.write_text(page, encoding="utf-8")


def _picture(plot: Callable[..., Any], subject: Any, height: float, **options: Any) -> str:
    figure, png = Figure(figsize=(6.5, height), layout="constrained"), io.BytesIO()
    plot(subject, ax=figure.subplots(), **options)
    figure.savefig(png, format="png", dpi=150)
    return base64.b64encode(png.getvalue()).decode()


def _components(result: Result) -> dict[str, Any]:
    posterior, table = result.posterior, result.components()
    active = table.assign(unstable=~table["stable"].fillna(True))[table["active"]]
    has_columns = len(active) and has_metrics(posterior) and not is_words(posterior)
    used = dict(list(result.relevance().query("matters > 0.5").groupby("component"))) if has_columns else {}
    colours = {k: own["column"].iloc[0] for k, own in used.items() if not posterior.items.space.two_mode}
    height = 1.2 + min(len(posterior.items.encoder.columns), _COLUMNS) * (0.2 + 0.06 * len(active))
    return {
        "headline": headline(posterior),
        "doubt": doubt_about(posterior),
        "components": list(active.itertuples()),
        "used": {k: list(own.head(_COLUMNS).itertuples()) for k, own in used.items()},
        "is_words": is_words(posterior),
        "n_offered": len(table),
        "layers": posterior.groups.noun and _picture(layers, result, 1.5 + 0.5 * len(active)),
        "has_stability": table["stable"].notna().any(),
        "relevance": used and _picture(relevance, result, max(height, 1 + 0.45 * len(active)), top=_COLUMNS),
        "maps": [
            _picture(positions, result, 4.2, component=k, groups=colours.get(k)) for k in active.index[:_MAPS]
        ],
    }


def _raters(result: Result) -> dict[str, Any]:
    if (names := result.posterior.groups.raters) is None:
        return {}
    count, habits = result.posterior.active().sum(), result.raters(of="habits")
    height = 1.2 + min(len(names), _RATERS) * (0.1 + 0.035 * count)
    return {
        "raters": count > 1 and _picture(raters, result, height, top=_RATERS),
        "habits": list(
            habits.groupby("habit", sort=False)["mean"].agg(["median", "min", "max"]).itertuples()
        ),
    }


def _effects(result: Result) -> dict[str, Any]:
    posterior, table = result.posterior, result.effects()
    table = table.assign(
        name=append_units(table), is_clear=is_clear(table), has_mixed=effects_have_mixed(posterior)
    )
    ratio, n_terms = posterior.observation.ratio_name, int((table["term"] != "Shift").sum())
    height, last = 1.0 + 0.22 * min(n_terms, _EFFECTS), posterior.groups.usual[-1]
    names = [] if "layer" in table else curve_names(posterior, last)
    bent = [name for name in names if is_bent(curve_table(posterior, last, name, 0.9))][:_CURVES]
    return {
        "effects": list(clearest(table, _EFFECTS).rename(columns={ratio: "ratio"}).itertuples()),
        "n_effects": len(table),
        "ratio_name": table[ratio].notna().any() and ratio.replace("_", " "),
        "effects_picture": n_terms and _picture(effects, result, height, top=_EFFECTS),
        "curves": [_picture(curve, result, 2.8, name=name) for name in bent],
    }


def _doubts(result: Result) -> dict[str, Any]:
    posterior = result.posterior
    table = result.sensitivity() if posterior.draws.log_priors and posterior.run.kind == "mcmc" else None
    names: dict[str | None, list[str]] = {ON_DATA: [], ON_BOTH: [], ON_PRIOR: [], None: []}
    for name, verdict in [] if table is None else zip(table["name"], table["verdict"]):
        names[verdict if verdict in names else None].append(name)
    can_judge = posterior.observation.is_binary and not posterior.is_point
    return {
        "n_sensitivities": 0 if table is None else len(table),
        "needs_chains": posterior.run.kind == "independent",
        "rests_on": list(names.values()),
        "surprises": list(result.surprising_links(_SURPRISES).itertuples()) if can_judge else [],
    }


def _checks(result: Result, networks: int) -> dict[str, Any]:
    if not networks or result.posterior.n_listed > MOST_PAIRS:
        return {"networks": networks, "checks": None}
    table = result.goodness_of_fit(networks)
    misses = (table["observed"] < table["lower"]) | (table["observed"] > table["upper"])
    return {
        "networks": networks,
        "checks": _picture(goodness_of_fit, table, 0.9 + 0.27 * len(table)),
        "misses": table.index[misses].tolist(),
        "check_notes": table.attrs["notes"],
    }


def _links(result: Result) -> dict[str, Any]:
    links, labels = result.top_links(_LINKS), component_labels(result.posterior)
    reasons = [
        [(labels[k], chance) for k, chance in row.nlargest(2).items() if chance > 0.2 or chance == row.max()]
        for _, row in result.explain(links)[list(labels)].iterrows()
    ]
    return {
        "has_held_out": result.posterior.held_out_links is not None,
        "links": list(zip(links.rename(columns={"probability": "mean"}).itertuples(), reasons)),
        "evidence": len(links) and _picture(evidence, result, 4.2, pair=links.head(1), top=9),
    }
