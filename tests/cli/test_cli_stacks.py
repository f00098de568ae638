import io

import numpy as np
import pandas as pd
import pytest
from helpers import fit
from stacks import EDGES, ITEMS, LINKS, layered, waved

import sca_bayes as sca
from sca_bayes import fitting
from sca_bayes.cli import main

BRIEF = sca.infer.MAP(5)

pytestmark = pytest.mark.filterwarnings("ignore::sca_bayes.FitWarning")


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setitem(fitting._METHODS, "map", lambda: BRIEF)
    ITEMS.to_csv("items.csv", index_label="id")
    EDGES.rename(columns={"layer": "round"}).to_csv("edges.csv", index=False)
    EDGES[::20].rename(columns={"layer": "round"})[["source", "target"]].drop_duplicates().to_csv(
        "ask.csv", index=False
    )


def run(arguments, capsys):
    capsys.readouterr()
    assert main(arguments.split()) == 0
    return capsys.readouterr()


FIT = "fit items.csv edges.csv --directed --method map -o fit.nc"


@pytest.mark.slow
@pytest.mark.parametrize(
    ("flag", "make", "asked", "in_python"),
    [
        ("--layer", layered, "--layer 2020", lambda result, pairs: result.predict(pairs, layer=2020)),
        ("--time", waved, "--steps 2", lambda result, pairs: result.forecast(pairs, 2)),
    ],
)
def test_the_command_fits_and_predicts_as_python_does(flag, make, asked, in_python, capsys):
    run(f"{FIT} {flag} round", capsys)
    found = pd.read_csv(io.StringIO(run(f"predict fit.nc --pairs ask.csv {asked}", capsys).out))
    expected = in_python(fit(sca.SCA(), make(non_links=10), BRIEF), pd.read_csv("ask.csv"))
    np.testing.assert_allclose(found["probability"], expected["probability"], rtol=1e-3, atol=1e-5)
    run("predict fit.nc --top 4 -o top.csv", capsys)
    again = pd.read_csv(io.StringIO(run("predict fit.nc --pairs top.csv", capsys).out))
    pd.testing.assert_frame_equal(again, pd.read_csv("top.csv").drop(columns="false_share"), rtol=1e-4)


def test_events_need_a_period_and_the_last_wave_is_held_out(capsys):
    EDGES.assign(layer=EDGES["layer"].astype(str) + "-03-14").rename(columns={"layer": "date"}).to_csv(
        "edges.csv", index=False
    )
    run(
        "fit items.csv edges.csv --directed --method map --time date --period Y --test-size 0.2 -o fit.nc",
        capsys,
    )
    result = sca.load("fit.nc")
    assert result.layers()["wave"].astype(str).unique().tolist() == ["2019", "2020", "2021"]
    train, test = (
        waved({year: LINKS[year] for year in (2019, 2020, 2021)}),
        waved().split(1)[1],
    )
    pd.testing.assert_series_equal(
        result.held_out_scores, fit(sca.SCA(), train, BRIEF).score(test), rtol=1e-3
    )
    assert result.held_out_scores["auc"] > 0.7  # most ties last
    assert result.held_out_scores["new_auc"] > 0


def test_a_column_of_layers_gets_a_hint_that_names_the_flag(capsys):
    EDGES.to_csv("edges.csv", index=False)
    assert "--layer" in run(f"{FIT} --no-graph-terms", capsys).err
    assert "Closure" not in sca.load("fit.nc").effects()["term"].tolist()


def test_a_column_of_waves_among_the_pairs_is_read(capsys):
    run(f"{FIT} --time round", capsys)
    (pairs := pd.DataFrame({"source": "A", "target": "B", "wave": [2020, 2021]})).to_csv(
        "ask.csv", index=False
    )
    found = pd.read_csv(io.StringIO(run("predict fit.nc --pairs ask.csv", capsys).out))
    np.testing.assert_allclose(
        found["probability"], sca.load("fit.nc").predict(pairs)["probability"], rtol=1e-4
    )
