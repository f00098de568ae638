"""Contrasts, expected links and the next pairs to label."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from kinds import KINDS, fit_of, shares_fits, table
from scipy.stats import nbinom

import sca_bayes as sca
from sca_bayes.analyse.search import next_pairs


def edited(result, row, like, column):
    """The same fit, with one cell of its table overwritten by another item's."""
    items = result.posterior.items
    is_sparse, where = sp.issparse(items.values), items.encoder.groups[column]
    values = items.values.toarray() if is_sparse else items.values.copy()
    values[row, where] = values[like, where]
    other = replace(items, values=sp.csr_array(values) if is_sparse else values)
    vars(other)["imputer"] = items.imputer
    posterior, key = (
        replace(result.posterior, rows=replace(result.posterior.rows, items=other)),
        ("imputation weights", None),
    )
    posterior.derived[key] = result.posterior.derived.setdefault(key, {})  # they come from the unedited table
    return sca.Result(posterior)


def on_few_pairs(result, count=14):
    terms, ties = result.posterior.terms, result.posterior.groups[0]
    kept = np.linspace(0, len(ties.pairs) - 1, count).astype(int)
    groups = terms.groups.changed(0, replace(ties, pairs=ties.pairs[kept], labels=ties.labels[kept]))
    return sca.Result(replace(result.posterior, terms=replace(terms, groups=groups)))


@shares_fits
@pytest.mark.parametrize(
    ("kind", "column"),
    [
        *[(kind, "team") for kind in ("sampled", "directed", "levels", "null", "point")],
        *[(kind, "age") for kind in ("sampled", "counts", "ratings")],
        ("sparse", "x7"),
    ],
)
def test_a_contrast_equals_editing_the_table_pair_by_pair(kind, column):
    result, train, _ = fit_of(kind)
    result, found, weights = on_few_pairs(result), [], []
    cells = train.features.toarray()[:, 7] if kind == "sparse" else train.features[column].to_numpy()
    for (a, b), label in zip(result.posterior.groups[0].pairs, result.posterior.groups[0].labels):
        if cells[a] != cells[b] and pd.notna(cells[[a, b]]).all():
            fits = result, edited(result, a, b, column), edited(result, b, a, column)
            found.append([each.link_draws([tuple(train.ids[[a, b]])]).to_numpy().ravel() for each in fits])
            weights.append(1 if label else 1 / train.non_link_rate)
    different, *shared = np.average(found, axis=0, weights=weights)
    change, contrast = np.mean(shared, axis=0) - different, result.contrast(column, 0.8)
    spread = [np.nan] * 3 if kind == "point" else [change.std(), *np.quantile(change, [0.1, 0.9])]
    expected = [change.mean(), *spread, different.mean(), np.mean(shared)]
    np.testing.assert_allclose(contrast[:6], expected, rtol=1e-3, atol=1e-5)
    if kind in ("levels", "ratings"):
        assert len(contrast) == 6
        return
    apart, alike = np.array(found)[:, :1], np.array(found)[:, 1:]
    sides = (alike, apart) if kind == "counts" else (alike * (1 - apart), apart * (1 - alike))
    gains, losses = (np.average(side.mean(axis=1), axis=0, weights=weights) for side in sides)
    assert contrast.iloc[6] == pytest.approx(np.exp(np.log(gains / losses).mean()), rel=1e-3)


def test_a_contrast_finds_the_true_change(people, people_fit):
    truth, train, _ = people
    for column in ("school", "zip", "height"):
        cells, (a, b) = train.features[column], train.pairs.T
        a, b = (end[cells[a].to_numpy() != cells[b].to_numpy()] for end in (a, b))
        # The generator takes a table of copies, each with its own item's true effect.
        own = np.concatenate([a, b, a])
        copies = train.features.loc[own].assign(**{column: cells[np.concatenate([a, b, b])].to_numpy()})
        popularity = truth.popularity[train.ids.get_indexer(own)]
        rows = np.arange(len(own)).reshape(3, -1)
        pairs = np.concatenate([rows[[0, 1]].T, rows[[2, 1]].T])
        data = sca.PairData(copies.reset_index(drop=True), pairs, np.arange(len(pairs)) % 2)
        before, after = (
            replace(truth, data=data, popularity=popularity).probability(pairs).reshape(2, -1).mean(axis=1)
        )
        found = people_fit.contrast(column)
        assert abs(found["mean"] - (after - before)) < 3 * found["sd"] + 0.01
        assert (found["lower"] > 0.05) == (column != "height")


def exact_totals(chances):
    """The distribution of the number of links: a mixture over (draws, P) chances."""
    totals = np.eye(1, chances.shape[1] + 1).repeat(len(chances), axis=0)
    for chance in chances.T[:, :, None]:
        totals = totals * (1 - chance) + np.roll(totals, 1, axis=1) * chance
    return totals.mean(axis=0)


@shares_fits
@pytest.mark.parametrize("kind", ["sampled", "directed", "two-mode", "counts", "no features", "null"])
def test_expected_links_follow_the_exact_distribution(kind):
    result, _, test = fit_of(kind)
    chances = result.link_draws(test).to_numpy()[0]
    if kind == "counts":
        dispersion = result.to_arviz().posterior["count_dispersion"].to_numpy().T
        chances = nbinom.sf(0, 1 / dispersion, 1 / (1 + dispersion * chances))
    among_kept = chances / (chances + test.non_link_rate * (1 - chances))
    for pairs, each in ((np.tile(test.pairs, (2, 1)), chances), (test, among_kept)):
        found, exact = result.expected_links(pairs), exact_totals(each)
        counts, below = np.arange(len(exact)), exact.cumsum()
        assert found["mean"] == pytest.approx(counts @ exact, rel=1e-4)
        assert found["sd"] == pytest.approx(np.sqrt((counts - counts @ exact) ** 2 @ exact), rel=0.1)
        for end, tail in ((int(found["lower"]), 0.05), (int(found["upper"]), 0.95)):
            assert below[end] - exact[end] - 0.025 < tail < below[end] + 0.025


@shares_fits
def test_expected_links_of_a_newcomer_and_of_a_point_estimate():
    newcomer, pairs = table(1, "new"), [("new0", other) for other in table().index]
    result = fit_of("point")[0]
    found = result.expected_links(pairs, newcomer)
    assert found["mean"] == pytest.approx(result.predict(pairs, newcomer)["probability"].sum())
    assert found.drop("mean").isna().all()


def test_each_choice_is_the_best_after_conditioning_on_the_earlier_ones():
    rng = np.random.default_rng(0)
    asked, judged = rng.standard_normal((6, 12)), rng.standard_normal((6, 5))

    def doubt_left(chosen):
        covariance = np.linalg.inv(np.eye(6) + asked[:, chosen] @ asked[:, chosen].T)
        return np.trace(judged.T @ covariance @ judged) / (2 * 5)

    chosen, gains = next_pairs.choose(asked, judged, 8)
    for step, (choice, gain) in enumerate(zip(chosen, gains)):
        before = list(chosen[:step])
        falls = {j: doubt_left(before) - doubt_left([*before, j]) for j in range(12) if j not in before}
        assert choice == max(falls, key=falls.get) and gain == pytest.approx(falls[choice])


@shares_fits
@pytest.mark.parametrize("kind", [kind for kind in KINDS if kind != "point"])
def test_next_pairs_are_new_and_distinct(kind):
    result, train, test = fit_of(kind)
    key = tuple if train.directed else frozenset
    found = result.next_pairs(10)
    asked = set(map(key, found[["source", "target"]].to_numpy()))
    assert len(asked) == 10 and not asked & set(map(key, train.pairs)) and (found["gain"] > 0).all()
    pd.testing.assert_frame_equal(found.drop(columns="gain"), result.predict(found))
    few = result.next_pairs(10, among=np.concatenate([train.pairs, test.pairs[:3]]))
    assert set(map(key, few[["source", "target"]].to_numpy())) == set(map(key, test.pairs[:3]))


@shares_fits
def test_screening_a_large_pool_keeps_most_of_the_gain(monkeypatch):
    result = fit_of("sampled")[0]
    best = result.next_pairs(5)["gain"].sum()
    monkeypatch.setattr(next_pairs, "_POOL", 30)
    monkeypatch.setattr(next_pairs, "_SHORTLIST", 20)
    assert result.next_pairs(5)["gain"].sum() > 0.8 * best


@shares_fits
@pytest.mark.parametrize(
    ("kind", "ask", "message"),
    [
        ("two-mode", lambda result, train: result.contrast("team"), "no sense with targets="),
        ("no features", lambda result, train: result.contrast("team"), "no features"),
        ("directed", lambda result, train: result.contrast("gap"), "It is a covariate.*'team', 'age'"),
        ("ratings", lambda result, train: result.expected_links(train), "kind='rating'"),
        ("levels", lambda result, train: result.expected_links(train), "kind='ordinal'"),
        ("point", lambda result, train: result.next_pairs(), "MAP gives one estimate"),
        ("null", lambda result, train: result.next_pairs(among=train.pairs), "no unlabelled pair"),
        ("null", lambda result, train: result.next_pairs(10**6), "at most 2,000"),
    ],
)
def test_nonsense_is_refused_by_name(kind, ask, message):
    with pytest.raises(ValueError, match=message):
        ask(*fit_of(kind)[:2])
