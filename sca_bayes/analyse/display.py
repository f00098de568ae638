"""A fit in a few lines, for the terminal and for notebooks: its reasons, its verdict, and how it was made."""

from html import escape
from typing import Any

import numpy as np
import pandas as pd

from sca_bayes.analyse.components import components, relevance
from sca_bayes.analyse.diagnostics import Diagnosis
from sca_bayes.analyse.effects import append_units, clearest, effects, is_clear
from sca_bayes.analyse.mixing import effects_have_mixed
from sca_bayes.analyse.reasons import n_reasons
from sca_bayes.analyse.words import is_words
from sca_bayes.posterior.posterior import Posterior

_MOST_EFFECTS, _MOST_COLUMNS = 8, 6
_TURN_ON = {"False": "{}=True", "[]": "{}=[sca.terms.Closure(), ...]"}
_LIKELY = 0.05  # a number of reasons that is worth a mention


def facts(posterior: Posterior) -> dict[str, str]:
    run, space, groups = posterior.run, posterior.items.space, posterior.groups
    labels, observation = posterior.rows.labels[: posterior.n_listed], posterior.observation
    sizes = [
        f"{len(rows):,} {name}" for rows, name in zip(posterior.items.seen_by_mode, ["items", "targets"])
    ]
    sizes.append(f"{len(labels):,} {'directed ' * space.directed}{observation.row_noun}s")
    answers = (
        f"{observation.kind} values" if posterior.rows.choice is None else f'of kind "{observation.kind}"'
    )
    sizes.append(f"{np.count_nonzero(labels):,} links" if observation.is_binary else answers)
    if groups.raters is not None:
        sizes.append(f"{len(groups.raters):,} raters")
    if groups.noun:
        sizes.append(f"in {len(groups)} {groups.noun}s: {', '.join(map(str, groups.names))}")
    model = {
        name: f"off; turn on with {_TURN_ON[text].format(name)}"
        if text in _TURN_ON
        else text + "  [from the data]" * (name in run.chosen)
        for name, text in run.model.items()
        if (name != "shift" or space.directed) and text != "from the data"
    }
    return {"method": f"{run.method}, {run.seconds:.1f} s", "training": ", ".join(sizes), **model}


def headline(posterior: Posterior) -> str:
    """Such as "2 reasons (probability 0.71), or 3 (0.26)"."""
    if not posterior.draws.n_components:
        return "a null model, with no components"
    if posterior.draws.role is None:
        return f"{posterior.active().sum()} active components"
    chances = n_reasons(posterior).sort_values(ascending=False, kind="stable")
    (count, chance), *others = chances[chances >= min(_LIKELY, chances.max())].items()
    text = f"{count or 'no clear'} reason{'s' * (count > 1)}"  # type: ignore[operator]
    if not posterior.has_reason_probabilities:
        return f"{text} ({posterior.run.method}'s estimate; chains may find another number)"
    return f"{text} (probability {chance:.2f})" + "".join(f", or {n} ({p:.2f})" for n, p in others)


def doubt_about(posterior: Posterior) -> str:
    """What to call a component that is not stable."""
    return "not converged" if posterior.run.kind == "mcmc" else "the starts disagree"


def _with_interval(mean: float, lower: float, upper: float, form: str) -> str:
    return f"{mean:{form}}" + ("" if pd.isna(lower) else f" ({lower:{form}} to {upper:{form}})")


def _format_shift(row: Any) -> str:
    """A row of `effects`, as a difference, or for a column on a log scale as a ratio."""
    if row.unit != "doubling":
        return _with_interval(row.mean, row.lower, row.upper, "+.3g")
    ratio, lower, upper = (_format_ratio(2**doublings) for doublings in (row.mean, row.lower, row.upper))
    return f"{ratio} times" + ("" if pd.isna(row.lower) else f" ({lower} to {upper})")


def _format_ratio(ratio: float) -> str:
    return f"{float(f'{ratio:.3g}'):,.0f}" if 1e3 <= ratio < 1e9 else f"{ratio:.3g}"


def _reasons(posterior: Posterior) -> pd.DataFrame:
    """A row for each reason and column that matters to it. Words share one row."""
    table, rows = components(posterior).query("active"), []
    used = None if is_words(posterior) else relevance(posterior).query("matters > 0.5")
    shifts = {x.name: _format_shift(x) for x in effects(posterior).query("term == 'Shift'").itertuples()}
    for each in table.itertuples():
        own = [] if used is None else used[used["component"] == each.Index].head(_MOST_COLUMNS).itertuples()
        columns = [(x.column, _with_interval(x.mean, x.lower, x.upper, ".2f")) for x in own]
        if not columns or each.from_features < 0.5:
            named = [(each.top_features, "")] if each.top_features and not columns else []
            columns += named + [("(latent positions)", "")] * (each.from_features < 0.5)
        doubts = [f"a reason with probability {each.is_reason:.2f}"] * (
            posterior.has_reason_probabilities and each.is_reason < 1 - _LIKELY
        )
        doubts += [doubt_about(posterior)] * (pd.notna(each.stable) and not each.stable)
        share = _with_interval(each.share, each.share_lower, each.share_upper, ".0%")
        for number, column in enumerate(columns or [("(no one column)", "")]):
            cells = *column, shifts.get(f"component {each.Index}: {column[0]}", "")
            rows.append(
                ("", "", *cells, "") if number else (str(each.Index), share, *cells, "; ".join(doubts))
            )
    has_ratio = any("times" in text for text in shifts.values())
    heads = [
        "words" if used is None else "column",
        "relevance",
        f"target {'against' if has_ratio else 'less'} source",
    ]
    return pd.DataFrame(
        rows, columns=["reason", f"share of {'choices' if posterior.rows.choice else 'links'}", *heads, ""]
    )


def _effects(posterior: Posterior) -> pd.DataFrame:
    table = effects(posterior).assign(doubt=np.where(effects_have_mixed(posterior), "", "not converged"))
    table = clearest(table[is_clear(table)], _MOST_EFFECTS)
    is_ratio = (table["term"] == "Shift") & (table["unit"] == "doubling")
    values = [
        _format_shift(row) if shows_ratio else _with_interval(row.mean, row.lower, row.upper, ".3g")
        for row, shows_ratio in zip(table.itertuples(), is_ratio)
    ]
    table = table.assign(name=table["name"].where(is_ratio, append_units(table)))
    names = table.iloc[:, : table.columns.get_loc("mean")].fillna("all").astype(str)
    return names.assign(**{"per unit": values, "": table["doubt"]})


def _tables(posterior: Posterior) -> dict[str, pd.DataFrame]:
    band = "" if posterior.is_point else ", with 90% intervals"
    tables = {
        f"Reasons{band}": _reasons(posterior),
        f"Clear effects on the log odds{band}": _effects(posterior),
    }
    return {title: table.loc[:, (table != "").any()] for title, table in tables.items() if len(table)}


def _aligned(table: pd.DataFrame) -> list[str]:
    rows = [list(table.columns), *table.to_numpy().tolist()]
    widths = [max(map(len, column)) for column in zip(*rows)]
    return ["  " + "   ".join(map(str.ljust, row, widths)).rstrip() for row in rows]


def as_text(posterior: Posterior, diagnosis: Diagnosis) -> str:
    lines = [line for title, table in _tables(posterior).items() for line in [f"{title}:", *_aligned(table)]]
    settings = [f"  {name + ': ':<14}{text}" for name, text in facts(posterior).items()]
    return "\n".join(
        [f"SCA fit: {headline(posterior)}", *lines, repr(diagnosis), "How it was fitted:", *settings]
    )


def as_html(posterior: Posterior, diagnosis: Diagnosis) -> str:
    left = 'style="text-align:left"'
    rows = "".join(
        f"<tr><th>{name}</th><td {left}>{escape(text)}</td></tr>" for name, text in facts(posterior).items()
    )
    tables = "".join(
        f"<p>{title}</p>{table.to_html(index=False)}" for title, table in _tables(posterior).items()
    )
    verdict = "<br>".join(map(escape, repr(diagnosis).splitlines()))
    return (
        f"<p><strong>SCA fit: {headline(posterior)}</strong></p>{tables}<p>{verdict}</p>"
        f"<details><summary>How it was fitted</summary><table>{rows}</table></details>"
    )
