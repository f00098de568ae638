"""People's judgements of likeness, each with who gave it."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
import pandas as pd
from scipy.special import expit, logit, softmax

from sca_bayes.data.pair_data import PairData
from sca_bayes.data.pairs import PairSpace
from sca_bayes.datasets.download import fetch
from sca_bayes.datasets.real import load_mammals
from sca_bayes.errors import require_choice, require_count
from sca_bayes.observations import CHOICES

_EXPRESSIONS = {
    "A": "angry",
    "F": "fearful",
    "HC": "happy, mouth closed",
    "HO": "happy, mouth open",
    "N": "neutral",
}
_STRENGTH_LOG_ODDS, _STRENGTH_SD, _SHARPNESS, _LEAK = -0.5, 1.2, 1.3, 0.02
_SYMBOL_TRIALS, _FIRST_SYMBOL = slice(24, 584), 6  # the other trials are practice, on other symbols
_MAMMAL_RATERS, _MAMMAL_SCALE = 19, (1, 20)


@dataclass(frozen=True, eq=False, repr=False)
class Judgements:
    """Items, and people's answers about them.

    Attributes:
        features: an (N, D) DataFrame.
        trials: a row for each answer: the items' ids, any `rating`, and the `rater`, numbered from 1.
        kind: "nearer" or "odd", as `PairData.from_triplets` names it; or "rating".
        credit: whom to cite.
        is_test: (P,) marks of the trials that the study itself held out, or None.
        true_chances: if they were generated, the (P,) chances of the answers that were given.
        true_use: and each rater's use of each reason, (R, reasons), as `Result.raters` defines it.
    """

    features: pd.DataFrame
    trials: pd.DataFrame
    kind: Literal["nearer", "odd", "rating"]
    credit: str
    is_test: np.ndarray | None = None
    true_chances: np.ndarray | None = None
    true_use: pd.DataFrame | None = None

    def __repr__(self) -> str:
        size = "{:,} items × {:,} columns".format(*self.features.shape)
        answers = f"{len(self.trials):,} answers by {self.trials['rater'].nunique():,} raters"
        return f"Judgements({size}, {answers}, kind={self.kind!r}. {self.credit})"

    def pair_data(
        self, rows: np.ndarray | None = None, *, raters: bool = True, features: bool = True
    ) -> PairData:
        """The P trials, or the `rows` of them that a mask or some positions pick.

        Args:
            raters: False leaves out who answered.
            features: False leaves out the items' columns.
        """
        trials = self.trials if rows is None else self.trials.iloc[np.asarray(rows)]
        items, who = self.features if features else self.features[[]], trials["rater"] if raters else None
        if self.kind == "rating":
            return PairData.from_values(items, trials.iloc[:, :2], trials["rating"], self.kind, raters=who)
        return PairData.from_triplets(items, trials.iloc[:, :3], self.kind, raters=who)


def make_triplets(
    n_items: int = 40,
    n_raters: int = 20,
    n_answers: int = 200,
    kind: Literal["nearer", "odd"] = "nearer",
    seed: int = 0,
) -> Judgements:
    """Raters who each answer `n_answers` random questions, with their own mix of three reasons.

    Two items are alike by their colour, their pattern or their size. The (N, 4) table has their age too,
    which nobody uses.

    Example:
        >>> sca.datasets.make_triplets(n_raters=5).pair_data()
        PairData(40 items × 4 columns, 1,000 triplets, kind='nearer', 5 raters)
    """
    require_choice("kind", kind, CHOICES)
    for name, count, least in [
        ("n_items", n_items, 3),
        ("n_raters", n_raters, 1),
        ("n_answers", n_answers, 1),
    ]:
        require_count(name, count, least)
    rng, choice, rater = np.random.default_rng(seed), CHOICES[kind], np.arange(n_raters).repeat(n_answers)
    items = pd.DataFrame(
        {
            "colour": rng.choice(["red", "green", "blue", "yellow"], n_items),
            "pattern": rng.choice(["plain", "striped", "dotted"], n_items),
            "size": rng.normal(10, 2, n_items).round(2),
            "age": rng.uniform(0, 50, n_items).round(1),
        },
        pd.Index([f"i{n:03}" for n in range(n_items)], name="item"),
    )
    strengths = expit(_STRENGTH_LOG_ODDS + _STRENGTH_SD * rng.standard_normal((n_raters, 3)))
    sharpness = _SHARPNESS * np.exp(0.3 * rng.standard_normal(n_raters))

    def alike(pairs: np.ndarray) -> np.ndarray:
        """(P, 3) chances by each reason, with a bias of 1."""
        colour, pattern, size = (items[name].to_numpy()[pairs.T] for name in ("colour", "pattern", "size"))
        d = np.column_stack(
            [5 * np.not_equal(*colour), 5 * np.not_equal(*pattern), np.subtract(*size) ** 2 / 2]
        )
        return expit(1 - d) / expit(1)

    first, gaps = (
        rng.integers(n_items, size=len(rater)),
        1 + rng.integers([n_items - 1, n_items - 2], size=(len(rater), 2)),
    )
    gaps[:, 1] += gaps[:, 1] >= gaps[:, 0]
    shown = (first[:, None] + np.pad(gaps, [(0, 0), (1, 0)])) % n_items
    links = [
        1 - (1 - _LEAK) * (1 - strengths[rater] * alike(shown[:, pair])).prod(1) for pair in choice.compares
    ]
    chances = softmax(sharpness[rater] * logit(links), axis=0)
    picked = (rng.random(len(rater)) > chances.cumsum(axis=0)[:-1]).sum(axis=0)
    answered = np.take_along_axis(shown, np.array(choice.answers)[picked], 1)
    use = strengths * alike(PairSpace(n_items).every()).mean(axis=0)
    return Judgements(
        items,
        pd.DataFrame(items.index.to_numpy()[answered], columns=choice.ends).assign(rater=rater + 1),
        kind,
        "Generated",
        true_chances=chances[picked, np.arange(len(rater))],
        true_use=pd.DataFrame(
            use / use.sum(axis=1, keepdims=True),
            pd.RangeIndex(1, n_raters + 1, name="rater"),
            items.columns[:3],
        ),
    )


def load_faces() -> Judgements:
    """Which of two faces is more like a third: 36 faces, with a (36, 4) table, judged by 39 people.

    The columns are what the faces' file names say: race, gender, expression, and the person who posed.
    Attention checks are left out.
    """
    table = pd.read_csv(fetch("cfd36_triplets_individual.csv")).query("sampleAlg != 'check'")
    trials = pd.DataFrame(
        {
            "anchor": table["Center"],
            "nearer": table["Answer"],
            "further": table["Left"].where(table["Answer"] != table["Left"], table["Right"]),
            "rater": pd.factorize(table["worker_id"])[0] + 1,
        }
    )
    names = pd.Index(np.unique(trials["anchor"]), name="face")
    parts = names.str.extract(r"CFD-((.)(.)-\d+)-\d+-(\w+)").set_axis(names)
    faces = {
        "race": parts[1].map({"B": "Black", "W": "White"}),
        "gender": parts[2].map({"F": "woman", "M": "man"}),
        "expression": parts[3].map(_EXPRESSIONS),
        "person": parts[0],
    }
    credit = "The Knowledge and Concepts Lab's tripletTools (MIT); judged by its participants"
    is_test = (table["sampleSet"] == "test").to_numpy()
    return Judgements(pd.DataFrame(faces), trials.reset_index(drop=True), "nearer", credit, is_test)


def load_symbols(other: Literal["colour", "size"] = "colour") -> Judgements:
    """Every triplet of 16 symbols, judged by 20 people. The (16, 2) table has their shape and the `other`.

    With "colour" they said which of two is nearer to a third, and with "size" which of three is odd.
    """
    require_choice("other", other, ["colour", "size"])
    numbers = np.loadtxt(
        fetch("shapecolor-tm.txt" if other == "colour" else "shapesize-td.txt"), int, delimiter=","
    )
    triplets, symbol = numbers.reshape(len(numbers), -1, 3)[:, _SYMBOL_TRIALS] - _FIRST_SYMBOL, np.arange(16)
    kind: Literal["nearer", "odd"] = "nearer" if other == "colour" else "odd"
    trials = pd.DataFrame(triplets.reshape(-1, 3), columns=CHOICES[kind].ends)
    levels = np.array([f"colour {n}" for n in range(4)] if other == "colour" else [0.25, 0.5, 2.25, 2.5])
    columns = {"shape": [f"shape {n}" for n in symbol % 4], other: levels[symbol // 4]}
    return Judgements(
        pd.DataFrame(columns, pd.Index(symbol, name="symbol")),
        trials.assign(rater=np.arange(len(triplets)).repeat(triplets.shape[1]) + 1),
        kind,
        "Cagatay Demiralp and colleagues, perceptual kernels; judged by their participants",
    )


def load_mammal_ratings() -> Judgements:
    """The single ratings, from 1 to 20, behind `load_mammals`, with its (30, 288) table. 19 people gave them.

    Blanks and values off that scale are left out.
    """
    mammals, found = load_mammals(), []
    for rater in range(1, _MAMMAL_RATERS + 1):
        matrix = pd.read_csv(fetch(f"mammal_pairwise_similarities_respondent_{rater}.csv"), index_col=0)
        source, target = mammals.links.T
        ratings = matrix.to_numpy()[matrix.index.get_indexer(source), matrix.columns.get_indexer(target)]
        found.append(pd.DataFrame({"source": source, "target": target, "rating": ratings, "rater": rater}))
    trials = pd.concat(found)
    trials = trials[trials["rating"].between(*_MAMMAL_SCALE)].reset_index(drop=True)
    return Judgements(mammals.features, trials, "rating", mammals.credit)
