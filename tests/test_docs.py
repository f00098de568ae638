import ast
import doctest
import inspect
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import sca_bayes as sca

ROOT = Path(__file__).parent.parent
README = ROOT / "README.md"
PAGES = [README, ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").glob("*.md"))]
SLOW_PAGES = ["README.md", "inference.md", "priors.md", "reporting.md"]


def examples(page):
    return re.findall(r"```python\n(.*?)```", page.read_text(encoding="utf-8"), re.S)


def check_readme(result, test, **_):
    found = {frozenset(top.split(", ")) for top in result.components().query("active")["top_features"]}
    assert found >= {frozenset(["school", "age"]), frozenset(["zip"])}
    assert result.score(test)["auc"] > 0.9
    assert result.predict([("p000", "p046")])["probability"][0] > 0.5
    assert result.explain([("p000", "p046")]).to_numpy().max() > 0.9


def check_data(data, advice, stars, spaced, newcomer, to_everyone, **_):
    assert [len(data), data.labels.sum(), len(advice), len(stars)] == [10, 2, 19, 3]
    top = spaced.top_links(3, features=newcomer, covariates={"metres": to_everyone})
    assert top["source"].tolist() == ["d1"] * 3 and top["target"][0] == "b1"  # of her office, and nearest


def check_ecosystem(result, test, nx, points, coordinates, search, **_):
    assert result.score(test)["auc"] > 0.97 and search.best_score_ > 0.97
    assert len(nx.read_gexf("likely.gexf")) > 5
    gaps = [
        np.linalg.norm(np.diff(np.asarray(each), axis=0), axis=1) for each in (coordinates, points[:, :1])
    ]
    assert np.corrcoef(gaps)[0, 1] > 0.95  # links follow the first column alone


def check_inference(fits, test, exported, az, **_):
    table = sca.compare(fits, test, reference="default")
    assert table["auc"].min() > 0.85 and np.ptp(table["auc"]) < 0.02
    assert az.summary(exported).loc["share[0]", "mean"] == pytest.approx(0.5, abs=0.15)


def check_judgements(result, test, study, **_):
    assert set(result.components().query("active")["top_features"]) == set(study.true_use)
    assert result.score(test)["accuracy"] > 0.7


def check_layers_and_waves(result, test, edges, **_):
    scores = result.score(test)
    assert scores["auc"] > 0.95 and scores["new_auc"] > 0.7
    assert edges["year"].tolist() == [2019, 2020, 2021, 2020, 2021]


def check_model(data, from_known, log_joint, **_):
    gaps = np.square(np.diff(np.asarray(data.features)[data.pairs], axis=1)).sum(axis=(1, 2))
    chance = 0.9 * (1 + np.exp(-4)) / (1 + np.exp(gaps - 4))
    assert from_known.sum() == pytest.approx(chance.sum(), abs=4 * np.sqrt(chance @ (1 - chance)))
    assert -np.inf < log_joint < 0


def check_priors(default, data, result, **_):
    assert default.n_components >= 3 and "Traits" in [term.name for term in default.terms]
    assert result.effects()["name"].tolist() == ["the elder's age"] and result.score(data)["auc"] > 0.9


def check_reasons(result, pair, **_):
    assert result.n_reasons().idxmax() == 3
    assert {"school", "zip"} <= set(result.relevance().query("matters > 0.5")["column"])
    assert result.evidence([pair])["log_odds"][1:].sum() > 0


def check_reporting(result, test, table, **_):
    assert result.expected_links(test)["mean"] == pytest.approx(test.labels.sum(), abs=20)  # four sds
    assert table["auc"]["components"] > table["auc"]["null"] + 0.15
    assert "school" in Path("report.html").read_text(encoding="utf-8")


@pytest.mark.parametrize(
    "page",
    [
        pytest.param(page, marks=[pytest.mark.slow] * (page.name in SLOW_PAGES))
        for page in PAGES
        if examples(page)
    ],
    ids=lambda page: page.name,
)
def test_examples_run_and_find_what_is_there(page, tmp_path, monkeypatch):
    """A page with examples needs a check above, which takes the names that they leave behind."""
    monkeypatch.chdir(tmp_path)
    namespace = {}
    exec("\n".join(examples(page)), namespace)
    globals()["check_" + page.stem.lower().replace("-", "_")](**namespace)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!http|#)([^)#]+)", page.read_text(encoding="utf-8"))
    assert [target for target in targets if not (page.parent / target).exists()] == []


@pytest.mark.parametrize(
    "module",
    [sca, sca.datasets, sca.infer, sca.plots, sca.poster, sca.priors, sca.terms],
    ids=lambda m: m.__name__,
)
def test_public_names_have_docstrings(module):
    things = {name: getattr(module, name) for name in module.__all__}
    for name, cls in [(name, thing) for name, thing in things.items() if inspect.isclass(thing)]:
        things |= {
            f"{name}.{k}": getattr(cls, k)
            for k, v in vars(cls).items()
            if k[0] != "_" and inspect.isroutine(v)
        }
    assert [name for name, thing in things.items() if not inspect.getdoc(thing)] == []


def run_examples(thing, names):
    """Returns the names that the docstring's examples leave behind."""
    found = doctest.DocTestParser().get_doctest(inspect.getdoc(thing), names, thing.__qualname__, None, 0)
    failed, attempted = doctest.DocTestRunner().run(found, clear_globs=False)
    assert attempted and not failed, thing.__qualname__
    return found.globs


def with_examples(owner):
    members = (getattr(owner, name) for name in dir(owner) if name[0] != "_")
    return [each for each in members if callable(each) and ">>>" in (inspect.getdoc(each) or "")]


@pytest.mark.parametrize("thing", with_examples(sca), ids=lambda thing: thing.__name__)
def test_the_docstrings_examples_give_what_they_show(thing, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = run_examples(thing, {"sca": sca, "pd": pd})
    for method in with_examples(thing):
        run_examples(method, names)


def test_the_main_calls_have_examples():
    found = {each.__name__ for owner in (sca, sca.PairData, sca.Result) for each in with_examples(owner)}
    assert found >= {"SCA", "fit", "from_links", "from_values", "predict", "explain", "to_arviz", "save"}


def test_the_changelog_begins_with_this_version():
    versions = re.findall(r"^## (.+)", (ROOT / "CHANGELOG.md").read_text(encoding="utf-8"), re.M)
    assert versions[0] == sca.__version__ and len(set(versions)) == len(versions)


def test_the_manual_shows_the_posters_program_as_it_is():
    page = (ROOT / "docs" / "model.md").read_text(encoding="utf-8")
    for function in (sca.poster.chance_of_being_alike, sca.poster.model, sca.poster.em_guide):
        assert inspect.getsource(function) in page


def imported_by(path):
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import | ast.ImportFrom):
            within = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
            yield from (within + alias.name for alias in node.names)


def test_imports_run_down_the_table_in_the_docs():
    page = (ROOT / "docs" / "architecture.md").read_text(encoding="utf-8")
    layers = re.findall(r"^\| `(\w+)` \|", page.partition("## Packages")[2].partition("\n## ")[0], re.M)
    assert set(layers) == {path.parent.name for path in ROOT.glob("sca_bayes/*/__init__.py")}
    for place, layer in enumerate(layers):
        for path in (ROOT / "sca_bayes" / layer).rglob("*.py"):
            used = {name.split(".")[1] for name in imported_by(path) if name.startswith("sca_bayes.")}
            assert not used & set(layers[place + 1 :]), path
