"""Rows of three items: in the order that gives the answer, or as they were shown, with an answer column."""

from collections.abc import Collection
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd

from sca_bayes.data.read.columns import as_answers
from sca_bayes.data.read.frames import plain
from sca_bayes.data.read.id_columns import require_exact
from sca_bayes.data.read.labels import as_values
from sca_bayes.data.read.raters import resolve_raters
from sca_bayes.data.read.schema import (
    Schema,
    add_index_columns,
    describe_columns,
    describe_row,
    find_column,
    find_columns,
    has_fractions,
    has_header,
    is_row_identifier,
    is_uninformative,
    normalize_name,
    require_id_columns,
    resolve_role,
    select_columns,
)
from sca_bayes.data.read.spelling import as_text, match, without_blanks
from sca_bayes.data.read.tables import as_id
from sca_bayes.errors import DataWarning, setting, some, warn
from sca_bayes.observations import Choice, Nearer

# The documented headers. Any other needs `columns=`.
_ORDERED_HEADERS: dict[str, list[tuple[str, ...]]] = {
    "nearer": [
        ("anchor", "nearer", "further"),
        ("head", "winner", "loser"),
        ("reference", "positive", "negative"),
    ],
    "odd": [("one", "another", "odd")],
}
_ANCHOR_NAMES = ["anchor", "head", "reference", "centre", "center", "sample"]
_OPTION_NAMES = ["left", "right"]
_ANSWER_NAMES = ["answer", "response", "choice"]
_MAX_CODE_COUNT = 20  # a column with this few distinct values could be codes, however short the table


@dataclass(frozen=True, eq=False)
class Triplets:
    table: pd.DataFrame  # the three id columns: any anchor first, and without `answers` the odd one last
    source: pd.DataFrame | None  # the user's table, whose index aligns a Series
    answers: pd.Series | None
    true_option: Any  # the column of `table` that a true answer selects
    raters: Any  # one for each row, not yet validated
    choice: Choice
    schema: Schema

    @classmethod
    def read(
        cls,
        triplets: Any,
        choice: Choice,
        columns: Any = None,
        answer: Any = None,
        true_option: Any = None,
        raters: Any = None,
        ignored: Collection[Any] = (),
    ) -> Self:
        """`ignored` names columns that are known to have no role."""
        frame = _convert_triplets(triplets := plain(triplets)).drop(columns=list(ignored))
        source = frame if isinstance(triplets, pd.DataFrame) else None
        labels = None if columns is None else require_id_columns(frame, columns, 3)
        id_names = labels or (list(frame) if frame.shape[1] == 3 else [*_ANCHOR_NAMES, *_OPTION_NAMES])
        rater_column, raters = resolve_raters(source, raters, columns, id_names)
        answer_column, answer = resolve_role(source, answer, "answer", id_names)
        remaining = frame.drop(columns=[rater_column, answer_column], errors="ignore")
        if labels is None:
            if answer is None and (answer_column := _find_answer_column(remaining, choice)) is not None:
                answer = remaining.pop(answer_column)
            labels = _find_id_columns(frame, remaining, choice, answer is not None, true_option is not None)
            _check_unused_columns(
                frame, remaining.drop(columns=labels), labels, answer is None, raters is None
            )
        elif answer is None and (
            unused := select_columns(remaining.columns.difference(labels), _ANSWER_NAMES)
        ):
            message = f"Column {unused[0]!r} is not used, so the order of {some(labels)} gives the answer. "
            warn(message + "To use it, pass " + setting("answer", unused[0]) + ".", DataWarning)
        if shared := [label for label in (answer_column, rater_column) if label in labels]:
            raise ValueError(f"Column {shared[0]!r} cannot hold both ids and answers or raters.")
        table = frame[labels]
        if (is_blank := table.apply(without_blanks).isna().to_numpy()).any():
            row, column = np.argwhere(is_blank)[0]
            location = describe_row(table, row, None if source is None else labels[column])
            raise ValueError(f"{location} has a blank; a triplet needs three ids.")
        answers = None if answer is None else _read_answers(answer, answer_column, source, table)
        if true_option is not None:
            true_option = _require_true_option(true_option, labels, choice, answers is not None)
        roles = {"answer": answer_column, "true_option": true_option, "raters": rater_column}
        return cls(
            table,
            source,
            answers,
            true_option,
            raters,
            choice,
            Schema.from_table(source, labels, columns is not None, **roles),
        )

    @property
    def ids(self) -> np.ndarray:
        """(P, 3). A common type could round some of them."""
        ids = self.table.to_numpy(None if self.table.dtypes.nunique() == 1 else object)
        require_exact(ids, "triplets")
        return ids

    def answered(self, rows: np.ndarray, ids: pd.Index) -> np.ndarray:
        """Their (P, 3) rows among the `ids`, in the order that gives each one's answer."""
        if (is_repeated := (rows == np.roll(rows, 1, axis=1)).any(axis=1)).any():
            position = int(is_repeated.argmax())
            raise ValueError(
                f"{describe_row(self.table, position)} names an item twice: {some(ids[rows[position]])} "
                f"({is_repeated.sum():,} such in all). Drop such rows, as attention checks often are."
            )
        if self.answers is None:
            return rows
        orders = np.array(self.choice.answers)
        options = orders[:, 1 if isinstance(self.choice, Nearer) else 2]
        is_chosen = self._match_answers(self.answers, self.table.columns[options], rows[:, options], ids)
        if not (is_answered := is_chosen.any(axis=1)).all():
            position, labels = int(is_answered.argmin()), self.table.columns[np.sort(options)]
            expected = (
                "is neither true nor false"
                if self.true_option is not None
                else f"is none of its options, {some(ids[rows[position, np.sort(options)]])}"
            )
            raise ValueError(
                f"{describe_row(self.table, position, self.answers.name)} has the answer "
                f"{some(self.answers.to_numpy()[[position]])}, which {expected} ({(~is_answered).sum():,} "
                f"such in all). The options are in the columns {some(labels)}; "
                + setting("columns")
                + " changes that. An answer is the chosen item's id, its column's name, or with "
                + setting("true_option")
                + " a boolean. Convert any other codes, and drop rows that have no answer."
            )
        return np.take_along_axis(rows, orders[is_chosen.argmax(axis=1)], 1)

    def _match_answers(self, answers: pd.Series, labels: pd.Index, rows: np.ndarray, ids: pd.Index) -> Any:
        """Return a (P, options) mask of the chosen options, whose columns are `labels`."""
        if self.true_option is not None:
            return np.equal.outer(as_answers(answers), labels == self.true_option)
        if pd.api.types.infer_dtype(answers) != "boolean":
            if (is_chosen := rows == match(ids, answers.to_numpy())[:, None]).any():
                return is_chosen
            names = [None if str(label).isdigit() else normalize_name(label) for label in labels]
            words = as_text(answers).str.strip().str.lower().to_numpy()
            is_chosen = np.equal.outer(words, np.array(names, object))
            if is_chosen.any() or len(labels) > 2 or not np.isin(as_answers(answers), (0, 1)).all():
                return is_chosen
        raise ValueError(
            f"The answers{'' if answers.name is None else f' in column {answers.name!r}'} are booleans, "
            f"which do not say whether true selects column {' or '.join(map(repr, labels))}. Name that "
            "column with " + setting("true_option") + "."
        )


def _convert_triplets(triplets: Any) -> pd.DataFrame:
    if isinstance(triplets, pd.MultiIndex):
        triplets = triplets.to_frame(index=False)
    if not isinstance(triplets, pd.DataFrame):
        if not isinstance(triplets, np.ndarray):
            rows = list(triplets)
            if any(isinstance(row, str) or not hasattr(row, "__len__") for row in rows):
                raise ValueError("triplets must have shape (P, 3); write a single one as [(a, b, c)].")
            if invalid := [position for position, row in enumerate(rows) if len(row) != 3]:
                raise ValueError(f"Row {invalid[0]} is {rows[invalid[0]]!r}, but a triplet has three ids.")
            triplets = pd.DataFrame([tuple(map(as_id, row)) for row in rows], columns=range(3), dtype=object)
        if triplets.ndim != 2 or triplets.shape[1] != 3:
            raise ValueError(f"triplets must have shape (P, 3), three ids a row, not {triplets.shape}.")
    frame = pd.DataFrame(triplets)
    if frame.columns.has_duplicates:
        raise ValueError(f"Two columns are named {some(frame.columns[frame.columns.duplicated()])}.")
    return add_index_columns(frame)


def _drop_row_identifiers(table: pd.DataFrame, min_count: int) -> list[Any]:
    """Return the labels of `table`, without leading row counters as long as `min_count` remain."""
    labels = list(table)
    while len(labels) > min_count and is_row_identifier(table[labels[0]]):
        labels.pop(0)
    return labels


def _find_answer_column(table: pd.DataFrame, choice: Choice) -> Any:
    """Return the answer column of a table that has exactly a documented header with one, or None."""
    labels = _drop_row_identifiers(table, 4)
    if find_columns(labels, choice.ends):
        return None
    answers = select_columns(labels, [*_ANSWER_NAMES, *([] if isinstance(choice, Nearer) else ["odd"])])
    has_options = not isinstance(choice, Nearer) or find_columns(labels, _OPTION_NAMES) is not None
    return answers[0] if len(labels) == 4 and len(answers) == 1 and has_options else None


def _find_id_columns(
    frame: pd.DataFrame, remaining: pd.DataFrame, choice: Choice, has_answer: bool, is_boolean: bool
) -> list[Any]:
    """Return the id columns among `remaining`, which are the columns of `frame` that have no role yet."""
    labels, is_nearer = _drop_row_identifiers(remaining, 3), isinstance(choice, Nearer)
    if len(labels) == 3 and not has_header(labels):
        return labels
    headers = _ORDERED_HEADERS[choice.kind]
    if has_answer and is_nearer:
        headers = [*headers, *((anchor, *_OPTION_NAMES) for anchor in _ANCHOR_NAMES)]
    if len(matches := [columns for header in headers if (columns := find_columns(labels, header))]) == 1:
        return matches[0]
    if len(labels) == 3:
        # The other two columns are interchangeable. An answer that is an id also verifies the anchor.
        anchors = select_columns(labels, _ANCHOR_NAMES)
        if has_answer and (len(anchors) == 1 or not is_boolean):
            return sorted(labels, key=lambda label: label not in anchors)
        if not (is_nearer or has_answer) and (odd := find_column(labels, "odd")) is not None:
            return sorted(labels, key=lambda label: label == odd)
    order = "the anchor first" if is_nearer else "in any order"
    raise ValueError(
        f"{describe_columns(frame)} They do not say which are the items and which was chosen. "
        "Name the three id columns with "
        + setting("columns")
        + f": in the order {', '.join(choice.ends)}; or {order}, with "
        + setting("answer")
        + " for the column of answers."
    )


def could_hold_answers(column: pd.Series, id_table: pd.DataFrame) -> bool:
    """Whether most values of `column` are an id in their row of `id_table`, or one of its column names."""
    texts = column.astype(str)
    is_id = (id_table.astype(str).to_numpy() == texts.to_numpy()[:, None]).any(axis=1)
    is_name = texts.str.lower().isin([normalize_name(label) for label in id_table]).to_numpy()
    return bool(2 * (is_id | is_name).sum() > len(column))


def _check_unused_columns(
    frame: pd.DataFrame, unused: pd.DataFrame, id_columns: list[Any], lacks_answer: bool, lacks_raters: bool
) -> None:
    """Raise ValueError if an `unused` column could have a role that is still open; warn about the others."""

    def could_have_role(column: pd.Series) -> bool:
        if could_hold_answers(column, frame[id_columns]):
            return lacks_answer
        is_measurement = has_fractions(column) or column.astype(str).nunique() > max(
            len(column) / 2, _MAX_CODE_COUNT
        )
        return not is_measurement and (lacks_answer or lacks_raters)

    labels = [label for label, column in unused.items() if not is_uninformative(column)]
    if possible_roles := [label for label in labels if could_have_role(unused[label])]:
        raise ValueError(
            f"{describe_columns(frame)} Of those, {some(possible_roles, 20)} could hold answers, raters or "
            "counts. Pass " + setting("answer") + " or " + setting("raters") + ", or repeat each row by its "
            f"count. To ignore other columns, name the id columns, {some(id_columns)}, with "
            + setting("columns")
            + "."
        )
    if labels:
        message = f"Ignoring the columns {some(labels, 20)}: each row counts as one answer. To confirm, pass "
        warn(message + setting("columns") + ".", DataWarning)


def _read_answers(answer: Any, label: Any, source: pd.DataFrame | None, table: pd.DataFrame) -> pd.Series:
    values = np.asarray(as_values(answer, "answer", source, table.to_numpy()))
    if len(values) != len(table):
        raise ValueError(f"There are {len(table):,} triplets but {len(values):,} answers.")
    return pd.Series(values, dtype=object if values.dtype.kind == "U" else values.dtype, name=label)


def _require_true_option(name: Any, id_columns: list[Any], choice: Choice, has_answer: bool) -> Any:
    argument = setting("true_option", name)
    if not (has_answer and isinstance(choice, Nearer)):
        raise ValueError(argument + ' is for "nearer" triplets with a boolean ' + setting("answer") + ".")
    if (label := find_column(id_columns[1:], name)) is None:
        raise ValueError(argument + f" must name one of the option columns, {some(id_columns[1:])}.")
    return label
