import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from helpers import QUICK, all_pairs, auc_gap, fit, random_data

import sca_bayes as sca


def newcomers(people, **columns):
    """Copies of one person, with some columns changed."""
    count = len(next(iter(columns.values())))
    return people[1].features.iloc[[0] * count].set_axis([f"new{i}" for i in range(count)]).assign(**columns)


def test_column_order_does_not_matter(people, people_fit):
    new, pairs = newcomers(people, age=[25, 50]), [("new0", "new1"), ("new0", "p003")]
    pd.testing.assert_frame_equal(
        people_fit.predict(pairs, new), people_fit.predict(pairs, new.iloc[:, ::-1])
    )
    with pytest.raises(ValueError, match="'zip'"):
        people_fit.predict(pairs, new.drop(columns="zip"))


def test_blanks_and_different_unseen_labels_do_not_match(people, people_fit):
    def probability(zips, result=people_fit):
        new = newcomers(
            people, zip=zips, school=["Ashford", "Dunmore"], chess=[True, False], choir=[True, False]
        )
        return result.predict([("new0", "new1")], new)["probability"][0]

    same, different = probability(["02108", "02108"]), probability(["02108", "02109"])
    assert same > 10 * different
    with pytest.warns(sca.DataWarning, match="never saw: '9999"):
        # Terms read the label itself, and not only whether it is shared.
        assert probability(["99999", "99999"]) == pytest.approx(same, rel=0.2)
        plain = fit(sca.SCA(2, sca.priors.Diagonal()), people[1], sca.infer.MAP(max_iterations=5))
        assert probability(["99999"] * 2, plain) == pytest.approx(probability(["02108"] * 2, plain), rel=1e-4)
        assert probability(["99998", "99999"]) < 2 * different
    assert different / 2 < probability([None, None]) < same / 3


def over_ages(people, result):
    """A pair's probability where one age is blank, and its mean over the training ages."""
    ages = people[1].features["age"].to_numpy()
    new = newcomers(people, age=[np.nan, *ages], zip="02108", chess=[True] * 101)
    other = newcomers(people, age=[25], zip="02109", chess=False).set_axis(["other"])
    new = pd.concat([new, other])
    found = result.predict([(name, "other") for name in new.index[:-1]], new)["probability"]
    assert found[1:].std() > 0.1
    return found[0], found[1:].mean()


def test_a_blank_averages_the_components_probability_over_the_columns_values(people):
    result = fit(sca.SCA(5, item_effects=False, positions=False, terms=[]), people[1], QUICK["svi"])
    blank, mean = over_ages(people, result)
    assert blank == pytest.approx(mean, abs=0.03)


def test_a_blank_averages_the_default_models_probability_too(people, people_fit):
    blank, mean = over_ages(people, people_fit)
    assert blank == pytest.approx(mean, abs=0.03)


def test_training_items_may_have_blanks(people):
    truth, train, test = people
    holes = train.features.astype(object).mask(np.random.default_rng(0).random(train.features.shape) < 0.03)
    result = fit(sca.SCA(4), sca.PairData(holes, train.pairs, train.labels), QUICK["svi"])
    assert auc_gap(result, truth, sca.PairData(holes, test.pairs, test.labels)) < 0.07


def test_a_stray_word_does_not_turn_numbers_into_categories():
    items = pd.DataFrame({"age": [30, 41, "unknown", 52]})
    with pytest.raises(ValueError, match=r"'age'.*'unknown'"):
        fit(sca.SCA(), sca.PairData(items, all_pairs(4), [0, 1] * 3))


def test_held_out_items_do_not_shape_the_fit():
    train = random_data(n_items=20).split(0.2, by="item")[0]
    changed = train.features.copy()
    changed[np.setdiff1d(range(20), train.pairs)] *= 100
    fits = [
        fit(sca.SCA(2), sca.PairData(x, train.pairs, train.labels), QUICK["map"])
        for x in (train.features, changed)
    ]
    np.testing.assert_array_equal(*(result.metrics() for result in fits))


def test_sparse_features_stay_sparse_and_equal_dense_ones(float64):
    data = random_data(sparse=True, n_items=20)
    dense = sca.PairData(data.features.toarray(), data.pairs, data.labels)
    fits = [fit(sca.SCA(2, sca.priors.Diagonal()), each, QUICK["map"]) for each in (data, dense)]
    assert sp.issparse(fits[0].posterior.items.values)
    np.testing.assert_allclose(*(result.predict(data.pairs)["probability"] for result in fits), atol=1e-6)
