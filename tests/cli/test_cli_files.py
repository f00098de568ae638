"""Files as people and programs write them, read as `sca-bayes fit` reads them."""

import gzip
import re
from types import SimpleNamespace

import networkx as nx
import numpy as np
import openpyxl
import pandas as pd
import pytest
from files import links_of, load, save

import sca_bayes as sca
from sca_bayes.data.training import prepare

ITEMS = "id,age,office\n007,30.5,Zürich\nNA,41,Oslo\n=1+1,,Oslo\nd,52,Zürich\n"
LINKS = "source,target\n007,d\nNA,=1+1\n"
# Ids that are also row numbers, in another order: the case in which a wrong column goes unnoticed.
NUMBERED = pd.DataFrame({"id": [3, 1, 4, 0, 2], "x": [3.5, 1.5, 4.5, 0.5, 2.5]})
EDGES = pd.DataFrame({"source": [3, 1, 2], "target": [4, 3, 0]})
EXPECTED = {("3", "4"), ("1", "3"), ("2", "0")}

pytestmark = pytest.mark.filterwarnings("error::sca_bayes.DataWarning")


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def read(items=ITEMS, links=LINKS, *flags):
    return load(save("items.csv", items), save("links.txt", links), *flags)


def read_numbered(links, *flags, items=None):
    return read(items or NUMBERED.to_csv(index=False), links, "--directed", *flags)


def assert_numbered(data):
    assert links_of(data) == EXPECTED
    assert data.features.to_dict() == {"x": {str(n): n + 0.5 for n in range(5)}}


def column(cells, *flags):
    rows = "".join(f"{item};{cell}\n" for item, cell in zip("abc", cells))
    return read(f"id;x\n{rows}", "a,c\n", *flags).features["x"]


@pytest.mark.parametrize(
    "content",
    [
        ITEMS.replace(",", ";"),
        ITEMS.replace(",", "\t"),
        "\ufeff" + ITEMS.replace("\n", "\r\n"),
        "\n" + ITEMS.replace("\n", "\n,,\n\n"),
        ITEMS.replace(",", " , "),
        ITEMS.replace("\n", ",\n"),
        "," + ITEMS.replace("\n", "\n,"),
        "sep=;\n" + ITEMS.replace(",", ";"),
        "# staff list\n# " + ITEMS,
    ],
)
def test_files_as_people_save_them_read_the_same(content):
    clean = read().features
    assert clean.index.tolist() == ["007", "NA", "=1+1", "d"] and clean["age"].sum() == 123.5
    pd.testing.assert_frame_equal(read(content).features, clean)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("Staff list\n" + ITEMS, "title"),
        (ITEMS.replace(",", ";").replace(".", ","), "--decimal ,"),
        (ITEMS.replace("41", '"31,000"'), "means 31000, pass --thousands , to"),
        (ITEMS.replace("41", "old"), r"'age'.*'NA' has 'old'"),
        (ITEMS + "d,1,Oslo\n", "line 6: the id 'd' is repeated"),
        (ITEMS.encode("cp1252"), "--encoding"),
        (ITEMS + 'e,1,"Oslo\nf,2,Oslo\n', "line 6: .* quote left open"),
        ("", "empty"),
        ("id,age\n", "no items"),
    ],
)
def test_ambiguous_files_name_the_cause(content, message):
    with pytest.raises(ValueError, match=message):
        read(content)


def test_spreadsheet_blanks():
    assert column(["Oslo", "#N/A", "Lima"]).isna().tolist() == [False, True, False]


def test_a_totals_row_is_pointed_out():
    with pytest.warns(sca.DataWarning, match="'Total'"):
        read(ITEMS + "Total,123.5,\n")


def test_declared_marks():
    assert column(["−2.5", "1e−1", "3"]).tolist() == [-2.5, 0.1, 3]
    assert column(["30,5", "1", ""], "--decimal", ",").sum() == 31.5
    assert column(["31,000", "1,000,000.5", "2"], "--thousands", ",").sum() == 1_031_002.5
    assert column(["31.000", "0,5", "2"], "--thousands", ".", "--decimal", ",").sum() == 31_002.5


@pytest.mark.parametrize(
    ("cells", "flags"),
    [
        (["2021-01-03", "2021-02-04"], []),
        (["2021/01/03", "2021/2/4 00:00"], []),
        (["03.01.2021", "4.2.2021"], []),
        (["03.01.21", "13.02.21"], []),
        (["03-01-21", "13-02-21"], []),
        (["3 January 2021", "Feb 4, 2021"], []),
        (["2021-Jan-03", "Thu 4 Feb 2021"], []),
        (["03-Jan-21", "04FEB2021"], []),
        (["03/01/2021", "25/02/2021"], []),
        (["1/3/21", "2/25/21"], []),
        (["03/01/2021", "04/02/2021"], ["--date-order", "dmy"]),
        (["01/03/2021", "02/04/2021"], ["--date-order", "mdy"]),
    ],
)
def test_dates(cells, flags):
    rows = "".join(f"{item};{cell}\n" for item, cell in zip("abc", [*cells, ""]))
    items = prepare(read(f"id;x\n{rows}", "a,c\n", *flags))[0].items
    dates = pd.to_datetime(items.encoder.decode(items.values, "x"), unit="D")
    assert dates[0] == pd.Timestamp("2021-01-03") and dates[1].month == 2 and pd.isna(dates[2])


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        (["03/01/2021", "04/02/2021", ""], "--date-order"),
        (["2021-01-03", "2021-01-04", "44200"], "'c' has '44200'"),
        (["25/01/2021", "26/01/2021", "01/27/2021"], "month first: '25/01/2021', '01/27/2021'"),
    ],
)
def test_doubtful_dates_are_refused(cells, message):
    with pytest.raises(ValueError, match=message):
        column(cells)


def as_r(table, separator=",", corner='"",'):
    header = corner + separator.join(f'"{name}"' for name in table)
    rows = table.set_axis([f'"{n + 1}"' for n in range(len(table))]).astype(str).reset_index()
    return "\n".join([header, *map(separator.join, rows.to_numpy())])


@pytest.mark.parametrize(
    "written",
    [
        lambda table: table.to_csv(),
        lambda table: table.set_axis(table.index[::-1] * 2).to_csv(),
        lambda table: table.reset_index().to_csv(index=False),
        lambda table: table.reset_index(names="Unnamed: 0").to_csv(),
        lambda table: table.astype(float).to_csv(index=False) if "source" in table else table.to_csv(),
        as_r,
        lambda table: as_r(table, corner='"X",'),
        lambda table: as_r(table, " ", ""),
        lambda table: as_r(table, "\t", ""),
    ],
)
def test_row_counters_are_neither_ids_nor_features(written):
    assert_numbered(read_numbered(written(EDGES), items=written(NUMBERED)))


def test_ids_are_found_where_they_are():
    for table in (NUMBERED.set_index("id").rename_axis(None), NUMBERED[["x", "id"]].set_index("x")):
        assert_numbered(read_numbered(EDGES.to_csv(), items=table.to_csv()))
    doubtful = NUMBERED.rename(columns={"id": "person"}).to_csv()
    with pytest.raises(ValueError, match="--id person or --id ''"):
        read_numbered(EDGES.to_csv(), items=doubtful)
    assert_numbered(read_numbered(EDGES.to_csv(), "--id", "person", items=doubtful))


@pytest.mark.parametrize(
    "links",
    [
        "3 4\n1  3 \n2 0 # last\n",
        "# Directed graph, saved: a|b\n# FromNodeId\tToNodeId\n3\t4\n1\t3\n2\t0\n",
        "% konect\n#written by me\n3 4\n# more\n1 3\n2 0\n",
        "3 4 {}\n1 3 {}\n2 0 {}\n",
        ",0,1\n0,3,4\n1,1,3\n2,2,0\n",
        '"","V1","V2"\n"1",3,4\n"2",1,3\n"3",2,0\n',
        "To,From\n4,3\n3,1\n0,2\n",
        "from,to\n3.0,4e+00\n1,'3\n2,0\n",
    ],
)
def test_edge_lists(links):
    assert_numbered(read_numbered(links))
    if "'" not in links:
        assert links_of(load("links.txt", "--directed")) == EXPECTED


def test_compressed_files_and_their_limit(monkeypatch):
    packed = gzip.compress(b"3 4\n1 3\n2 0\n")
    assert links_of(load(save("links.txt.gz", packed), "--directed")) == EXPECTED
    with pytest.raises(ValueError, match="truncated"):
        load(save("half.gz", packed[:20]))
    monkeypatch.setattr("psutil.virtual_memory", lambda: SimpleNamespace(total=10**8))
    with pytest.raises(sca.TooLargeError, match=r"many\.gz is too large"):
        load(save("many.gz", gzip.compress(b"1 2\n" * 10**6)))


def test_ids_keep_their_identity():
    big = 2**63 + 1
    items = f"id,x\n1e+05,1\n{big},2\n{big + 1},3\n1.1,4\n1.10,5\n#tag,6\n"
    data = read(items, f"100000 {big}\n1.1 1.10\n#tag {big + 1}\n", "--directed")
    assert links_of(data) == {("1e+05", str(big)), ("1.1", "1.10"), ("#tag", str(big + 1))}
    with pytest.raises(ValueError, match="lost digits"):
        read(items, f"1.1 {float(big)}\n")
    with pytest.raises(ValueError, match=r"Unknown ids: '1\.000'"):
        read("id,x\n1,1\n2,2\n1000,3\n", "2 1.000\n")


def test_a_doubtful_first_row_is_pointed_out():
    with pytest.warns(sca.DataWarning, match="'n1', 'n2' as a header"):
        read(ITEMS, "n1,n2\nNA,d\n")
    save("items.csv", NUMBERED.to_csv(index=False))
    save("links.csv", pd.DataFrame(EDGES.to_numpy()).to_csv(index=False))
    with pytest.warns(sca.DataWarning, match="--header"):
        assert ("0", "1") in links_of(load("items.csv", "links.csv", "--directed"))
    assert_numbered(load("items.csv", "--header", "links.csv", "--directed"))


@pytest.mark.parametrize(
    ("files", "message"),
    [
        (["a b\nc d\ne c\n"], "'a', 'b' as a header"),
        (["9,0.5\n1,1.5\n2,0\n3,7\n", "1,2\n"], "'9', '0.5' as the header"),
        (["Source,Target,Type\n1,2,Directed\n2,3,Directed\n"], "--directed"),
    ],
)
def test_what_may_be_lost_is_pointed_out(files, message):
    with pytest.warns(sca.DataWarning) as caught:
        load(*(save(f"{n}.txt", text) for n, text in enumerate(files)))
    assert any(message in str(warning.message) for warning in caught)


def test_both_ends_are_spelled_alike_with_no_items_file():
    assert load(save("links.csv", "source,target\n1.0,2.0\n2.0,x\n")).ids.tolist() == ["1.0", "2.0", "x"]


def test_a_matrix_market_file_is_not_taken_for_a_list():
    with pytest.raises(ValueError, match="not read"):
        load(save("a.mtx", "%%MatrixMarket matrix coordinate real general\n3 5 2\n2 1 1\n3 4 1\n"))


def test_doubtful_columns_need_naming():
    links = EDGES.to_csv(header=False)
    with pytest.raises(ValueError, match="--ends"):
        read_numbered(links)
    with pytest.warns(sca.DataWarning, match="ignoring"):
        assert_numbered(read_numbered(links, "--ends", "2", "3"))


@pytest.mark.parametrize(
    "links",
    [
        "Source,Target,Weight\n3,4,2\n1,3,0.5\n2,0,1\n0,4,0\n",
        "from,to,label\n3,4,TRUE\n1,3,TRUE\n2,0,TRUE\n0,4,FALSE\n",
        "3 4 1\n1 3 1\n2 0 1\n0 4 -1\n",
        "3 4 {'weight': np.float64(2.0)}\n1 3 {}\n2 0 {'weight': 1}\n0 4 {'weight': 0}\n",
    ],
)
def test_rows_of_zero_are_not_links(links):
    with pytest.warns(sca.DataWarning) as caught:
        assert_numbered(read_numbered(links))
    denied, *others = (str(each.message) for each in caught)
    assert re.search(r"in 1 of 4 rows, so those are not links.*--labels", denied)
    # Only weights that differ among the links have anything to lose.
    assert ["ignoring the values" in each for each in others] == [True] * ("weight" in links.lower())


def test_labels_and_values():
    rows = EDGES.assign(said=["yes", "no", "yes"], n=[0, 7, 2], grade=["high", "low", "mid"]).to_csv()
    labelled = read_numbered(rows, "--labels", "said", "--non-link-rate", "0.5")
    assert labelled.labels.tolist() == [1, 0, 1] and labelled.non_link_rate == 0.5
    counts = read_numbered(rows, "--values", "n", "--kind", "count")
    assert counts.kind == "count" and counts.labels.tolist() == [0, 7, 2]
    assert read_numbered(rows, "--values", "grade", "--levels", "low,mid,high").labels.tolist() == [2, 0, 1]
    with pytest.raises(ValueError, match=r"line 2 has 'high'.*--levels"):
        read_numbered(rows, "--values", "grade", "--kind", "ordinal")
    with pytest.raises(SystemExit):
        read_numbered(rows, "--values", "n")


def test_targets_and_unobserved_pairs():
    flags = ["--targets", save("films.csv", "film,year\n1,1999\n7,2001\n"), "--non-links", "all"]
    data = read(NUMBERED.to_csv(), "1 1\n3 7\n", *flags, "--unobserved", save("unseen.txt", "0 7\n"))
    assert links_of(data) == {("1", "1"), ("3", "7")}
    assert len(data) == 5 * 2 - 1 and ["0", "7"] not in data.pairs.tolist()


def test_covariates_are_matched_by_id():
    gaps = pd.DataFrame(abs(np.arange(5)[:, None] - np.arange(5)))
    save("gap.csv", gaps.to_csv())
    save("more.csv", "source,target,shared\n4,3,2.5\n")
    flags = ["--covariate-matrix", "gap.csv", "--covariates", "more.csv"]
    with pytest.warns(sca.DataWarning, match="The others have 0"):
        found = read(NUMBERED.to_csv(), EDGES.to_csv(), *flags)._covariates
    np.testing.assert_array_equal(found["gap"], gaps.loc[NUMBERED["id"], NUMBERED["id"]])
    assert dict(found["shared"].todok()) == {(0, 2): 2.5, (2, 0): 2.5}
    with pytest.raises(ValueError, match="give the links away"):
        load("items.csv", "more.csv", "--covariates", "more.csv")


def test_an_adjacency_matrix():
    matrix = pd.DataFrame(0.0, index=range(6), columns=range(6))
    for a, b in EDGES.to_numpy():
        matrix.loc[a, b] = 2
    square = matrix.iloc[4::-1, :5].mask(lambda m: m.index.to_numpy()[:, None] == m.columns.to_numpy())
    assert_numbered(read_numbered(square.to_csv(na_rep="NA"), "--adjacency"))
    with pytest.raises(ValueError, match="--adjacency"):
        read_numbered(square.to_csv())
    assert_numbered(read_numbered(square.fillna(0).to_csv() + "Total,2,0,0,2,2\n", "--adjacency"))
    with pytest.warns(match="'Total' is read as an item"), pytest.raises(ValueError, match="rows: 'Total'"):
        read_numbered(square.fillna(0).to_csv() + "Total,9,0,0,2,2\n", "--adjacency")
    with pytest.warns(sca.DataWarning, match="27 cells are blank"):
        bare = load(save("m.csv", matrix.replace(0, np.nan).to_csv()), "--adjacency", "--directed")
    assert links_of(bare) == EXPECTED and len(bare.ids) == 6
    flags = ["--adjacency", "--targets", save("films.csv", "film,year\n1,1999\nb,2001\n")]
    assert links_of(load(save("m.csv", ",b,1\n1,0,1\n2,1,0\n3,0,0\n"), *flags)) == {("1", "1"), ("2", "b")}


def test_a_matrix_with_rs_header_and_totals_needs_no_table_of_items():
    text = '"","X7","Ann.Lee","X9","Sum"\n"7",0,1,0,1\n"Ann Lee",1,0,NA,1\n"9",0,NA,0,0\n"Sum",1,1,0,2\n'
    data = load(save("m.csv", text), "--adjacency")
    assert data.ids.tolist() == ["7", "Ann Lee", "9"]
    assert dict(zip(map(tuple, data.pairs), data.labels)) == {("7", "Ann Lee"): 1, ("7", "9"): 0}


def test_a_list_with_no_pairs():
    with pytest.raises(ValueError, match="header but no pairs"):
        load(save("links.csv", "source,target\n"))


def test_parquet():
    NUMBERED.set_index("id").to_parquet("items.parquet")
    EDGES.astype({"source": "uint64", "target": float}).iloc[::-1].to_parquet("links.parquet")
    assert_numbered(load("items.parquet", "links.parquet", "--directed"))


def test_excel():
    with pd.ExcelWriter("book.xlsx") as book:
        NUMBERED.to_excel(book, sheet_name="People", startrow=1, startcol=1)
        EDGES.to_excel(book, sheet_name="Links")
    assert_numbered(load("book.xlsx:People", "book.xlsx:Links", "--directed", "--decimal", ","))
    with pytest.warns(sca.DataWarning, match="first of the sheets"):
        load("book.xlsx", "book.xlsx:Links")


@pytest.mark.parametrize(("name", "write"), [("g.graphml", nx.write_graphml), ("g.gexf", nx.write_gexf)])
def test_graphs(name, write):
    graph = nx.from_pandas_edgelist(EDGES, create_using=nx.DiGraph)
    nx.set_node_attributes(graph, NUMBERED.set_index("id")["x"].to_dict(), "x")
    write(graph, name)
    assert_numbered(load(name, "--directed"))
    with pytest.warns(sca.DataWarning, match="--directed"):
        load(name)
    assert ("3.5", "4.5") in links_of(load(name, "--directed", "--id", "x"))


def test_an_undirected_graph_has_no_direction_to_read():
    nx.write_graphml(nx.from_pandas_edgelist(EDGES), "g.graphml")
    with pytest.raises(ValueError, match=r"g\.graphml: The graph is undirected.*--directed"):
        load("g.graphml", "--directed")
    with pytest.warns(sca.DataWarning, match="says Undirected, but with --directed"):
        read_numbered(EDGES.assign(Type="Undirected").to_csv())


@pytest.mark.parametrize(("attribute", "ending"), [("name", "graphml"), ("label", "gexf")])
def test_nodes_are_found_by_the_attribute_that_names_them(attribute, ending):
    graph = nx.relabel_nodes(nx.from_pandas_edgelist(EDGES, create_using=nx.DiGraph), lambda n: f"n{4 - n}")
    nx.set_node_attributes(graph, {node: str(4 - int(node[1])) for node in graph}, attribute)
    getattr(nx, f"write_{ending}")(graph, name := f"g.{ending}")
    assert_numbered(load(save("items.csv", NUMBERED.to_csv(index=False)), name, "--directed"))


def test_a_weight_that_the_format_leaves_out_is_one():
    nx.write_gexf(nx.Graph([(1, 2, {"weight": 4.0}), (2, 3), (1, 3, {"weight": 0.0})]), "g.gexf")
    save("g.net", "*Vertices 3\n*Edges\n1 2 4\n1 3 0\n2 3\n")
    for name in ("g.gexf", "g.net"):
        assert load(name, "--values", "weight", "--kind", "count").labels.tolist() == [4, 0, 1]


PAJEK = '% staff\n*Vertices 5\n1 "3" 0.1 0.2 0.5\n2 "4" 0.3 0.1 0.5\n3 "1"\n4 "2"\n5 "0"\n'


@pytest.mark.parametrize(
    "ties",
    [
        "*Arcs\n1 2\n3 1\n4 5\n*Edges\n",
        "*edges\n\n*arcs :1\r\n1 2\r\n3 1\r\n4 5",
        "*Matrix\n0 1 0 0 0\n0 0 0 0 0\n1 0 0 0 0\n0 0 0 0 1\n0 0 0 0 0\n",
    ],
)
def test_pajek(ties):
    assert_numbered(load(save("i.csv", NUMBERED.to_csv()), save("g.net", PAJEK + ties), "--directed"))
    assert load("g.net", "--directed").feature_names == []


@pytest.mark.parametrize("ties", ["*Arcslist\n1 2 9\n", "*Arcs\n1 2\n*Edges\n3 4\n", "*Arcs\n1 9\n"])
def test_pajek_that_would_be_misread_is_refused(ties):
    with pytest.raises(ValueError, match=r"one of \*Edges|declares 5 vertices"):
        load(save("g.net", PAJEK + ties))


def test_a_graph_that_marks_its_sides_has_two_modes():
    save("g.net", '*Vertices 4 2\n1 "a"\n2 "b"\n3 "y"\n4 "z"\n*Edges\n1 3\n4 2\n')
    graph = nx.Graph([("y", "a"), ("b", "z")])
    nx.set_node_attributes(graph, {node: node > "b" for node in graph}, "type")
    nx.write_graphml(graph, "g.graphml")
    for name in ("g.net", "g.graphml"):
        data = load(name)
        assert links_of(data) == {("a", "y"), ("b", "z")} and len(data) == 4 and data.feature_names == []
    assert len(load("g.net", "--no-two-mode")) == 6
    save("items.csv", "id,age\na,1\nb,2\n")
    assert links_of(load("items.csv", "g.graphml", "--two-mode")) == {("a", "y"), ("b", "z")}


def sheet(*rows, merged=()):
    book = openpyxl.Workbook()
    for row in rows:
        book.active.append(row)
    for cells in merged:
        book.active.merge_cells(cells)
    book.save("items.xlsx")
    return load("items.xlsx", save("links.csv", "source,target\na,c\n")).features


def test_a_merged_cell_has_its_value_in_every_row():
    rows = [("id", "team", "age"), ("a", "red", 30), ("b", None, 41), ("c", "blue", None)]
    found = sheet(*rows, merged=["B2:B3", "C3:C4"])
    assert found.to_dict("list") == {"team": ["red", "red", "blue"], "age": [30, 41, 41]}
    with pytest.raises(ValueError, match="'Staff' looks like a title"):
        sheet(("Staff",), *rows, merged=["A1:C1"])


def test_cells_that_only_seem_blank_are_named():
    with pytest.raises(ValueError, match="formula in 'B3' has no saved result"):
        sheet(("id", "age"), ("a", 30), ("b", "=B2+1"), ("c", 5))
    with pytest.warns(sca.DataWarning, match="'B3 #REF!'"):
        assert sheet(("id", "age"), ("a", 30), ("b", "#REF!"), ("c", "#N/A"))["age"].count() == 1


def test_gephis_layout_is_not_a_feature():
    graph = nx.from_pandas_edgelist(EDGES)
    drawing = dict.fromkeys(["r", "g", "b", "x", "y", "size"], 1.0)
    nx.set_node_attributes(graph, {node: drawing | {"age": node} for node in graph})
    nx.write_graphml(graph, "g.graphml")
    assert load("g.graphml").feature_names == ["age"]


@pytest.mark.parametrize("name", ["a.parquet", "a.xlsx", "a.graphml", "a.gexf", "a.net"])
def test_a_file_that_is_not_what_its_name_says(name):
    with pytest.raises(ValueError, match="could not be read as"):
        load(save(name, LINKS))
