"""A loaded network, before its non-links are sampled."""

from dataclasses import KW_ONLY, dataclass
from typing import Any, Literal

import numpy as np
import pandas as pd

from sca_bayes.data.pair_data import NonLinks, PairData


@dataclass(frozen=True, eq=False, repr=False)
class Network:
    """Items and the links between them.

    Attributes:
        features: (N, D) DataFrame, array or sparse matrix.
        links: (L, 2) ids, each link once. With `values`, every pair that has one, zeros included.
        about: (N, ...) facts that are not features, such as titles, indexed by id.
        credit: whom to cite.
        feature_names: (D,) names, where `features` is not a DataFrame.
        directed: whether a link runs from its first item to its second.
        covariates: numbers about pairs, by name, each a square DataFrame indexed by id.
        targets: a DataFrame of a second kind of item; then a link is (item, target).
        values: (L,) counts or ratings, or None for plain links.
        kind: what `values` are, as `PairData.from_values` names it.
    """

    features: Any
    links: np.ndarray
    about: pd.DataFrame
    credit: str
    feature_names: list[str] | None = None
    _: KW_ONLY
    directed: bool = False
    covariates: dict[str, pd.DataFrame] | None = None
    targets: pd.DataFrame | None = None
    values: np.ndarray | None = None
    kind: Literal["count", "rating", "ordinal"] = "count"

    def __repr__(self) -> str:
        tables = {"items": self.features, "targets": self.targets}
        sizes = [
            f"{t.shape[0]:,} {name} × {t.shape[1]:,} columns" for name, t in tables.items() if t is not None
        ]
        noun = ("directed " if self.directed else "") + ("link" if self.values is None else self.kind)
        return f"Network({', '.join(sizes)}, {len(self.links):,} {noun}s. {self.credit})"

    def pair_data(self, non_links_per_link: NonLinks = None, seed: int = 0) -> PairData:
        """The L links and the non-links, as `PairData.from_links` makes them.

        A network with `values` gives all of them, and nothing is sampled.
        """
        options: dict[str, Any] = {
            "ids": None if isinstance(self.features, pd.DataFrame) else self.about.index,
            "feature_names": self.feature_names,
            "directed": self.directed,
            "covariates": self.covariates,
            "targets": self.targets,
        }
        if self.values is not None:
            return PairData.from_values(self.features, self.links, self.values, kind=self.kind, **options)
        return PairData.from_links(self.features, self.links, non_links_per_link, seed, **options)


@dataclass(frozen=True, eq=False, repr=False)
class Networks:
    """Several networks on the same items: layers, or waves.

    Attributes:
        features: an (N, D) DataFrame.
        links: each network's (L, 2) ids, by its name or its time.
        credit: whom to cite.
        are_waves: whether they are one relation at several times.
        directed: whether a link runs from its first item to its second.
        unobserved: by the same names, (U, 2) pairs that are neither links nor non-links.
    """

    features: pd.DataFrame
    links: dict[Any, np.ndarray]
    credit: str
    _: KW_ONLY
    are_waves: bool = False
    directed: bool = False
    unobserved: dict[Any, np.ndarray] | None = None

    def __repr__(self) -> str:
        counts = ", ".join(f"{name}: {len(links):,}" for name, links in self.links.items())
        size = "{:,} items × {:,} columns".format(*self.features.shape)
        noun = "wave" if self.are_waves else "layer"
        return f"Networks({size}; {'directed ' * self.directed}links by {noun}, {counts}. {self.credit})"

    def pair_data(self, non_links_per_link: NonLinks = None, seed: int = 0) -> PairData:
        """The L links and the non-links, as `PairData.from_layers` or `from_waves` makes them."""
        make = PairData.from_waves if self.are_waves else PairData.from_layers
        return make(
            self.features,
            self.links,
            non_links_per_link,
            seed,
            directed=self.directed,
            unobserved=self.unobserved,
        )
