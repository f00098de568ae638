"""The flags that declare roles, the location in error messages, and unsupported formats."""

import gzip

import pandas as pd
import pytest
from files import links_of, load, save

import sca_bayes as sca
from sca_bayes import fitting
from sca_bayes.cli import main

pytestmark = pytest.mark.filterwarnings("ignore::sca_bayes.FitWarning")

ITEMS = "id,x\na,1\nb,2\nc,4\nd,7\n"
TRIALS = "one,cue,two,hit\nb,a,c,FALSE\na,d,c,TRUE\nd,b,a,FALSE\n"
ARCS = "cited,citing\nb,a\nc,a\n"


@pytest.fixture(autouse=True)
def working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setitem(fitting._METHODS, "map", lambda: sca.infer.MAP(3))
    save("items.csv", ITEMS)


def fit_and_predict(text, fit_flags, *predict_flags):
    save("rows.csv", text)
    assert main(["fit", "items.csv", "rows.csv", "--method", "map", "-o", "fit.nc", *fit_flags.split()]) == 0
    assert main(["predict", "fit.nc", "--pairs", "rows.csv", "-o", "out.csv", *predict_flags]) == 0
    return pd.read_csv("out.csv")


@pytest.mark.parametrize("columns", ["cue one two", "cue,one,two"])
def test_triplet_flags_apply_to_fit_and_predict(columns):
    table = fit_and_predict(TRIALS, f"--triplets nearer --columns {columns} --answer hit --true-option two")
    assert table.iloc[:, :3].to_numpy().tolist() == [list("abc"), list("dca"), list("bda")]


def test_pair_columns_apply_to_fit_and_predict():
    assert fit_and_predict(ARCS, "--directed --columns citing cited")["source"].tolist() == ["a", "a"]
    swapped = fit_and_predict(ARCS, "--directed --columns citing cited", "--columns", "cited", "citing")
    assert swapped["source"].tolist() == ["b", "c"]


def test_unobserved_file_has_declared_columns():
    flags = ["--directed", "--ends", "citing", "cited", "--unobserved", save("u.csv", "cited,citing\na,d\n")]
    data = load("items.csv", save("rows.csv", ARCS), *flags)
    assert links_of(data) == {("a", "b"), ("a", "c")} and ["d", "a"] not in data.pairs.tolist()


@pytest.mark.parametrize(
    ("text", "flags", "message"),
    [
        (TRIALS, "--triplets nearer", "The table has the columns 'one', 'cue', 'two', 'hit'.*--columns"),
        (TRIALS, "--triplets nearer --answer hit --columns cue one two", "The answers .*--true-option"),
        (ARCS, "--directed", "The order .*--columns"),
        ("from,to\na,b\nc,z\n", "", "Line 3, column 'to': Unknown ids: 'z'"),
        ("from,to\na,b\n,c\n", "", "Line 3, column 'from', is blank"),
        ("from,to,s\na,b,1\nb,c,maybe\n", "--labels s", "labels must be binary.*Line 3, column 's'"),
        ("from,to,s\na,b,1\nb,b,0\n", "--labels s", "Line 3 joins item 'b' to itself"),
        ("from,to,n\na,b,1\nb,c,null\n", "--values n --kind count", "Line 3, column 'n', has a blank"),
        ("from,to,n\na,b,1\nb,c,0.5\n", "--values n --kind count", "A count .*Line 3, column 'n'"),
        ("from,to,g\na,b,lo\nb,c,mid\n", "--values g --levels lo,hi", "Line 3, column 'g', has 'mid'"),
        (
            "from,to,s,by\na,b,1,u\nb,c,0,NULL\n",
            "--labels s --raters by",
            "Line 3, column 'by', has no rater",
        ),
        ("from,to,t\na,b,1\nb,c,2\na,c,9\n", "--time t", "The waves are unevenly spaced.*--evenly-spaced"),
    ],
)
def test_error_names_file_and_location(text, flags, message):
    with pytest.raises(ValueError, match=rf"^rows\.csv: {message}"):
        load("items.csv", save("rows.csv", text), *flags.split())


def test_errors_in_other_files_name_those_files():
    links = save("rows.csv", "from,to\na,b\n")
    with pytest.raises(ValueError, match=r"^bad\.csv: Column 'x' .* line 4, item 'c' has 'four'"):
        load(save("bad.csv", ITEMS.replace("4", "four")), links)
    for flag in ("--unobserved", "--covariates"):
        with pytest.raises(ValueError, match=r"^more\.csv: Line 2, column 'from': Unknown ids: 'z'"):
            load("items.csv", links, flag, save("more.csv", "from,to,km\nz,a,3\n"))
    with pytest.raises(ValueError, match=r"^null\.csv: Line 3, column 'to', has a blank in place of an id"):
        load(save("null.csv", "from,to\na,b\nb,null\n"))
    with pytest.raises(ValueError, match=r"^vectors\.txt: .*Add a header"):
        load(save("vectors.txt", "a 0.3 -1.2\nb 0.1 0.8\nc 2.5 0.4\n"), links)


def test_free_text_in_a_file_is_ignored_unless_categorical():
    rows = "".join(f"{item},{n},the {n % 5}th title of this series\n" for n, item in enumerate("abcdef"))
    paths = save("titles.csv", "id,x,title\n" + rows), save("rows.csv", "from,to\na,b\n")
    with pytest.warns(sca.DataWarning, match="free text.*--categorical title"):
        load(*paths)
    assert load(*paths, "--categorical", "title").features["title"].dtype == "category"


def test_longer_vector_of_a_new_item_is_rejected(capsys):
    save("items.csv", "id,e0,e1\na,1,2\nb,2,0\nc,4,1\nd,7,5\n")
    fit_and_predict("from,to\na,b\n", "--components 0")
    assert main(["predict", "fit.nc", "--features", save("new.csv", "id,e0,e1,e2\nn,1,2,3\n")]) == 1
    assert "new.csv: The vector 'e0, e1, ...' has length 3" in capsys.readouterr().err


@pytest.mark.parametrize("suffix", [".mpx", ".npy", ".npz", ".RData", ".rds", ".dl", ".pkl", ".sav", ".gdf"])
@pytest.mark.parametrize("compression", ["", ".gz"])
def test_unsupported_format_is_rejected_by_name(suffix, compression):
    content = gzip.compress(b"a,b\nb,c\n") if compression else b"a,b\nb,c\n"
    path = save(f"data{suffix}{compression}", content)
    for arguments in ([path], [path, "--triplets", "odd"], [path, save("rows.csv", ARCS)]):
        with pytest.raises(ValueError, match=rf"\{suffix} is .* not read"):
            load(*arguments)


@pytest.mark.parametrize("separator", ["\t", ";"])
def test_ids_with_commas_are_not_split(separator):
    path = save("rows.txt", "Lee, Ann|5\nWu, Bo|5\nLee, Ann|7\n".replace("|", separator))
    assert load(path).ids.tolist() == ["5", "7", "Lee, Ann", "Wu, Bo"]


def test_nul_character_is_reported_with_its_line():
    with pytest.raises(ValueError, match=r"rows\.csv, line 2 has a NUL"):
        load(save("rows.csv", "from,to\na\0,b\n"))


@pytest.mark.parametrize("name", ["a.xlsx.gz", "a.parquet.xz", "a.graphml.bz2"])
def test_compressed_binary_format_is_rejected(name):
    with pytest.raises(ValueError, match="Decompress it first"):
        load(save(name, b"0"))
