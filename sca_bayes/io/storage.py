"""One netCDF file per fit. docs/file-format.md describes it."""

import json
from collections.abc import Sequence
from dataclasses import asdict, fields
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import scipy.sparse as sp
import xarray as xr

from sca_bayes import __version__
from sca_bayes.backend.log_odds import log_odds
from sca_bayes.backend.params import Params
from sca_bayes.data.encode.covariates import CovariateRules
from sca_bayes.data.encode.encoding import Encoded, Encoder
from sca_bayes.data.encode.features import Basis
from sca_bayes.data.groups import Groups
from sca_bayes.data.items import Items
from sca_bayes.data.near_misses import with_added
from sca_bayes.data.pairs import PairSpace
from sca_bayes.data.read.schema import Schema
from sca_bayes.data.ties import Ties
from sca_bayes.data.training import listed_rows
from sca_bayes.io import export, migration, netcdf, saved_ids
from sca_bayes.observations import BY_KIND
from sca_bayes.posterior.draws import Draws
from sca_bayes.posterior.posterior import Posterior, Run
from sca_bayes.priors.latents import LatentLayout
from sca_bayes.terms import BUILT_IN, Term, tabulated
from sca_bayes.terms.checks import fitted_to_training
from sca_bayes.terms.fitted import TermSet
from sca_bayes.terms.grouped import Terms
from sca_bayes.terms.pairs import Pairs

FORMAT_VERSION = 5
_VERSION_KEY = "sca_bayes_format"

Settings = dict[str, Any]
Stored = dict[str, Any]  # arrays by name; None is left out


def save(posterior: Posterior, path: str | PathLike[str]) -> None:
    """Write one netCDF file, atomically, that `load` and ArviZ open. It holds the (N, D) items too.

    Example:
        >>> result.save("fit.nc")
        >>> sca.load("fit.nc").predict(test).equals(result.predict(test))
        True
    """
    rows, formula = posterior.rows, posterior.log_odds
    settings: Settings = {"run": asdict(posterior.run), "fitted_groups": posterior.fitted_groups}
    settings["formula"] = None if formula is log_odds else _described(formula)
    arrays: Stored = {"history": posterior.history, "held_out_links": posterior.held_out_links}
    arrays["calibration"] = posterior.calibration
    if np.ptp(rows.rates) or len(rows) > posterior.n_listed:
        added = rows.take(slice(posterior.n_listed, None))
        arrays |= {"added_pairs": added.pairs, "added_group": added.group, "rates": rows.rates}
    for more_settings, more_arrays in (
        _of_items(posterior.items),
        _of_groups(posterior.groups),
        _of_draws(posterior.draws),
        _of_terms(posterior.terms, posterior.items),
    ):
        settings |= more_settings
        arrays |= more_arrays
    text = json.dumps(settings, default=lambda value: value.item() if hasattr(value, "item") else str(value))
    arrays["settings"] = np.frombuffer(text.encode(), dtype=np.uint8)
    groups = export.basic_groups(posterior, export.brief(posterior)[0])
    groups |= {"sca_fit": _dataset(arrays), "sca_draws": _dataset(posterior.draws.parameters.parts())}
    netcdf.write_groups(groups, {_VERSION_KEY: FORMAT_VERSION, "sca_bayes_version": __version__}, Path(path))


def load(path: Path, terms: Sequence[Term] = ()) -> Posterior:
    attrs, stored = netcdf.read_groups(path)
    version = attrs.get(_VERSION_KEY)
    if version is None:
        raise ValueError(f"{path} is a netCDF file, but not a fit saved by sca_bayes.")
    if version not in range(1, FORMAT_VERSION + 1):
        raise ValueError(
            f"{path} has format version {version}, and this release reads up to {FORMAT_VERSION}. "
            "Upgrade sca_bayes."
        )
    try:
        arrays, params = stored["sca_fit"], stored["sca_draws"]
        settings = json.loads(arrays["settings"].tobytes())
        migration.upgrade(version, settings, arrays, params, stored["observed_data"]["link"])
        items = _items(settings, arrays)
        groups = _groups(settings, arrays, items.space)
        rows = listed_rows(items, groups, settings["fitted_groups"])
        if "rates" in arrays:
            rows = with_added(rows, arrays["added_pairs"], arrays["added_group"], arrays["rates"])
        posterior = Posterior(
            Run(**settings["run"]),
            _draws(settings, arrays, params),
            rows,
            _terms(settings, arrays, items, groups, terms),
            arrays["history"],
            stored.get("sample_stats", {}),
            arrays.get("held_out_links"),
            _made(settings["formula"]) if settings["formula"] else log_odds,
            arrays.get("calibration"),
        )
    except (KeyError, ValueError, TypeError) as error:
        raise netcdf.damaged(path, error) from error
    names = [term.name for term in posterior.terms.sets[-1].terms]
    if strangers := [term.name for term in terms if term.name not in names]:
        raise ValueError(f"The fit in {path} has no term named {strangers[0]}; it has {names}.")
    return posterior


def _dataset(arrays: Stored) -> xr.Dataset:
    present = {name: array for name, array in arrays.items() if array is not None}
    return xr.Dataset({n: ([f"{n}_{axis}" for axis in range(a.ndim)], a) for n, a in present.items()})


def _classes() -> dict[str, Any]:
    return {each.__name__: each for each in (Ties, *BY_KIND.values(), *BUILT_IN.values(), *migration.RETIRED)}


def _described(thing: Any) -> Settings:
    """A dataclass's name, and those of its fields that are plain data."""
    values = {each.name: getattr(thing, each.name) for each in fields(thing)}
    plain = {name: value for name, value in values.items() if isinstance(value, int | float | str | list)}
    return {"class": type(thing).__name__, "settings": plain}


def _made(described: Settings, **more: Any) -> Any:
    return _classes()[described["class"]](**described["settings"], **more)


def _arrays_of(thing: Any, prefix: str) -> Stored:
    values = {each.name: getattr(thing, each.name) for each in fields(thing)}
    return {prefix + name: value for name, value in values.items() if isinstance(value, np.ndarray)}


def _under(arrays: Stored, prefix: str) -> Stored:
    return {name.removeprefix(prefix): array for name, array in arrays.items() if name.startswith(prefix)}


def _of_matrix(matrix: Any, prefix: str) -> Stored:
    if not sp.issparse(matrix):
        return {f"{prefix}values": matrix}
    parts = {"cells": matrix.data, "indices": matrix.indices, "indptr": matrix.indptr}
    return {prefix + name: array for name, array in parts.items()}


def _matrix(arrays: Stored, prefix: str, width: int) -> Any:
    if f"{prefix}values" in arrays:
        return arrays[f"{prefix}values"]
    parts = tuple(arrays[prefix + name] for name in ("cells", "indices", "indptr"))
    return sp.csr_array(parts, (len(parts[2]) - 1, width))


def _of_items(items: Items) -> tuple[Settings, Stored]:
    settings, arrays = items.encoder.to_saved()
    settings |= {
        "ids": saved_ids.to_json(items.ids),
        "space": asdict(items.space),
        "covariates": list(items.covariates),
        "covariate_rules": asdict(items.covariate_rules),
        "cosine": items.basis is not None and items.basis.cosine,
        "pooling": items.pooling,
        "averages_missing_values": items.averages_missing_values,
        "own_features": list(items.by_group),
    }
    stored: Stored = {**arrays, "seen": items.seen, "directions": items.directions}
    for prefix, table in {"": items, **{f"group_{n}_": each for n, each in items.by_group.items()}}.items():
        stored |= {f"{prefix}novel": table.novel.ravel(), **_of_matrix(table.values, prefix)}
    for number, matrix in enumerate(items.covariates.values()):
        stored |= _of_matrix(matrix, f"covariate_{number}_")
    stored |= _of_matrix(items.fitted_imputations, "imputations_")
    return settings, stored | {"basis": items.basis and items.basis.matrix}


def _items(settings: Settings, arrays: Stored) -> Items:
    encoder, ids = Encoder.from_saved(settings, arrays), saved_ids.from_json(settings["ids"])
    space = PairSpace(**settings["space"])

    def table(prefix: str) -> Encoded:
        novel = arrays[f"{prefix}novel"].reshape(len(ids), len(encoder.levels))
        return Encoded(ids, _matrix(arrays, prefix, len(encoder.scale)), novel)

    n_targets = len(ids) - (space.n_sources or 0)
    return Items(
        **table("").fields(),
        space=space,
        encoder=encoder,
        seen=arrays["seen"],
        covariate_rules=CovariateRules(**settings["covariate_rules"]),
        pooling=settings["pooling"],
        averages_missing_values=settings["averages_missing_values"],
        fitted_imputations=_matrix(arrays, "imputations_", len(encoder.scale))
        if _under(arrays, "imputations_")
        else None,
        directions=arrays.get("directions"),
        basis=Basis(arrays["basis"], settings["cosine"]) if "basis" in arrays else None,
        covariates={
            name: _matrix(arrays, f"covariate_{n}_", n_targets)
            for n, name in enumerate(settings["covariates"])
        },
        by_group={number: table(f"group_{number}_") for number in settings["own_features"]},
    )


def _of_groups(groups: Groups) -> tuple[Settings, Stored]:
    settings = {
        "groups": {"noun": groups.noun, "names": saved_ids.to_json(groups.names)},
        "schema": asdict(groups.schema),
        "raters": None if groups.raters is None else saved_ids.to_json(groups.raters),
        "ties": [_described(ties) for ties in groups.ties],
        "observation": _described(groups[0].observation),
    }
    return settings, {
        k: v for n, ties in enumerate(groups.ties) for k, v in _arrays_of(ties, f"ties_{n}_").items()
    }


def _groups(settings: Settings, arrays: Stored, space: PairSpace) -> Groups:
    common, saved = {"space": space, "observation": _made(settings["observation"])}, settings["groups"]
    ties = tuple(
        _made(each, **common, **_under(arrays, f"ties_{n}_")) for n, each in enumerate(settings["ties"])
    )
    raters = None if settings["raters"] is None else saved_ids.from_json(settings["raters"])
    names = saved_ids.from_json(saved["names"]).rename(saved["noun"])
    return Groups(ties, names, Schema.from_json(settings["schema"]), raters)


def _of_draws(draws: Draws) -> tuple[Settings, Stored]:
    settings = {
        "layouts": [asdict(layout) for layout in draws.layouts],
        "sites": list(draws.sites),
        "log_priors": list(draws.log_priors),
        "component_sites": draws.component_sites,
    }
    arrays = {f"log_prior_{number}": array for number, array in enumerate(draws.log_priors.values())}
    arrays |= {f"site_{number}": array for number, array in enumerate(draws.sites.values())}
    return settings, arrays | _arrays_of(draws, "")


def _draws(settings: Settings, arrays: Stored, params: Stored) -> Draws:
    return Draws(
        Params(**params),
        tuple(LatentLayout(**each | {"shape": tuple(each["shape"])}) for each in settings["layouts"]),
        arrays.get("latents"),
        arrays.get("latent_sd"),
        {name: arrays[f"site_{number}"] for number, name in enumerate(settings["sites"])},
        tuple(settings["component_sites"]),
        arrays["share"],
        arrays.get("agreement"),
        {name: arrays[f"log_prior_{number}"] for number, name in enumerate(settings["log_priors"])},
        arrays.get("role"),
    )


def _of_terms(terms: Terms, items: Items) -> tuple[Settings, Stored]:
    described = []
    arrays: Stored = {}
    for number, (own, shared) in enumerate(zip(terms.sets, terms.groups.sharing_terms)):
        pairs = Pairs.of(items, terms.groups, shared[-1], np.empty((0, 2), np.int64))
        saved = [
            tabulated.to_saved(term, names, pairs, bool(items.by_group))
            for term, names in zip(own.terms, own.names)
        ]
        described.append({"terms": [settings for settings, _ in saved], "columns": own.names})
        arrays |= _arrays_of(own, f"set_{number}_") | {
            f"table_{number}_{n}": t for n, (_, t) in enumerate(saved)
        }
    return {"term_sets": described}, arrays


def _terms(settings: Settings, arrays: Stored, items: Items, groups: Groups, given: Sequence[Term]) -> Terms:
    sets, by_name = [], {term.name: term for term in given}
    for number, (saved, shared) in enumerate(zip(settings["term_sets"], groups.sharing_terms)):
        terms = [
            fitted_to_training(by_name[each["name"]], Pairs.in_training(items, groups, shared[-1]))
            if each["name"] in by_name
            else tabulated.from_saved(each, names, arrays.get(f"table_{number}_{n}"), _classes())
            for n, (each, names) in enumerate(zip(saved["terms"], saved["columns"]))
        ]
        sets.append(TermSet(tuple(terms), saved["columns"], **_under(arrays, f"set_{number}_")))
    return Terms(tuple(sets), groups)
