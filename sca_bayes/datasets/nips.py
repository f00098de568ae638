"""The NIPS 0-12 proceedings, with papers linked when they share a section."""

from importlib.resources import files
from typing import Any, Literal
from zipfile import ZipFile

import numpy as np
import pandas as pd
import pooch
import scipy.sparse as sp
from joblib import Memory
from sklearn.decomposition import LatentDirichletAllocation
from sklearn.feature_extraction.text import TfidfTransformer
from sklearn.preprocessing import normalize

from sca_bayes.datasets.download import fetch
from sca_bayes.datasets.network import Network
from sca_bayes.errors import require_choice

_CREDIT = (
    "Word counts by Sam Roweis; headings by Gregor Heinrich. The mapping of headings to sections is "
    "model-labelled and is not the poster's, so results compare with the poster's in kind only"
)
_VOLUME_WITH_RIGHT_HEADINGS = 10


def load_nips(features: Literal["bow", "tow", "top"] = "top") -> Network:
    """1,642 papers in nine sections. `about` has each one's title, volume and section.

    The sections come from a model-labelled mapping of the proceedings' headings, not the poster's labels.

    Args:
        features: "bow", sparse (1642, 13649) sublinear tf-idf with unit rows; "tow", the 1,000 words with
            the largest summed squared tf-idf, with unit rows; or "top", (1642, 100) square roots of LDA
            topic proportions, which take a minute or two the first time, or every time if the user's cache
            directory is not writable. None uses the links.
    """
    require_choice("features", features, ["bow", "tow", "top"])
    with ZipFile(fetch("nips-corpus-20111211.zip")) as archive:
        text = {
            part: archive.read(f"corpus-example/nips.{part}").decode("latin-1").rstrip("\r\n").split("\n")
            for part in ("corpus", "vocab", "docs", "labels", "labels.key", "vols")
        }
    volumes = np.array(text["vols"], dtype=int)
    headings = np.char.strip(text["labels.key"])[np.array(text["labels"], dtype=int)]
    with files(__package__).joinpath("nips_sections.csv").open(encoding="utf-8") as mapping:
        section_of = pd.read_csv(mapping, index_col="heading")["section"]
    about = pd.DataFrame(
        {
            "title": np.char.strip(text["docs"]),
            "volume": volumes,
            "section": pd.Series(_corrected(headings, volumes)).map(section_of),
        }
    ).rename_axis("paper")
    about = about.dropna()
    words = np.array([line.split(" = ")[0] for line in text["vocab"]])
    matrix, names = _features(features, _counts(text["corpus"], len(words))[about.index.to_numpy()], words)
    links = [
        members.to_numpy()[np.column_stack(np.triu_indices(len(members), 1))]
        for members in about.groupby("section").groups.values()
    ]
    return Network(matrix, np.concatenate(links), about, _CREDIT, names)


def _corrected(headings: np.ndarray, volumes: np.ndarray) -> np.ndarray:
    """The archive files the last paper of each section under the next section's heading."""
    follows = (volumes[1:] == volumes[:-1]) & (volumes[1:] != _VOLUME_WITH_RIGHT_HEADINGS)
    return np.append(headings[0], np.where(follows, headings[:-1], headings[1:]))


def _counts(lines: list[str], n_words: int) -> Any:
    entries = [np.array(line.replace(":", " ").split()[1:], dtype=np.int32).reshape(-1, 2) for line in lines]
    columns, counts = np.concatenate(entries).T
    rows = np.repeat(np.arange(len(lines), dtype=np.int32), [len(entry) for entry in entries])
    return sp.csr_array((counts, (rows, columns)), shape=(len(lines), n_words), dtype=np.float64)


def _topics(counts: Any) -> tuple[np.ndarray, np.ndarray]:
    model = LatentDirichletAllocation(n_components=100, max_iter=10, random_state=0)
    return model.fit_transform(counts), model.components_


def _load_or_fit_topics(counts: Any) -> tuple[np.ndarray, np.ndarray]:
    """Return `_topics(counts)`, through the user's cache directory if that is writable."""
    try:
        return Memory(pooch.os_cache("sca_bayes"), verbose=0).cache(_topics)(counts)
    except OSError:
        return _topics(counts)


def _features(kind: str, counts: Any, words: np.ndarray) -> tuple[Any, list[str]]:
    if kind == "top":
        widespread = np.argsort(-(counts > 0).sum(axis=0), kind="stable")[:5000]
        proportions, topics = _load_or_fit_topics(counts[:, widespread])
        top_words = words[widespread][np.argsort(-topics, axis=1)[:, :3]]
        return np.sqrt(proportions), [f"{'/'.join(row)} ({topic})" for topic, row in enumerate(top_words)]
    tfidf = sp.csr_array(TfidfTransformer(sublinear_tf=True).fit_transform(counts))
    if kind == "bow":
        return tfidf, words.tolist()
    heaviest = np.argsort(-(tfidf**2).sum(axis=0), kind="stable")[:1000]
    return sp.csr_array(normalize(tfidf[:, heaviest])), words[heaviest].tolist()
