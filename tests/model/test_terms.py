"""The terms' columns against dense sums, what they may not see, and users' own terms."""

import subprocess
import sys
from copy import copy

import numpy as np
import pandas as pd
import pyro
import pyro.distributions as dist
import pytest
import scipy.sparse as sp
from helpers import QUICK, all_pairs, asked_of, fit, problem_of, random_data, raw_columns_of, unpooled
from scipy.special import expit, logit
from sklearn.feature_extraction.text import TfidfTransformer

import sca_bayes as sca
from models.shared_groups import SharedGroups
from sca_bayes.data.training import prepare
from sca_bayes.terms import Closure, Covariates, Neighbourhood, Pairs, Reciprocity, Term, Traits, tabulated

SVI = sca.infer.SVI(draws=200)


class Given(Term):
    def __init__(self, make):
        self.make = make

    def columns(self, pairs):
        return self.make(pairs)


def columns_of(term, data, rows):
    return term.columns(asked_of(data, rows))


def arcs_of(data):
    arcs = np.zeros((len(data.ids),) * 2)
    arcs[*data.pairs[data.labels == 1].astype(int).T] = 1
    return arcs


@pytest.mark.parametrize("directed", [False, True])
def test_closure_equals_dense_products(directed):
    data = random_data(n_items=14, directed=directed)
    out, rows = arcs_of(data), data.pairs.astype(int)
    either = np.maximum(out, out.T)
    weight = np.diag(1 / either.sum(axis=1))
    expected = {"three-step paths": either @ weight**0.5 @ either @ weight**0.5 @ either}
    if directed:
        expected |= {"two-step paths": out @ weight @ out, "two-step paths back": out.T @ weight @ out.T}
        expected |= {"shared targets": out @ weight @ out.T, "shared sources": out.T @ weight @ out}
    else:
        expected["shared neighbours"] = either @ weight @ either
    found = columns_of(Closure(), data, rows)
    for name, square in expected.items():
        np.testing.assert_allclose(found[name] ** 2, square[*rows.T], atol=1e-6, err_msg=name)


def test_neighbourhood_equals_dense_products():
    data = random_data(n_items=14)
    links, rows = arcs_of(data) + arcs_of(data).T, data.pairs.astype(int)

    def unit(x):
        return x / np.linalg.norm(x, axis=1, keepdims=True)

    own = unit(prepare(data)[0].items.summary)
    step = (links + np.eye(14)) / np.sqrt(np.outer(*[links.sum(axis=1) + 1] * 2))
    smoothed, across = unit(step @ step @ own), own @ unit(links @ own).T
    found = columns_of(Neighbourhood(), data, rows)
    np.testing.assert_allclose(found["smoothed features"], (smoothed @ smoothed.T)[*rows.T], atol=1e-5)
    np.testing.assert_allclose(
        found["like the other's neighbours"], (across + across.T)[*rows.T] / 2, atol=1e-5
    )


def test_reciprocity_tells_absent_from_unknown():
    data = sca.PairData(None, [(0, 1), (1, 2), (2, 0)], [1, 0, 1], ids=range(3), directed=True)
    found = columns_of(Reciprocity(), data, np.array([(1, 0), (2, 1), (0, 1)]))
    np.testing.assert_array_equal(found["reverse"], [1, 0, np.nan])
    np.testing.assert_array_equal(found["reverse unknown"], [False, False, True])


@pytest.mark.parametrize(
    "options", [{}, {"directed": True}, {"targets": np.eye(6)}], ids=["", "directed", "two"]
)
def test_a_pairs_own_label_never_reaches_its_columns(options):
    data = random_data(n_items=12, **options)
    terms = [Closure(), Neighbourhood(), *[Reciprocity()] * data.directed]

    def raw(labels):
        program = sca.SCA(0, item_effects=False, terms=terms).program(
            sca.PairData(data.features, data.pairs, labels, **options)
        )
        return raw_columns_of(program)

    before = raw(data.labels)
    for pair in (0, 17, 40):
        after = raw(data.labels ^ (np.arange(len(data)) == pair))
        np.testing.assert_allclose(after[pair], before[pair], atol=1e-5)
        assert not np.allclose(after, before, atol=1e-3)


@pytest.mark.parametrize("sampled", [False, True], ids=["all pairs", "sampled non-links"])
def test_a_random_graph_shows_no_effect_and_predicts_nothing(sampled):
    rng, n_items = np.random.default_rng(0), 250 if sampled else 80
    features, pairs = rng.standard_normal((n_items, 3)), all_pairs(n_items)
    links = pairs[rng.random(len(pairs)) < 8 / n_items]
    train, test = sca.PairData.from_links(features, links, 3 if sampled else "all").split(0.3)
    result = fit(sca.SCA(2), train, SVI)
    n_links = test.labels.sum()
    error = np.sqrt((1 / n_links + 1 / (len(test) - n_links)) / 12)
    assert result.score(test)["auc"] == pytest.approx(0.5, abs=3 * error)
    effects = result.effects()
    assert "Closure" in set(effects["term"]) and (effects["mean"].abs() < 3.5 * effects["sd"]).all()


@pytest.mark.slow
def test_item_effects_and_closure_do_not_give_training_labels_away():
    """Links depend on popularity alone. With its trend in the degrees left in, closure reads the labels."""

    class WithTrend(sca.terms.Closure):
        grows_with_degree = False

    rng, pairs = np.random.default_rng(0), all_pairs(70)
    labels = rng.random(len(pairs)) < expit(rng.standard_normal(70)[pairs].sum(axis=1) - 1.5)
    train, test = sca.PairData(None, pairs, labels).split(0.3)
    results = [fit(sca.SCA(0, terms=[term]), train, "auto") for term in (sca.terms.Closure(), WithTrend())]
    clean, leaky = ((each.effects()["mean"].abs() / each.effects()["sd"]).max() for each in results)
    assert clean < 1.5 < leaky  # 3 sds before the widening
    assert results[0].score(test)["log_loss"] < results[1].score(test)["log_loss"]


@pytest.mark.parametrize(
    "options", [{}, {"directed": True}, {"targets": np.eye(6)}], ids=["", "directed", "two"]
)
def test_new_pairs_lose_the_same_degree_trend_as_training_pairs(options):
    program = sca.SCA(1).program(random_data(n_items=20, **options))
    rows, terms = program.likelihood.rows, program.prior.terms[0]
    assert terms.degree_slopes.any()
    for index, pairs in Pairs.in_training(rows.items, program.prior.terms.groups, 0).blind_to_own_links():
        found = terms.with_graph(terms.plain_columns(pairs), pairs, pairs.graph)
        np.testing.assert_allclose(found, rows.columns[index], atol=1e-3)


def test_a_returned_tie_is_evidence_once_and_not_twice():
    """In a model with nothing else, the pairs' 2 × 2 table gives the odds ratio and its error exactly."""
    rng, pairs = np.random.default_rng(0), all_pairs(80)
    state = rng.choice(4, len(pairs), p=[0.64, 0.12, 0.12, 0.12])
    data = sca.PairData(None, [*pairs, *pairs[:, ::-1]], np.append(state % 2, state // 2), directed=True)
    result = fit(sca.SCA(0, item_effects=False, terms=[sca.terms.Reciprocity()]), data, "auto")
    none, one, mutual = (np.isin(state, kinds).sum() for kinds in ([0], [1, 2], [3]))
    found, error = result.effects().iloc[0], np.sqrt(1 / none + 4 / one + 1 / mutual)
    assert found["mean"] == pytest.approx(np.log(4 * none * mutual / one**2), abs=error / 2)
    assert found["sd"] == pytest.approx(error, rel=0.15)
    assert float(result.to_arviz().posterior["coefficient"].std()) == pytest.approx(found["sd"], rel=1e-4)


def markets(differ, alike):
    rng = np.random.default_rng(0)
    people = pd.DataFrame({"side": rng.choice(["buys", "sells"], 50), "age": rng.normal(size=50)})
    pairs = all_pairs(50)
    across = np.diff(pd.factorize(people["side"])[0][pairs])[:, 0] != 0
    return sca.PairData(people, pairs, rng.random(len(pairs)) < np.where(across, differ, alike))


def test_opposites_attract_where_the_data_say_so(tmp_path):
    data = markets(differ=0.3, alike=0.05)
    result = fit(sca.SCA(2, positions=False), data, sca.infer.Langevin(max_steps=1200))
    assert result.effects().query("term == 'Opposites'")["name"].tolist() == ["difference in side"]
    assert result.contrast("side")["upper"] < 0
    result.save(tmp_path / "fit.nc")
    pd.testing.assert_frame_equal(sca.load(tmp_path / "fit.nc").predict(data), result.predict(data))


def test_opposites_are_off_otherwise_and_cannot_take_likeness():
    for data in (markets(differ=0.05, alike=0.3), markets(differ=0.2, alike=0.2)):
        assert "Opposites" not in repr(fit(sca.SCA(1), data, sca.infer.MAP(2)))
    model = sca.SCA(1, terms=[sca.terms.Opposites(["side"])])
    assert 0 <= fit(model, markets(differ=0.05, alike=0.3), "map").effects()["mean"][0] < 0.05


@pytest.mark.parametrize("differ", [0.3, 0.4])
def test_repeating_the_pairs_is_no_more_evidence_of_opposites(differ):
    once = markets(differ, alike=0.18)
    often = sca.PairData(once.features, np.tile(once.pairs, (20, 1)), np.tile(once.labels, 20))
    assert ["Opposites" in repr(sca.SCA().for_data(data)) for data in (once, often)] == [differ > 0.3] * 2


class Steps(sca.terms.Term):
    """A smooth curve in the gap between two items: knots from the training pairs, and a learned scale."""

    knots = ()

    def fitted_to(self, pairs):
        fitted = copy(self)
        fitted.knots = np.quantile(np.abs(np.subtract(*pairs.feature("x0"))), [0.25, 0.5, 0.75])
        return fitted

    def columns(self, pairs):
        gap = np.abs(np.subtract(*pairs.feature("x0")))
        return {f"step {j}": gap > knot for j, knot in enumerate(self.knots)}

    def sample(self, names):
        scale = pyro.sample("step_scale", dist.HalfNormal(1.0), infer={"variance_component": True})
        return scale * pyro.sample("step_raw", dist.Normal(0.0, 1.0).expand([len(names)]).to_event(1))


def test_a_term_may_learn_its_knots_and_sample_its_own_coefficients(tmp_path):
    rng, pairs, term = np.random.default_rng(0), all_pairs(70), Steps()
    x = rng.standard_normal((70, 1))
    gap = np.abs(np.diff(x[pairs, 0]))[:, 0]
    data = sca.PairData(x, pairs, rng.random(len(pairs)) < expit(2.0 * (gap > np.median(gap)) - 2))
    result = fit(sca.SCA(0, item_effects=False, terms=[term]), data, "auto")
    found = result.effects()
    assert (np.abs(found["mean"] - [0, 2, 0]) < 3.5 * found["sd"]).all() and term.knots == ()
    result.save(tmp_path / "fit.nc")
    new, loaded = rng.standard_normal((4, 1)), sca.load(tmp_path / "fit.nc", terms=[Steps()])
    pd.testing.assert_frame_equal(loaded.predict(all_pairs(4), new), result.predict(all_pairs(4), new))


def test_a_term_that_grows_with_degree_but_reads_no_graph_predicts_as_it_was_fitted():
    class Busy(sca.terms.Term):
        grows_with_degree = True

        def columns(self, pairs):
            return {"busy": np.add(*pairs.feature("x0"))}

    model = sca.SCA(1, item_effects=True, terms=[Busy(), sca.terms.Closure()])
    problem = problem_of(model, data := random_data(n_items=20))
    asked = problem.program.prior.terms[0].plain_columns(asked_of(data, data.pairs))
    np.testing.assert_allclose(asked[:, 0], problem.program.likelihood.rows.columns[:, 0], atol=1e-5)


@pytest.mark.parametrize(
    ("column", "message"),
    [(np.subtract, r"for \(b, a\)"), (lambda a, b: a + b - np.mean(a + b), "among other pairs")],
    ids=["asymmetric", "centred in its batch"],
)
def test_a_term_that_depends_on_more_than_the_pair_is_refused(column, message):
    class Own(sca.terms.Term):
        def columns(self, pairs):
            return {"own": column(*pairs.feature("x0"))}

    with pytest.raises(ValueError, match=message):
        fit(sca.SCA(1, terms=[Own()]), random_data(), "map")


@pytest.mark.slow
def test_a_hub_with_50_000_neighbours():
    """Its neighbours form over a billion pairs, so anything that lists those would not end."""
    n, rng = 50_000, np.random.default_rng(0)
    spokes = np.column_stack([np.zeros(n, int), np.arange(1, n + 1)])
    rim = np.arange(1, 2001).reshape(-1, 2)
    data = sca.PairData.from_links(rng.standard_normal((n + 1, 2)), np.vstack([spokes, rim]), 1)
    found = columns_of(Closure(), data, np.array([(3000, 4000), (1, 3)]))
    np.testing.assert_allclose(found["shared neighbours"] ** 2, 1 / n)
    result = fit(sca.SCA(0, terms=[Closure(), Neighbourhood()]), data, sca.infer.MAP(max_iterations=2))
    top = result.top_links(3)
    assert len(top) == 3 and top["probability"].between(0, 1).all()


def test_predictions_follow_from_the_tables_in_the_users_units():
    rng, pairs = np.random.default_rng(0), np.argwhere(~np.eye(20, dtype=bool))
    items = pd.DataFrame({"age": rng.normal(40, 10, 20), "pay": rng.normal(5000, 900, 20)})
    miles, x = rng.uniform(0, 300, (20, 20)), items.to_numpy()
    labels = rng.random(len(pairs)) < 0.1 + 0.7 * (np.abs(np.diff(x[pairs, 0])[:, 0] - 5) < 6)
    data = sca.PairData(items, pairs, labels, directed=True, covariates={"miles": miles})
    model = sca.SCA(
        2,
        sca.priors.LowRank(2),
        item_effects=True,
        positions=True,
        shift=True,
        terms=[Traits(), Covariates()],
    )
    result = fit(model, data, QUICK["map"])

    source, target = pairs.T
    columns = {"miles": miles[source, target]}
    for j, name in enumerate(items):
        columns |= {f"sender {name}": x[source, j], f"receiver {name}": x[target, j]}
    effects = result.effects().set_index("name")["mean"]
    offset = sum(effects[name] * (column - column.mean()) for name, column in columns.items())
    np.testing.assert_allclose(result.contributions(pairs).sum(axis=1), offset, atol=1e-4)

    found = result.to_arviz(sites=True).posterior.isel(chain=0, draw=0)
    theta, own = {name: found[name].to_numpy() for name in found}, result.items()
    popularity = own["sender"].to_numpy()[source] + own["receiver"].to_numpy()[target]
    gap, places = (
        (x[target] - x[source])[:, None] - theta["shift"],
        theta["position_raw"] * theta["position_scale"],
    )
    d = np.einsum("pki,kij,pkj->pk", gap, theta["metric_matrix"], gap) + (
        (places[source] - places[target]) ** 2
    ).sum(1)
    fires = theta["strength"] * expit(theta["bias"] - d) / expit(theta["bias"])
    link = 1 - (1 - theta["leak"]) * (1 - fires).prod(axis=1)
    np.testing.assert_allclose(
        result.predict(pairs)["probability"], expit(logit(link) + offset + popularity), atol=1e-4
    )
    np.testing.assert_allclose(unpooled(result).explain(pairs)[[0, 1]], fires / link[:, None], atol=1e-3)


def test_a_blank_covariate_counts_as_the_mean():
    square = np.add.outer(np.arange(9.0), np.arange(9.0))
    square[[0, 1], [1, 0]] = np.nan
    data = random_data(covariates={"sum": square})
    shifts = fit(sca.SCA(0, terms=[Covariates()]), data, QUICK["map"]).contributions([(0, 1), (0, 2)])
    assert shifts["Covariates"].iloc[0] == 0 != shifts["Covariates"].iloc[1]


def test_unseen_items_are_as_linkable_as_seen_ones(people):
    train, test = people[0].data.split(0.25, by="item")
    result = fit(sca.SCA(3, terms=[Closure(), Neighbourhood()]), train, QUICK["svi"])
    assert result.predict(test)["probability"].mean() == pytest.approx(test.labels.mean(), rel=0.2)
    assert result.score(test)["auc"] > 0.8 and (~result.items()["seen"]).sum() == 25


class Hubs(Term):
    uses_graph = True

    def columns(self, pairs):
        return {"busier end": pairs.graph.degree[pairs.rows].max(axis=1)}


@pytest.mark.slow
def test_a_new_process_needs_no_term_class(tmp_path):
    terms = [Hubs(), Given(lambda pairs: {"product": np.multiply(*pairs.feature("x0"))})]
    train = random_data(n_items=12, blanks=True).split(0.3)[0]
    result = fit(sca.SCA(1, terms=terms), train, QUICK["svi"])
    result.save(tmp_path / "fit.nc")
    code = "from sca_bayes import load; load('fit.nc').save('2.nc'); print(load('2.nc').top_links().to_csv())"
    printed = subprocess.check_output([sys.executable, "-c", code], cwd=tmp_path, text=True)
    assert printed.strip() == result.top_links().to_csv().strip()


def test_a_term_too_large_to_save_is_asked_for(tmp_path, monkeypatch):
    monkeypatch.setattr(tabulated, "_LARGEST_TABLE", 10)
    train, test = random_data().split(0.3)
    result, path = fit(sca.SCA(0, terms=[Hubs()]), train, QUICK["map"]), tmp_path / "fit.nc"
    with pytest.warns(sca.FitWarning, match="too many pairs"):
        result.save(path)
    with pytest.raises(ValueError, match=r"terms=\[Hubs"):
        sca.load(path).predict(test)
    with pytest.raises(ValueError, match="no term named Closure"):
        sca.load(path, terms=[Closure()])
    pd.testing.assert_frame_equal(sca.load(path, terms=[Hubs()]).predict(test), result.predict(test))


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda pairs: np.ones(len(pairs)), "arrays by name"),
        (lambda pairs: {"x": np.ones(3)}, r"expected a number for each pair, \(36,\)"),
        (lambda pairs: {"x": np.full(len(pairs), "a")}, "expected a number"),
        (lambda pairs: {"x": np.full(len(pairs), np.inf)}, "use NaN"),
        (lambda pairs: {"x": pairs.feature("age")[0]}, "no column 'age'"),
        (lambda pairs: {"x": pairs.covariate("miles")}, "no covariate 'miles'"),
        (lambda pairs: {"x": pairs.graph.degree}, "uses_graph = True"),
    ],
)
def test_a_mistake_in_a_term_says_what_was_expected(make, message):
    with pytest.raises((ValueError, TypeError), match=message):
        fit(sca.SCA(1, terms=[Given(make)]), random_data())


def test_shared_groups_recipe_finds_their_effect():
    rng, pairs = np.random.default_rng(0), all_pairs(60)
    member = rng.random((60, 12)) < 0.15
    shared = (member / np.log1p(member.sum(axis=0)) @ member.T)[*pairs.T]
    data = sca.PairData(None, pairs, rng.random(len(pairs)) < expit(3 * shared - 2))
    assert not member.any(axis=1).all()
    term = SharedGroups(pd.DataFrame(np.argwhere(member), columns=["id", "club"]))
    found = fit(sca.SCA(0, item_effects=False, terms=[term]), data, SVI).effects().iloc[0]
    assert found["sd"] < 0.4 and found["mean"] == pytest.approx(3, abs=3.5 * found["sd"])


@pytest.mark.parametrize("by_name", [True, False])
def test_a_widened_interval_stays_within_the_prior(by_name, tmp_path):
    prior = dist.HalfNormal(0.3)
    model = sca.SCA(0, terms=[Closure({"shared neighbours": prior} if by_name else prior)])
    fit(model, random_data(n_items=20), QUICK["svi"]).save(tmp_path / "fit.nc")
    effect = sca.load(tmp_path / "fit.nc").effects(0.99).set_index("name").loc["shared neighbours"]
    assert effect["lower"] == 0 < effect["upper"]


@pytest.mark.parametrize("form", [np.asarray, sp.csr_array])
def test_the_cosine_is_that_of_tf_idf_and_is_for_wide_tables(form):
    rng = np.random.default_rng(0)
    counts, pairs = (rng.random((30, 150)) < rng.uniform(0.1, 0.5, 150)).astype(float), all_pairs(30)
    data = sca.PairData(form(counts), pairs, rng.random(len(pairs)) < 0.3)
    unit = TfidfTransformer().fit_transform(counts).toarray()
    found = sca.terms.Cosine().columns(asked_of(data, pairs))["cosine"]
    np.testing.assert_allclose(found, (unit @ unit.T)[*pairs.T], atol=1e-5)
    for each, has_it in [(data, True), (random_data(), False)]:
        assert ("Cosine" in [term.name for term in sca.SCA().for_data(each).terms]) == has_it
