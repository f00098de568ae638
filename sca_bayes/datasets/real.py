"""Real networks: plain, directed, across two modes, counted, rated, and with layers or waves."""

from collections.abc import Sequence
from io import StringIO
from zipfile import ZipFile

import numpy as np
import pandas as pd
import scipy.sparse as sp
from sklearn.feature_extraction.text import TfidfTransformer

from sca_bayes.datasets.download import fetch, read_r
from sca_bayes.datasets.network import Network, Networks
from sca_bayes.errors import require_choice

_LAYERS = {"advice": "ELadv.dat", "friendship": "ELfriend.dat", "co-work": "ELwork.dat"}
_LAZEGA_LEVELS = {
    "status": ["partner", "associate"],
    "gender": ["man", "woman"],
    "office": ["Boston", "Hartford", "Providence"],
    "practice": ["litigation", "corporate"],
    "school": ["Harvard or Yale", "UConn", "other"],
}


def _undirected(links: np.ndarray) -> np.ndarray:
    return np.unique(np.sort(links[links[:, 0] != links[:, 1]], axis=1), axis=0)


def load_lazega(layers: Sequence[str] = tuple(_LAYERS), *, directed: bool = False) -> Network:
    """71 lawyers of one firm, as a (71, 7) DataFrame indexed by seniority rank.

    Two are linked if either names the other in any of `layers`: "advice", "friendship", "co-work".
    With `directed`, a link runs from the lawyer who names to the one who is named.
    """
    for layer in layers:
        require_choice("Each layer", layer, _LAYERS)
    names = ["lawyer", "status", "gender", "office", "years", "age", "practice", "school"]
    lawyers = pd.read_csv(fetch("ELattr.dat"), sep=r"\s+", names=names, index_col="lawyer")
    for column, levels in _LAZEGA_LEVELS.items():
        lawyers[column] = pd.Categorical.from_codes(lawyers[column] - 1, levels)
    ties = np.sum([np.loadtxt(fetch(_LAYERS[layer])) for layer in layers], axis=0)
    np.fill_diagonal(ties, 0)
    arcs = lawyers.index.to_numpy()[np.argwhere(ties)]
    credit = "Emmanuel Lazega, The Collegial Phenomenon (2001)"
    return Network(lawyers, arcs if directed else _undirected(arcs), lawyers[[]], credit, directed=directed)


def load_facebook() -> Network:
    """The friends of Facebook user 107, with a sparse (1045, 576) matrix of anonymised binary features."""
    rows = np.loadtxt(fetch("107.feat"), dtype=int)
    names = [
        line.split(" ", 1)[1].replace(";id", "").replace(";anonymized feature", "").replace(";", " ")
        for line in fetch("107.featnames").read_text(encoding="utf-8").splitlines()
    ]
    return Network(
        sp.csr_array(rows[:, 1:]),
        _undirected(np.loadtxt(fetch("107.edges"), dtype=int)),
        pd.DataFrame(index=pd.Index(rows[:, 0], name="person")),
        "Julian McAuley and Jure Leskovec (SNAP)",
        names,
    )


def load_cora() -> Network:
    """Papers linked by citation, with a sparse (2708, 1433) tf-idf matrix. `about` has their subjects."""
    with ZipFile(fetch("cora.zip")) as archive:
        papers = pd.read_csv(archive.open("cora/cora.content"), sep="\t", header=None, index_col=0)
        citations = np.loadtxt(archive.open("cora/cora.cites"), dtype=int)
    words = sp.csr_array(TfidfTransformer().fit_transform(papers.iloc[:, :-1].to_numpy()))
    return Network(
        words,
        _undirected(citations),
        papers.iloc[:, -1].rename_axis("paper").to_frame("subject"),
        "McCallum et al.; the LINQS group's subset",
        [f"word {j}" for j in range(words.shape[1])],
    )


def _read_table(name: str, separator: str) -> pd.DataFrame:
    return pd.read_csv(fetch(name), sep=separator, index_col=0)


def _marked_pairs(marks: pd.DataFrame) -> np.ndarray:
    """The (L, 2) row and column labels of the cells that are above zero."""
    rows, columns = np.nonzero(marks.to_numpy() > 0)
    return np.column_stack([marks.index[rows], marks.columns[columns]])


def load_swiss_climate() -> Network:
    """Who collaborates with whom, among 34 organisations in Swiss climate policy. Directed.

    The features are an organisation's type, and its influence: how many name it as influential.
    The covariates are `ally` (1 if the sender calls the receiver an ally, −1 if an opponent),
    `preference_distance`, `seen_as_influential` (by the sender) and `shared_forums`.
    """
    types, forums, reputation, allies, distances, collaboration = (
        _read_table(f"climate0205-{name}.csv", ";")
        for name in ("type", "committee", "rep", "allop", "prefdist", "collab")
    )
    organisations = pd.DataFrame({"type": types["type5"].astype("category"), "influence": reputation.sum()})
    organisations.index.name = "organisation"
    return Network(
        organisations,
        _marked_pairs(collaboration),
        organisations[[]],
        "Karin Ingold; as used by Cranmer et al. (2017) and Minhas, Hoff and Ward (2019)",
        directed=True,
        covariates={
            "ally": allies,
            "preference_distance": distances,
            "seen_as_influential": reputation,
            "shared_forums": forums @ forums.T,
        },
    )


def load_uk_faculty() -> Network:
    """Who names whom as a friend, among 81 academics of a UK university, with each one's school. Directed.

    The data are from Nepusz et al. (2008), under CC BY-SA 2.0 UK. Needs the `datasets` extra.
    """
    _, _, senders, receivers, *_, (_, _, attributes, _), _ = read_r("UKfaculty.rda")[
        "UKfaculty"
    ]  # igraph's own layout
    people = pd.DataFrame({"school": pd.Categorical(attributes["Group"].astype(int))}).rename_axis("person")
    links = np.column_stack([senders, receivers]).astype(int)
    return Network(people, links, people[[]], "Nepusz et al. (2008), CC BY-SA 2.0 UK", directed=True)


def load_conflicts() -> Network:
    """Which of 130 countries started a conflict with which in the 1990s. Directed.

    The features are log population, log GDP and polity (from −10, autocratic, to 10, democratic).
    The covariates are `distance` and `shared_igos`, the intergovernmental organisations that both are in.
    Needs the `datasets` extra.
    """
    content = read_r("IR90s.RData")["IR90s"]
    facts = content["nodevars"].to_pandas().rename_axis("country")
    countries = pd.DataFrame(
        {"log_population": np.log(facts["pop"]), "log_gdp": np.log(facts["gdp"]), "polity": facts["polity"]}
    )

    def square(name: str) -> pd.DataFrame:
        cells = content["dyadvars"].sel(dim_2=name).fillna(0)  # only the diagonal is blank
        return pd.DataFrame(cells.to_numpy(), countries.index, countries.index)

    return Network(
        countries,
        _marked_pairs(square("conflicts")),
        countries[[]],
        "Michael Ward; from Peter Hoff's amen package (GPL-3)",
        directed=True,
        covariates={name: square(name) for name in ("distance", "shared_igos")},
    )


def load_drug_receptors() -> Network:
    """Which of 223 drugs act on which of 95 G-protein-coupled receptors, the `targets`.

    A drug's features are its chemical similarity to each drug, and a receptor's are the similarity of its
    sequence to each receptor's.
    """
    drugs = _read_table("gpcr_simmat_dc.txt", "\t").rename_axis("drug")
    receptors = _read_table("gpcr_simmat_dg.txt", "\t").rename_axis("receptor")
    links = _marked_pairs(_read_table("gpcr_admat_dgc.txt", "\t").T)
    return Network(drugs, links, drugs[[]], "Yamanishi et al. (2008)", targets=receptors)


def load_sheep() -> Network:
    """How often each of 28 bighorn ewes dominated each other one, with their ages. Directed counts.

    Needs the `datasets` extra.
    """
    content = read_r("sheep.RData")["sheep"]
    ewes = pd.DataFrame({"age": content["age"]}).rename_axis("ewe")
    pairs = np.argwhere(~np.eye(len(ewes), dtype=bool))
    counts = content["dom"].to_numpy()[pairs[:, 0], pairs[:, 1]].astype(int)
    credit = "Christine Hass; from Peter Hoff's amen package (GPL-3)"
    return Network(ewes, pairs, ewes[[]], credit, directed=True, values=counts, kind="count")


def load_mammals() -> Network:
    """The mean rated similarity of each pair of 30 mammals, from 0 to 1.

    Each of the 288 features counts the raters, out of four, who said that the animal has it.
    """
    animals = _read_table("mammal_exemplar_features_sum.csv", ",").rename_axis("animal")
    similarity = _read_table("mammal_pairwise_similarities_mean.csv", ",")
    first, second = np.triu_indices(len(similarity), 1)
    return Network(
        animals,
        np.column_stack([similarity.index[first], similarity.columns[second]]),
        animals[[]],
        "De Deyne et al. (2008), the Leuven concept data; rated by its participants",
        values=similarity.to_numpy()[first, second],
        kind="rating",
    )


def load_lazega_layers() -> Networks:
    """Advice, friendship and co-work among the lawyers of `load_lazega`, with its (71, 7) table. Directed."""
    layers = {name: load_lazega([name], directed=True) for name in _LAYERS}
    first = layers["advice"]
    return Networks(
        first.features, {name: each.links for name, each in layers.items()}, first.credit, directed=True
    )


def load_aucs() -> Networks:
    """Five relations among the staff of a university department, with a (61, 2) table of group and role."""
    sections = dict(part.split("\n", 1) for part in fetch("aucs.mpx").read_text("utf-8").split("#")[1:])
    staff = pd.read_csv(StringIO(sections["ACTORS"]), names=["person", "group", "role"], index_col="person")
    edges = pd.read_csv(StringIO(sections["EDGES"]), names=["source", "target", "layer"])
    once = edges[edges["source"] < edges["target"]]  # each is listed both ways
    links = {str(name): own[["source", "target"]].to_numpy() for name, own in once.groupby("layer")}
    return Networks(staff, links, "Luca Rossi and Matteo Magnani; the multinet package (Apache-2.0)")


def load_classroom() -> Networks:
    """Friendship in a Dutch school class, in four waves, with a (26, 4) table of the pupils. Directed.

    Pairs with an absent pupil, or with one who has left, are unobserved. Needs the `datasets` extra.
    """
    content = read_r("knecht.rda")
    pupils = content["demographics"].replace(0, np.nan).set_axis(pd.RangeIndex(1, 27, name="pupil"))
    pupils.columns = pupils.columns.astype(str)
    pupils["sex"] = pupils["sex"].map({1: "girl", 2: "boy"})
    pupils["ethnicity"] = pupils["ethnicity"].map({1: "Dutch", 2: "other"})
    pupils["religion"] = pupils["religion"].map({1: "Christian", 2: "none", 3: "other"})
    waves = {number: np.asarray(cells) for number, cells in enumerate(content["friendship"].values(), 1)}
    is_pair = ~np.eye(len(pupils), dtype=bool)
    return Networks(
        pupils,
        {number: 1 + np.argwhere(is_pair & (cells == 1)) for number, cells in waves.items()},
        "Andrea Knecht",
        are_waves=True,
        directed=True,
        unobserved={
            number: 1 + np.argwhere(is_pair & ~np.isin(cells, (0, 1))) for number, cells in waves.items()
        },
    )


def load_primary_school() -> Networks:
    """Who met whom in each hour of a school day, from 9 to 15, with a (242, 2) table of class and sex.

    The data are the SocioPatterns collaboration's, under CC BY-NC-SA 3.0, which excludes commercial use.
    Cite Stehlé et al. (2011) and Gemmetto et al. (2014).
    """
    people = pd.read_csv(
        fetch("metadata_primaryschool.txt"),
        sep="\t",
        names=["person", "class", "sex"],
        index_col=0,
        na_values="Unknown",
    )
    contacts = pd.read_csv(fetch("primaryschool.csv"), sep="\t", header=None, usecols=[0, 1, 2]).to_numpy()
    links = {hour: _undirected(contacts[contacts[:, 0] // 3600 == hour, 1:]) for hour in range(9, 16)}
    credit = "the SocioPatterns collaboration; Stehlé et al. (2011), Gemmetto et al. (2014); CC BY-NC-SA 3.0"
    return Networks(people, links, credit, are_waves=True)
