"""What a user gives for layers or waves, as the ties and the table of items of each."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from itertools import chain
from typing import Any, Self

import numpy as np
import pandas as pd

from sca_bayes.data.groups import Groups
from sca_bayes.data.read.attributed_graphs import check_direction
from sca_bayes.data.read.edge_tables import GROUP_COLUMNS, edge_table, read_answers, require_link_rows
from sca_bayes.data.read.ends import Ends
from sca_bayes.data.read.frames import plain
from sca_bayes.data.read.links import Listed, non_link_rate, read_ties, with_non_links
from sca_bayes.data.read.missing_ids import find_missing
from sca_bayes.data.read.pair_tables import ENDPOINT_HEADERS, PairTable
from sca_bayes.data.read.schema import (
    Schema,
    add_index_columns,
    describe_columns,
    find_column,
    require_column,
    select_columns,
)
from sca_bayes.data.read.spelling import first_cell, normalize_names, warn_of_twins
from sca_bayes.data.read.tables import as_table
from sca_bayes.data.read.times import Timing
from sca_bayes.data.read.wave_spacing import require_even_spacing
from sca_bayes.errors import DataWarning, setting, some, warn

_MOST_WAVES, _FEW_WAVES = 200, 20  # more times are events; so are over a few with a row or two each
_PARAMETERS = {"layer": "layer", "wave": "time"}  # that name the column of each


@dataclass(frozen=True)
class Given:
    """By name, each network's links and its unobserved pairs, in whatever form they came."""

    noun: str
    links: dict[Any, Any]
    unobserved: dict[Any, Any]
    answers: dict[Any, pd.Series]  # of the rows, where the links came in one table
    timing: Timing
    columns: Any  # the id columns that the user named, or None
    schema: Schema  # without the id columns, if the links came in several tables

    @classmethod
    def read(cls, noun: str, links: Any, unobserved: Any, column: Any, timing: Timing, columns: Any) -> Self:
        answers: dict[Any, pd.Series] = {}
        is_dict, schema = isinstance(links, Mapping) and not hasattr(links, "adjacency"), Schema()
        if timing.period is not None and (is_dict or timing.order is not None):
            raise ValueError(setting("period") + " is for a table of timed events, and not for named waves.")
        if not is_dict:
            if hasattr(links, "adjacency"):
                links, columns = edge_table(links), ENDPOINT_HEADERS[0]
            links, unobserved, answers, schema = _split(noun, links, unobserved, column, timing, columns)
        elif keys := list(links):
            if (groups := _groups(noun, pd.Series(keys, name="keys"), timing)).duplicated().any():
                raise ValueError(f"Two of the keys {some(keys, 10)} are the same {noun}.")
            _check_spacing(noun, groups, timing)
            links = {keys[place]: links[keys[place]] for place in groups.argsort()}
            if (label := _find_group_column(noun, unseen := _convert_table(unobserved), column)) is not None:
                unobserved = _group_rows(unseen.drop(columns=label), unseen[label].to_numpy())
        else:
            raise ValueError(f"There are no {noun}s.")
        if not isinstance(unobserved, Mapping):
            unobserved = {} if unobserved is None else dict.fromkeys(links, unobserved)
        unobserved = timing.by_waves(unobserved, list(links))
        if strangers := [name for name in unobserved if name not in links]:
            raise ValueError(
                f"unobserved has {some(strangers)}, but the {noun}s are {some(list(links), 10)}."
            )
        return cls(noun, links, dict(unobserved), answers, timing, columns, schema)

    def groups(
        self, features: Any, per_link: Any, seed: int, options: dict[str, Any]
    ) -> tuple[Groups, list[Ends], bool]:
        """Also the table, or one before each wave and one after; and whether links alone name the items."""
        listed = self._listed(options["directed"], options["targets"] is not None)
        ends, present, is_gathered = self._items(features, list(chain(*listed.values())), options)
        read = []
        for name, is_there in zip(self.links, present):
            with self.about(name):
                where = f" in {self.noun} {some([name])}" if self.timing.period is None else None
                read.append(read_ties(*listed[name], ends[0], options["drop_unknown"], where, is_there))
        # The first two waves are never held out, so a later wave has no say in the training sample.
        rate = non_link_rate(per_link, read, read[:2] if self.noun == "wave" else read)
        rngs = np.random.default_rng(seed).spawn(len(read))
        ties = tuple(replace(with_non_links(each, rate, rngs[n]), salt=n) for n, each in enumerate(read))
        names = pd.Index(list(self.links), tupleize_cols=False, name=self.noun)
        schema = self.schema if self.schema.group else next(iter(listed.values()))[0].schema
        return Groups(ties, names, schema), ends, is_gathered

    def _items(
        self, features: Any, listed: list[Listed], options: dict[str, Any]
    ) -> tuple[list[Ends], list[Any], bool]:
        targets, ids, pairs = options["targets"], options["ids"], [each.pairs for each in listed]
        if _is_by_wave(targets):
            raise TypeError("targets must be one table. Mark the pairs of an absent target as unobserved.")
        if _is_by_wave(features):
            if self.noun == "layer":
                raise TypeError(
                    "Layers share one table of items. Mark the pairs that a layer lacks as unobserved."
                )
            known, present = _known_tables(features, self, ids)
            ends = Ends.of(known[0], targets, options["directed"], None, options["feature_names"], pairs)
            present = [
                np.pad(each, (0, ends.space.n_items - len(each)), constant_values=True) for each in present
            ]
            return [replace(ends, table=as_table(table)) for table in known], present, False
        named = [each for each in (self._nodes(), *(each.ids for each in listed)) if each is not None]
        if features is None and ids is None and named:
            linked = [pd.Index(end) for each in pairs if len(each) for end in each.T[: 1 + (targets is None)]]
            ids = named[0].append([*named[1:], *linked]).unique()
        ends = Ends.of(features, targets, options["directed"], ids, options["feature_names"], pairs)
        return [ends], [None] * len(self.links), features is None and ids is None

    def _listed(self, directed: bool, two_mode: bool) -> dict[Any, tuple[Listed, Listed]]:
        found = {}
        for name, links in self.links.items():
            with self.about(name):
                if hasattr(links, "non_link_rate"):
                    require_links(links.kind)
                    raise TypeError("give the links as a list, a matrix or a graph, not as a PairData.")
                columns = self.columns
                if hasattr(links, "adjacency"):
                    check_direction(links, directed)
                    columns = ENDPOINT_HEADERS[0]
                    links = edge_table(links if directed else links.to_undirected(as_view=True))
                listed = Listed(links, "links", two_mode, self.answers.get(name), columns)
                found[name] = listed, listed.read_unobserved(self.unobserved.get(name))
        return found

    def _nodes(self) -> pd.Index | None:
        """The items that graphs name, linked or not."""
        graphs = [list(each) for each in self.links.values() if hasattr(each, "adjacency")]
        every = pd.Index(list(dict.fromkeys(node for nodes in graphs for node in nodes)), tupleize_cols=False)
        if any(len(nodes) < len(every) for nodes in graphs):
            advice = "give a table of items for each wave" if self.noun == "wave" else "mark them unobserved"
            warn(
                f"Some graphs lack nodes that others have. Those count as present, with no links; if they "
                f"were absent, {advice}.",
                DataWarning,
            )
        return every if graphs else None

    @contextmanager
    def about(self, name: Any) -> Iterator[None]:
        try:
            yield
        except (ValueError, TypeError) as error:
            error.args = (f"In {self.noun} {some([name])}: " + error.args[0], *error.args[1:])
            raise


def require_links(kind: str) -> None:
    if kind != "link":
        raise ValueError(
            f"Layers and waves hold yes/no links only, not kind={kind!r}. Choose which values count as a "
            "link, or fit each network alone with PairData.from_values."
        )


def _convert_table(given: Any) -> Any:
    return add_index_columns(table) if isinstance(table := plain(given), pd.DataFrame) else table


def _find_group_column(noun: str, table: Any, name: Any) -> Any:
    """Return the column called `name`, or else the only one with a documented name, or None."""
    if not isinstance(table, pd.DataFrame):
        return None
    if name is not None and (label := find_column(table, name)) is not None:
        return label
    if len(labels := select_columns(table, GROUP_COLUMNS[noun])) > 1:
        raise _build_column_error(noun, table)
    return labels[0] if labels else None


def _build_column_error(noun: str, table: pd.DataFrame) -> ValueError:
    return ValueError(
        f"{describe_columns(table)} Name the column of {noun}s with " + setting(_PARAMETERS[noun]) + "."
    )


def _group_rows(rows: Any, names: Any) -> dict[Any, Any]:
    """The index is dropped, since its levels are columns already."""
    groups = rows.reset_index(drop=True).groupby(
        names, observed=True, dropna=isinstance(names, pd.Categorical)
    )
    return dict(list(groups))


def _check_spacing(noun: str, groups: pd.Categorical, timing: Timing) -> None:
    if noun == "wave" and timing.period is None and not timing.evenly_spaced:
        require_even_spacing(groups)


def _split(
    noun: str, links: Any, unobserved: Any, column: Any, timing: Timing, columns: Any
) -> tuple[Any, ...]:
    """By name: one table's rows, those of any table of unobserved pairs, and the answers; then the schema."""
    table, unseen = _convert_table(links), _convert_table(unobserved)
    if not isinstance(table, pd.DataFrame):
        raise TypeError(f"links must be a dict with an entry per {noun}, or a table with a column of them.")
    if table.empty:
        raise ValueError(f"There are no {noun}s.")
    if column is not None:
        column = require_column(table, column, _PARAMETERS[noun])
    elif (column := _find_group_column(noun, table, None)) is None:
        raise _build_column_error(noun, table)
    pairs = PairTable.read(table, "links", columns, excluded=[column])
    if column in pairs.columns:
        raise ValueError(f"Column {column!r} cannot hold both ids and {noun}s.")
    names = table[column]
    if (
        theirs := _find_group_column(noun, unseen, column)
    ) is not None:  # together, so that periods are cut alike
        more = (
            unseen[theirs].astype(names.dtype) if getattr(names.dtype, "ordered", False) else unseen[theirs]
        )
        names = pd.concat([names, more]).rename(column)
    groups = _groups(noun, names, timing)
    count = len(groups.unique()) if noun == "wave" and timing.period is None else 0
    if count > min(_MOST_WAVES, max(_FEW_WAVES, len(names) / 2)):
        raise ValueError(
            f"Column {column!r} has {count:,} different times. Say how long a wave is with "
            + setting("period")
            + ", such as 1h, 7D or M for dates, or a number in the column's own units."
        )
    _check_spacing(noun, link_groups := groups[: len(table)], timing)
    if theirs is not None:
        unobserved = _group_rows(unseen.drop(columns=theirs), groups[len(table) :])
    others = pairs.get_other_columns().drop(columns=column)
    if columns is None:
        require_link_rows(table, others)
    schema = replace(
        pairs.build_schema(group=column),
        period=None if timing.period is None else str(timing.period),
        day_first=timing.day_first,
    )
    answers = _group_rows(pd.Series(read_answers(others, noun)), link_groups)
    return _group_rows(table.drop(columns=column), link_groups), unobserved, answers, schema


def _groups(noun: str, names: pd.Series, timing: Timing) -> pd.Categorical:
    """Each row's layer or wave, as a category in their order."""
    names = names.set_axis(
        names.index.to_flat_index().rename("line" if names.index.name == "line" else "row")
    )
    is_invalid = ~names.astype(object).map(pd.api.types.is_hashable).to_numpy(bool)
    if is_invalid.any() or (is_invalid := find_missing(names)).any():
        fault = f"is blank, or a list, in {is_invalid.sum():,} rows: {first_cell(names[is_invalid])}"
        raise ValueError(f"Column {names.name!r} {fault}. Give a link one row for each {noun} that it is in.")
    if noun == "wave":
        return timing.waves(names)
    codes, found = pd.factorize(normalize_names(names.astype(object)).infer_objects())
    warn_of_twins("There are layers", found)
    return pd.Categorical.from_codes(codes, found)


def _is_by_wave(features: Any) -> bool:
    return isinstance(features, Mapping) and all(hasattr(each, "columns") for each in features.values())


def _known_tables(by_wave: Mapping[Any, Any], given: Given, ids: Any) -> tuple[list[Any], list[Any]]:
    """What is known of every item before each wave and after the last; and who is present in each.

    A newcomer has the features that it arrives with. A blank keeps the item's earlier value.
    """
    if set(by_wave := given.timing.by_waves(by_wave, names := list(given.links))) != set(names):
        raise ValueError(f"The tables are for {some(list(by_wave), 10)}, not the waves {some(names, 10)}.")
    tables = [as_table(by_wave[name], ids).content for name in names]
    if odd := [name for name, table in zip(names, tables) if set(table) != set(tables[0])]:
        raise ValueError(f"The table of wave {some(odd[:1])} has other columns than the first wave's.")
    labels = dict.fromkeys(tables[0].select_dtypes("category"), "category")
    every = pd.concat(tables).astype(labels)
    first, known = every[~every.index.duplicated()], []
    for stop in np.cumsum([0, *map(len, tables)]):
        latest = pd.concat([first, every[:stop]])
        known.append(latest.groupby(first.index.get_indexer(latest.index)).last().set_axis(first.index))
    return known, [first.index.isin(table.index) for table in tables]
