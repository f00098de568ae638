"""All that only old files need: bringing their contents up to the present format, and their retired formulas.

A fit keeps the formulas that it was made with, also when it is saved again.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import torch

from sca_bayes.backend import reference
from sca_bayes.backend.params import Arrays, LogOdds
from sca_bayes.chance import Chance
from sca_bayes.data.encode.missing import POOL_SHIFTED, POOL_UNSHIFTED
from sca_bayes.data.pairs import PairSpace, contains
from sca_bayes.data.rows import Rows
from sca_bayes.data.ties import Ties
from sca_bayes.observations import Ordinal
from sca_bayes.terms import Cap
from sca_bayes.terms.pairs import Pairs

Contents = dict[str, Any]

_FAR_SCALES = 1000  # what is far out, for a fit that did not record its columns' ranges
_NO_NEAR_MISSES = (
    "This fit was saved by version 0.1, without the non-links that `fit` adds to a sample of them. If its "
    "data came from a list of links, leaving a pair out is only rough. Fit again."
)


def upgrade(version: int, settings: Contents, arrays: Contents, params: Contents, labels: np.ndarray) -> None:
    """In place."""
    settings["run"].pop("unseen_offset", None)
    if version == 1:
        _from_1(settings, arrays, params)
    if version <= 2:
        settings["terms_in_gate"] = True
    if version <= 3:
        _items_from_3(settings, arrays)
        _ties_from_3(settings, arrays, labels)
        _draws_from_3(settings, arrays, params, _terms_from_3(settings, arrays))
    if version <= 4:
        _add_schema(settings)
        settings["pooling"] = POOL_SHIFTED if settings["pools_shifted"] else POOL_UNSHIFTED
        settings["averages_missing_values"] = False
    if "observation" in params and params["observation"].ndim == 3:
        params["observation"] = params["observation"][:, :, None]


def _add_schema(settings: Contents) -> None:
    """Up to version 4, only the names of the rater column and of the layer or time column were saved."""
    rater_column, settings["raters"] = settings.get("raters") or (None, None)
    settings["schema"] = {"raters": rater_column, "group": settings["groups"].pop("heading", None)}


def _from_1(settings: Contents, arrays: Contents, params: Contents) -> None:
    """Version 1 held undirected links, with item effects as its only latents, and no terms."""
    n_items = len(arrays["values"]) if "values" in arrays else len(arrays["indptr"]) - 1
    settings |= {"space": {"n_items": n_items}, "kind": "link", "observation": {}}
    settings |= {"covariates": [], "terms": [], "layouts": []}
    arrays["share"] = params.pop("share")
    if "effects" not in arrays:
        return
    acts = np.repeat([name in settings["effect_names"] for name in ("on_strengths", "on_leak")], 2)
    params["offset_loading"] = params.pop("item_scale")[..., None, None] * acts
    reported = {"item": int(acts.argmax())}
    settings["layouts"] = [{"site": "item_effect_raw", "shape": [], "role": "offsets", "reported": reported}]
    arrays["latents"] = arrays.pop("effects")[..., None]
    if "effect_sd" in arrays:
        arrays["latent_sd"] = arrays.pop("effect_sd")[..., None]


def _items_from_3(settings: Contents, arrays: Contents) -> None:
    for encoder in [settings, *settings.get("modes", [])]:
        encoder |= {"dates": encoder.get("dates"), "warps": encoder.get("warps", {})}
    for name, side in {"lowest": -1, "highest": 1}.items():
        arrays.setdefault(name, arrays["centre"] + side * _FAR_SCALES * arrays["scale"])
    stack, rules = settings.get("stack", {"of": None, "names": []}), settings.get("pair_rules", {})
    settings["groups"] = {"noun": stack["of"], "names": stack["names"]}
    settings["covariate_rules"] = {name: rules[name] for name in ("limits", "often_blank") if name in rules}
    settings["pools_shifted"] = False
    settings["own_features"] = [n for n in range(len(stack["names"])) if f"sheet_{n}_novel" in arrays]
    arrays |= {name.replace("sheet_", "group_"): array for name, array in arrays.items()}


def _ties_from_3(settings: Contents, arrays: Contents, labels: np.ndarray) -> None:
    noun, rate = settings["groups"]["noun"], settings["non_link_rate"]
    if noun is None:
        unobserved = arrays.get("unobserved", np.empty(0, np.int64))
        arrays |= {
            "group_0_rows": arrays["pairs"],
            "group_0_labels": labels,
            "group_0_unobserved": unobserved,
        }
    count, first = len(settings["groups"]["names"]) or 1, int(noun == "wave")
    for n in range(count):
        for old, new in {"rows": "pairs", "labels": "labels", "unobserved": "unknown"}.items():
            arrays[f"ties_{n}_{new}"] = arrays[f"group_{n}_{old}"]
        if f"group_{n}_present" in arrays:
            arrays[f"ties_{n}_present"] = arrays[f"group_{n}_present"] == 1
    own = {"non_link_rate": rate, "pools": settings.get("pair_rules", {}).get("pools_judgements", False)}
    settings["ties"] = [{"class": OldTies.__name__, "settings": own}] * count
    settings["fitted_groups"] = list(range(first, count))  # the first wave was only history
    settings["run"]["rows_caution"] = _NO_NEAR_MISSES if rate < 1 else None
    kind, saved = settings["kind"].capitalize(), settings["observation"]
    if kind == "Ordinal":
        kind, saved = OldOrdinal.__name__, saved | {"gaps": []}
    settings["observation"] = {"class": kind, "settings": saved}
    if (held := arrays.get("held_out_links")) is not None:
        arrays["held_out_links"] = np.pad(held, [(0, 0), (0, 3 - held.shape[1])]) + np.array([0, 0, first])


def _terms_from_3(settings: Contents, arrays: Contents) -> list[int]:
    """Returns the number of columns in each set of terms."""
    noun, space, sets = settings["groups"]["noun"], PairSpace(**settings["space"]), [("", settings)]
    if noun == "layer":
        sets = [(f"layer_{n}_", own) for n, own in enumerate(settings["layer_terms"])]
    elif noun == "wave":
        sets.insert(0, ("none_", {"terms": []}))
    settings["term_sets"], widths = [], []
    for number, (old, own) in enumerate(sets):
        for n, term in enumerate(own["terms"]):
            term["class"] = OldCap.__name__ if term["name"] == "Cap" else term["name"]
            term |= {"links_in_pattern": 1, "is_quoted": True} | term
            arrays[f"table_{number}_{n}"] = arrays.get(f"{old}term_{n}")
        settings["term_sets"].append({"terms": own["terms"], "columns": own.get("term_columns", [])})
        found = {name: arrays.get(f"{old}term_{name}", np.empty(0)) for name in ("centre", "scale")}
        widths.append(width := len(found["scale"]))
        found |= {
            "bounds": np.repeat([[-np.inf], [np.inf]], width, 1),
            "degree_slopes": arrays.get(f"{old}degree_slopes"),
        }
        if (columns := arrays.get(f"{old}cross_fitted", np.empty(0))).size:
            keys, places = np.unique(space.keys(arrays[f"ties_{number}_pairs"]), return_index=True)
            found |= {"fitted_keys": keys, "fitted_columns": columns[places]}
        arrays |= {f"set_{number}_{name}": array for name, array in found.items()}
    return widths


def _draws_from_3(settings: Contents, arrays: Contents, params: Contents, widths: list[int]) -> None:
    """Gives the gate, the loading, the coefficients and the shares their axis of groups."""
    noun, run = settings["groups"]["noun"], settings["run"]

    def by_group(common: np.ndarray, own: np.ndarray | None) -> np.ndarray:
        common = common[:, :, None]
        return common if own is None else np.concatenate([*[common] * (noun == "wave"), own, common], axis=2)

    own_share = arrays.pop("part_share").mT if noun else None
    if own_share is not None and noun == "wave":
        own_share = np.concatenate([own_share, own_share[:, :, -1:]], axis=2)
    arrays["share"] = by_group(arrays["share"], own_share)
    params["strength"] = by_group(params["strength"], params.pop("part_strength").mT if noun else None)
    params["leak"] = by_group(params["leak"], params.pop("part_leak", None))
    if "offset_loading" in params:
        params["offset_loading"] = by_group(params["offset_loading"], params.pop("part_loading", None))
    if "coefficients" in params:
        parts = np.split(params["coefficients"], np.cumsum(widths)[:-1], axis=2)
        parts = [np.pad(part, [(0, 0), (0, 0), (0, max(widths) - part.shape[2])]) for part in parts]
        params["coefficients"] = np.stack(parts + parts[-1:] * (params["leak"].shape[2] - len(parts)), axis=2)
    settings |= {"formula": None, "log_priors": settings.get("log_priors", [])}
    has_terms = settings.get("terms_in_gate", False)
    if has_terms or ("offset_loading" in params and params["offset_loading"].shape[-1] == 4):
        settings["formula"] = {"class": InGate.__name__, "settings": {"has_terms": has_terms}}
        run["has_ratios"] = not has_terms


@dataclass(frozen=True)
class InGate:
    """In place of `log_odds`, where item effects shifted the strengths and the leak, and not the link.

    Their loading has two ends for each. Up to version 2, terms acted there too.
    """

    has_terms: bool

    def __call__(self, params: Arrays, rows: Rows, *wanted: str) -> LogOdds:
        tensors, blocks = params.map(lambda part: torch.tensor(part, dtype=torch.float64)), rows.layout.halves
        of_terms = reference.of_terms(tensors, rows)
        shifts = (reference.of_items(tensors, rows) + self.has_terms * of_terms[:, None]).expand(-1, 2)
        found = []
        for block, d in zip(blocks, reference.distances(tensors, rows, blocks)):
            alike, *gate = reference.causes(tensors, block, d)
            shifted = (Chance.of(each.log_odds + shift) for each, shift in zip(gate, shifts[block.index].T))
            found.append((*reference.through_gate(alike, *shifted), d[:, 0]))
        plain, *others = (reference.in_order(rows, list(each)).numpy() for each in zip(*found))
        return LogOdds(plain, of_terms.numpy() * (not self.has_terms), *others)


@dataclass(frozen=True, eq=False)
class OldTies(Ties):
    """Terms read any pair that a sample of non-links lacked as no tie, held-out pairs included."""

    pools: bool = True  # or else a repeated pair had its first label

    def values(self, pairs: np.ndarray) -> np.ndarray:
        if self.non_link_rate == 1:
            return super().values(pairs)
        keys = self.space.keys(pairs)
        is_unknown = contains(self.unknown, keys) | ~self.is_present(pairs) | (pairs < 0).any(axis=1)
        return np.where(is_unknown, np.nan, contains(self.link_keys, keys))

    @cached_property
    def _listed(self) -> tuple[np.ndarray, np.ndarray]:
        by_pair = pd.Series(self.labels).groupby(self._order[1])
        return self._order[0], (by_pair.mean() if self.pools else by_pair.first()).to_numpy(np.float64)


class OldOrdinal(Ordinal):
    """P(level > j) = σ(sharpness × (P(link) - cut_j))."""

    def named(self, parameters: Any) -> dict[str, Any]:
        return {"level_sharpness": parameters[..., 0], "level_cuts": parameters[..., 1:]}

    def distribution(self, log_odds: torch.Tensor, parameters: Any, rates: Any = 1.0) -> Any:
        sharpness = parameters[..., 0]
        return super().distribution(
            sharpness * log_odds.sigmoid(), sharpness[..., None] * parameters[..., 1:]
        )


class OldCap(Cap):
    """It counted all of a sender's other links."""

    name = "Cap"

    def columns(self, pairs: Pairs) -> dict[str, Any]:
        own = np.nan_to_num(pairs.ties.values(pairs.rows)) > 0
        named = np.diff(pairs.ties.graph.arcs.indptr)[pairs.rows[:, 0]] - own
        return {"others named": named, "at the cap": named >= self.limit}


RETIRED = InGate, OldTies, OldOrdinal, OldCap
