import re
from dataclasses import replace

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from helpers import QUICK, all_pairs, fit
from kinds import KINDS, fit_of, shares_fits
from markupsafe import escape
from scipy.spatial.distance import pdist

import sca_bayes as sca
from sca_bayes import plots
from sca_bayes.plots.weights import worth_showing

PLOTS = {
    "metrics": lambda result, test, **ax: plots.metrics(result, **ax),
    "weights": lambda result, test, **ax: plots.feature_weights(result, **ax),
    "links": lambda result, test, **ax: plots.links(result, **ax),
    "embedding": lambda result, test, **ax: plots.link_embedding(result, test.pairs[:30], **ax),
    "effects": lambda result, test, **ax: plots.effects(result, **ax),
    "positions": lambda result, test, **ax: plots.positions(result, **ax),
    "checks": lambda result, test, **ax: plots.goodness_of_fit(result.goodness_of_fit(5, gibbs=False), **ax),
    "calibration": plots.calibration,
    "convergence": lambda result, test, **ax: plots.convergence(result, **ax),
    "comparison": lambda result, test, **ax: plots.comparison(sca.compare({"a": result}, test), **ax),
}
MOSTLY_SLOW = [
    kind if kind in ("counts", "two-mode", "null") else pytest.param(kind, marks=pytest.mark.slow)
    for kind in KINDS
]


@pytest.fixture(autouse=True)
def close_figures():
    yield
    plt.close("all")


@pytest.mark.parametrize("name", PLOTS)
def test_plots_take_and_return_axes(name, people, people_fit, blocks, chains):
    given = plt.subplots()[1]
    assert PLOTS[name](people_fit, people[2], ax=given) is given and given.has_data()
    made = PLOTS[name](chains, blocks[2])
    made.figure.canvas.draw()
    assert made.has_data() == (name != "effects")


@shares_fits
@pytest.mark.parametrize("kind", MOSTLY_SLOW)
def test_every_plot_draws_every_kind_or_says_why_not(kind):
    result, _, test = fit_of(kind)
    expected = {"null": {"metrics", "weights", "embedding", "effects", "positions"}, "sparse": {"effects"}}
    blank = {name for name, plot in PLOTS.items() if not (ax := plot(result, test)).has_data() and ax.texts}
    if worth_showing(result).empty:
        assert blank == {"metrics", "weights", *expected.get(kind, [])}
    else:
        assert blank == expected.get(kind, set()) and kind != "no features"


@shares_fits
@pytest.mark.parametrize("kind", MOSTLY_SLOW)
def test_the_report_suits_every_kind(kind, tmp_path, monkeypatch):
    monkeypatch.setattr("sca_bayes.analyse.goodness_of_fit._FIRST_SWEEPS", 1)
    result, train, _ = fit_of(kind)
    plots.write_report(result, tmp_path / "report.html", networks=2)
    page = re.sub('base64,[^"]*', "", (tmp_path / "report.html").read_text(encoding="utf-8"))
    headings = set(re.findall("<h2>(.*)</h2>", page))
    assert {"Goodness of fit", "Likely links" if train.kind == "link" else "Highest predictions"} <= headings
    assert ("Effects" in headings) == (len(result.effects()) > 0)
    assert ("Reasons" in headings) == (kind != "null")
    assert ("Where the items are" in headings) == result.components()["active"].any()
    assert all(str(escape(line)) in page for line in result.diagnose().notes) and not re.search(
        r"\bnan\b", page
    )
    assert f"{result.held_out_scores.iloc[0]:.3f}" in page


def test_effects_are_drawn_per_standard_deviation(people, people_fit):
    ax, ages = plots.effects(people_fit), people[1].features["age"]
    row = [label.get_text() for label in ax.get_yticklabels()].index("age")
    drawn = {y: x for marks in ax.collections[1::2] for x, y in marks.get_offsets()}
    spread = np.std(sum(ages[end].to_numpy() for end in people[1].pairs.T))
    expected = people_fit.effects().set_index("name")["mean"]["age"] * spread
    assert drawn[row] == pytest.approx(expected, rel=0.02)


def test_the_map_keeps_a_components_distances():
    features = np.random.default_rng(0).standard_normal((20, 2)) * [1, 50]
    data = sca.PairData(features, all_pairs(20), pdist(features / [1, 25]) < 1.5)
    result = fit(sca.SCA(1, sca.priors.LowRank(rank=2)), data, QUICK["map"])
    points = plots.positions(result).collections[1].get_offsets()
    expected = pdist(features, "mahalanobis", VI=result.metrics(0).to_numpy())
    np.testing.assert_allclose(pdist(points), expected, rtol=1e-3)


def test_names_on_a_crowded_map_do_not_cover_each_other():
    points = np.random.default_rng(0).standard_normal((40, 2))
    features = pd.DataFrame(points, [f"a rather long name {n}" for n in range(40)])
    data = sca.PairData(features, features.index.to_numpy()[all_pairs(40)], pdist(points) < 1)
    ax = plots.positions(fit(sca.SCA(1, sca.priors.LowRank(rank=2)), data, QUICK["map"]))
    ax.figure.canvas.draw()
    boxes = [label.get_window_extent() for label in ax.texts]
    assert 10 < len(boxes) < 40 and all(box.count_overlaps(boxes) == 1 for box in boxes)


@shares_fits
def test_the_map_is_coloured_by_a_column_or_a_series():
    result, train, _ = fit_of("sampled")
    ax = plots.positions(result, 1, "team")
    assert sorted(text.get_text() for text in ax.get_legend().texts) == ["a", "b", "c", "others"]
    ax = plots.positions(result, groups=train.features["age"][::-1])
    np.testing.assert_array_equal(ax.collections[-1].get_array().filled(np.nan), train.features["age"])
    with pytest.raises(ValueError, match="one of the columns: 'team'"):
        plots.positions(result, groups="office")


def test_the_heat_map_leaves_out_weak_components_and_greys_unstable_ones(people_fit):
    draws = people_fit.posterior.draws
    role, agreement = draws.role.copy(), np.array([1, 0, 1, 1, 1])
    role[1:, :, 2] = -1
    ax = plots.feature_weights(
        sca.Result(replace(people_fit.posterior, draws=replace(draws, role=role, agreement=agreement)))
    )
    ticks, rows = ([label.get_text() for label in axis.get_ticklabels()] for axis in (ax.xaxis, ax.yaxis))
    assert [(tick[0], "unstable" in tick) for tick in ticks] == [("0", False), ("1", True)]
    assert ax.images[0].get_array().mask.all(axis=0).tolist() == [False, True]
    assert not any("=" in row for row in rows) and {"school", "zip"} & set(rows)


@shares_fits
@pytest.mark.parametrize("kind", ["counts", "ratings", "levels"])
def test_calibration_of_values_compares_means(kind):
    result, _, test = fit_of(kind)
    means = result.predict(test)["mean"].to_numpy()
    halves = np.array_split(np.argsort(means), 2)
    expected = [[means[half].mean(), test.labels[half].mean()] for half in halves]
    np.testing.assert_allclose(
        plots.calibration(result, test, bins=2).containers[0][0].get_xydata(), expected
    )


def test_checks_are_placed_against_their_ranges():
    rows = {"inside": [3, 0, 4], "far": [9, 1, 1], "blank": [1, np.nan, np.nan], "exact": [0, 0, 0]}
    ax = plots.goodness_of_fit(pd.DataFrame(rows, ["observed", "lower", "upper"]).T)
    assert [marks.get_offsets()[0].tolist() for marks in ax.collections] == [[0.5, 0], [3, 1], [0, 3]]
    assert "not judged" in [text.get_text() for text in ax.texts]


def test_a_comparison_by_folds_has_error_bars():
    columns = {"r2": [0.1, 0.5], "r2_difference": [-0.4, 0], "r2_difference_se": [0.05, 0], "seconds": [1, 2]}
    ax = plots.comparison(pd.DataFrame(columns), "r2")
    np.testing.assert_allclose(ax.collections[1].get_segments()[0], [[0, 0], [0.2, 0]], atol=1e-12)
    assert "higher is better" in ax.get_xlabel()


def test_links_are_drawn_at_their_probabilities(people, people_fit):
    pairs = people[2].pairs[:4]
    ax = plots.links(people_fit, pairs)
    points = np.concatenate([marks.get_offsets() for marks in ax.collections[1::2]])
    np.testing.assert_allclose(points[points[:, 1].argsort(), 0], people_fit.predict(pairs)["probability"])
    assert ax.get_yticklabels()[0].get_text() == " – ".join(pairs[0])


def test_the_picture_of_a_metric_ignores_units(blocks, blocks_model):
    data = blocks[1]
    rescaled = sca.PairData(data.features * [1024, 1, 1, 1, 1, 1], data.pairs, data.labels)
    pictures = [
        plots.metrics(fit(blocks_model, each, "map")).images[0].get_array() for each in (data, rescaled)
    ]
    np.testing.assert_allclose(*pictures, atol=1e-3)


def test_a_thousand_features_get_few_labels():
    rng, group, pairs = np.random.default_rng(0), np.arange(30) % 3, all_pairs(30)
    features = rng.standard_normal((30, 1000)) + rng.standard_normal((3, 1000))[group]
    data = sca.PairData(features, pairs, np.ptp(group[pairs], axis=1) == 0)
    result = fit(sca.SCA(2, positions=False, terms=[]), data, QUICK["map"])
    assert 0 < len(plots.feature_weights(result).get_yticklabels()) <= 12
    assert len({label.get_text() for label in plots.metrics(result).get_yticklabels()}) == 40


def test_markup_in_names_stays_text(tmp_path):
    ids = [f"<script>{i}</script>" for i in range(12)]
    items = pd.DataFrame({"<img src=x> $\\bad$": np.arange(12) % 3}, index=ids)
    links = [(ids[a], ids[b]) for a, b in all_pairs(12)[1:] if (a - b) % 3 == 0]
    result = fit(sca.SCA(2), sca.PairData.from_links(items, links), QUICK["svi"])
    plots.write_report(result, tmp_path / "report.html", networks=2)
    page = (tmp_path / "report.html").read_text(encoding="utf-8")
    assert "&lt;script&gt;" in page and "&lt;img src=x&gt;" in page and "http" not in page.split("base64")[0]
    assert not any(
        markup in text for markup in ("<script>", "<img src=x>") for text in (page, result._repr_html_())
    )
