"""Triplets and raters, from files to predictions, against the same call in Python."""

import numpy as np
import pandas as pd
import pytest
from helpers import fit

import sca_bayes as sca
from sca_bayes import fitting
from sca_bayes.cli import main

TRUTH = sca.datasets.make_triplets(8, 3, 20)
TRIALS = TRUTH.trials.assign(rater=TRUTH.trials["rater"].map({1: "ann", 2: "=bo", 3: "cy"}))
SWAPPED = np.arange(len(TRIALS)) % 2 == 0
SHOWN = pd.DataFrame(
    {
        "who": TRIALS["rater"],
        "left": TRIALS["nearer"].mask(SWAPPED, TRIALS["further"]),
        "centre": TRIALS["anchor"],
        "right": TRIALS["further"].mask(SWAPPED, TRIALS["nearer"]),
        "said": np.where(SWAPPED, "right", "left"),
    }
)
BRIEF = sca.infer.MAP(max_iterations=5)

pytestmark = pytest.mark.filterwarnings("ignore::sca_bayes.FitWarning")


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setitem(fitting._METHODS, "map", lambda: BRIEF)
    TRUTH.features.to_csv("items.csv")
    TRIALS.to_csv("ordered.csv", index=False)
    TRIALS.to_csv("bare.csv", index=False, header=False)
    SHOWN.to_csv("shown.csv", sep=";")
    TRIALS.iloc[:, [0, 1, 3]].assign(stars=np.arange(60) % 5).to_csv("rated.csv", index=False)


def fitted(arguments):
    return main(["fit", *arguments.split(), "--method", "map", "-o", "fit.nc"])


@pytest.mark.parametrize(
    "arguments", ["ordered.csv --raters rater", "bare.csv --raters 4", "shown.csv --raters who --answer said"]
)
@pytest.mark.parametrize("items", ["items.csv", ""])
def test_a_file_of_triplets_gives_the_fit_that_python_does(items, arguments):
    assert fitted(f"{items} {arguments} --triplets nearer") == 0
    assert main(["predict", "fit.nc", "--pairs", "ordered.csv", "-o", "out.csv"]) == 0
    data = sca.PairData.from_triplets(TRUTH.features if items else None, TRIALS, "nearer", raters="rater")
    found, expected = pd.read_csv("out.csv"), fit(sca.SCA(), data, BRIEF).predict(data)
    np.testing.assert_allclose(found["probability"], expected["probability"], atol=1e-4)
    assert found.columns[:3].tolist() == ["anchor", "nearer", "further"] and "'=bo" in set(found["rater"])


def test_a_fit_to_triplets_answers_about_pairs_and_new_items():
    assert (
        fitted("items.csv ordered.csv --triplets nearer --raters rater --test-size 0.3 --split-by rater") == 0
    )
    TRUTH.features[:1].rename({"i000": "new"}).to_csv("new.csv")
    for text, width in {"new,i001,i002": 3, "new,i001": 2}.items():
        with open("asked.csv", "w") as file:
            file.write(text)
        assert (
            main(["predict", "fit.nc", "--pairs", "asked.csv", "--features", "new.csv", "-o", "out.csv"]) == 0
        )
        assert pd.read_csv("out.csv").columns[width] == "probability"
    assert main(["report", "fit.nc"]) == 0 and len(set(sca.load("fit.nc").raters(of="habits")["rater"])) == 2


def test_ratings_are_predicted_for_a_named_rater(capsys):
    assert fitted("rated.csv --values stars --kind rating --columns anchor nearer") == 0
    assert "--raters rater" in capsys.readouterr().err
    assert fitted("rated.csv --values stars --kind rating --raters rater") == 0
    TRIALS.iloc[:2, :2].to_csv("asked.csv", index=False, header=False)
    assert main(["predict", "fit.nc", "--pairs", "asked.csv", "--rater", "cy", "-o", "out.csv"]) == 0
    expected = sca.load("fit.nc").predict(TRIALS.iloc[:2, :2], rater="cy")["mean"]
    np.testing.assert_allclose(pd.read_csv("out.csv")["mean"], expected, 1e-5)


def test_a_bad_triplet_is_named_by_its_line(capsys):
    SHOWN.assign(said=SHOWN["said"].mask(SHOWN.index == 4, "timeout")).to_csv("bad.csv", index=False)
    assert fitted("bad.csv --triplets nearer --answer said --raters who") != 0
    assert "bad.csv: Line 6, column 'said', has the answer 'timeout'" in capsys.readouterr().err
    with pytest.raises(SystemExit):
        fitted("ordered.csv --triplets odd --directed")
    assert "--directed cannot go with --triplets" in capsys.readouterr().err
