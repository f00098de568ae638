"""How far people agree with each other on questions that were asked more than once."""

import numpy as np
import pandas as pd

from sca_bayes.data.pairs import PairSpace
from sca_bayes.data.rows import NEW_RATER, Rows
from sca_bayes.data.splits import questions
from sca_bayes.posterior.posterior import Posterior

_FEWEST = 30  # repeated trials; with so many, an agreement still has an error of about 0.08


def answers_to(posterior: Posterior, test: Rows) -> pd.DataFrame:
    """The test's rows and then the training ones: question, answer, rater and is_test.

    Where raters are not named, each row has one of its own.
    """
    train, n_fitted = posterior.rows, len(posterior.items.ids)
    space = PairSpace(n_fitted + len(test.items.ids), train.items.space.directed)
    ends = np.vstack([np.where(test.table_pairs < 0, n_fitted + test.pairs, test.table_pairs), train.pairs])
    labels, raters = np.append(test.labels, train.labels), np.arange(len(ends)) + len(ends)
    if test.level_names is not None:
        known = np.full(len(test), NEW_RATER) if test.rater is None else test.rater
        raters[: len(test)] = np.where(known == NEW_RATER, -1 - pd.factorize(test.level_names)[0], known)
    if train.rater is not None:
        raters[len(test) :] = train.rater
    return pd.DataFrame(
        {
            "question": questions(space, ends, posterior.observation),
            "answer": posterior.observation.values(labels) if train.choice is None else space.keys(ends),
            "rater": raters,
            "is_test": np.arange(len(ends)) < len(test),
        }
    )


def repeats_training(answers: pd.DataFrame, by_rater: bool) -> bool:
    """Whether training has the test's very answers, as often. That it has the same questions is no fault."""
    cells = answers.groupby(["question", "answer", *["rater"] * by_rater])["is_test"].agg(["sum", "size"])
    return bool((2 * cells["sum"] == cells["size"])[cells["sum"] > 0].all())


def agreement(answers: pd.DataFrame, n_options: int | None) -> dict[str, float]:
    """Each test answer is set beside the other raters' answers to its question. Empty if few have any.

    Two raters agree with chance Σ p², over the options. So the likeliest of m options has a chance of at
    most 1/m + √((1 - 1/m)(agreement - 1/m)), and by concavity that holds of the means over questions too.
    Numbers, which have no options, are first taken from their rater's own level.
    """
    spread = answers["answer"].var()
    if n_options is None:
        by_rater = answers.groupby("rater")["answer"]
        own = (answers["answer"] - by_rater.transform("mean")) / np.sqrt(1 - 1 / by_rater.transform("size"))
        answers = answers.assign(answer=own).dropna()

    def of_others(how: str, *more: str) -> pd.Series:
        by = ["question", *more]
        everyone, own = (answers.groupby(each)["answer"].transform(how) for each in (by, [*by, "rater"]))
        return everyone - own

    count = of_others("size")
    if (is_repeated := answers["is_test"] & (count > 0)).sum() < _FEWEST:
        return {}
    if n_options is None:
        own, others = answers["answer"][is_repeated], (of_others("sum") / count)[is_repeated]
        found = np.cov(own, others)[0, 1] / own.var()
        ceiling = 1 - (1 - np.clip(found, 0, 1)) * own.var() / spread
    else:
        found, chance = (of_others("size", "answer") / count)[is_repeated].mean(), 1 / n_options
        ceiling = chance + np.sqrt((1 - chance) * max(found - chance, 0))
    return {"repeated": is_repeated.sum() / answers["is_test"].sum(), "agreement": found, "ceiling": ceiling}
