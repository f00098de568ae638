import subprocess
import sys

import pandas as pd
import pytest

import sca_bayes as sca
from sca_bayes.cli import main

ITEMS = "id,age,office\n007,30.5,Zürich\nNA,41,Oslo\n=1+1,,Oslo\nd,52,Zürich\n"
LINKS = "source,target\n007,d\nNA,=1+1\n"


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "items.csv").write_text(ITEMS, encoding="utf-8")
    (tmp_path / "links.csv").write_text(LINKS, encoding="utf-8")
    return tmp_path


@pytest.mark.slow
def test_fit_predict_and_report(folder):
    assert main(["fit", "items.csv", "links.csv", "-o", "fit.nc", "--components", "2"]) == 0
    assert main(["predict", "fit.nc", "--pairs", "links.csv", "-o", "out.csv"]) == 0
    table = pd.read_csv("out.csv", keep_default_na=False, dtype={"source": str})
    assert table[["source", "target"]].to_numpy().tolist() == [["007", "d"], ["NA", "'=1+1"]]
    expected = sca.load("fit.nc").predict([("007", "d"), ("NA", "=1+1")])
    assert table["probability"].tolist() == pytest.approx(expected["probability"].tolist(), rel=1e-5)

    (folder / "new.csv").write_text("id,office,age\nnew,Lima,33\n")
    assert main(["predict", "fit.nc", "--top", "3", "--features", "new.csv", "-o", "out.csv"]) == 0
    assert pd.read_csv("out.csv")["source"].tolist() == ["new"] * 3
    assert main(["report", "fit.nc"]) == 0 and "Likely links" in (folder / "report.html").read_text()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["fit", "items.csv", "absent.csv", "-o", "fit.nc"], "absent.csv"),
        (["fit", "items.csv", "links.csv", "-o", "items.csv"], "is an input too"),
        (["fit", "items.csv", "strangers.csv", "-o", "fit.nc"], "--drop-unknown"),
        (["predict", "items.csv"], "not a saved fit"),
    ],
)
def test_user_errors_are_one_line(arguments, message, folder, capsys):
    (folder / "strangers.csv").write_text(LINKS + "d,zed\n")
    assert main(arguments) == 1
    (line,) = capsys.readouterr().err.splitlines()
    assert message in line


def test_ctrl_c_leaves_the_output_whole(folder, monkeypatch):
    def interrupted(*_, **__):
        raise KeyboardInterrupt

    (folder / "fit.nc").write_text("old")
    monkeypatch.setattr(sca, "fit", interrupted)
    assert main(["fit", "items.csv", "links.csv", "-o", "fit.nc"]) == 130
    assert (folder / "fit.nc").read_text() == "old"


def test_help_does_not_import_torch():
    run = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "sca_bayes", "--help"], capture_output=True
    )
    assert b"predict" in run.stdout and b"argparse" in run.stderr and b"torch" not in run.stderr


def test_the_demo_on_lazega(real_networks, capsys):
    assert main(["demo", "lazega", "--method", "map"]) == 0
    printed = capsys.readouterr().out
    assert "Held-out scores" in printed and "office" in printed and "Likeliest links" in printed
