"""What a sceptic would try for a new item's links: a cosine, and two learners on seven columns of cosines."""

import numpy as np
import scipy.sparse as sp
from sklearn.feature_extraction.text import TfidfTransformer
from sklearn.linear_model import LogisticRegression

from inference.boosting import boost

_FOLDS, _NON_LINKS = 10, 200_000


def _columns(cosines, links, pairs):
    """A new item's cosine with the other, with its neighbours' mean and with the mean over two steps.

    Then their roots, and the other's log degree.
    """
    adjacency = sp.csr_array((np.ones(len(links), np.float32), links.T), cosines.shape)
    adjacency = adjacency + adjacency.T
    degree, (new, old) = adjacency.sum(axis=1), pairs.T
    step = sp.diags_array(1 / degree.clip(1)) @ adjacency
    found = [cosines[new, old]]
    for mean in (step, step @ step):
        products = mean @ cosines
        found.append(products[old, new] / np.sqrt((mean * products).sum(axis=1).clip(1e-12))[old])
    return np.column_stack([*found, *np.sqrt(np.clip(found, 0, None)), np.log1p(degree[old])])


def predictions(train, asked, has_every_link, seed):
    """Scores for (P, 2) rows, the new item first. The learners hide a tenth of the items at a time."""
    rng, pairs = np.random.default_rng(seed), train.ids.get_indexer(train.pairs.ravel()).reshape(-1, 2)
    seen, labels, links = np.unique(pairs), train.labels, pairs[train.labels == 1]
    x = sp.csr_array(np.asarray(train.features, float) if not sp.issparse(train.features) else train.features)
    x = TfidfTransformer().fit(x[seen]).transform(x)
    cosines, rate = (x @ x.T).toarray(), train.non_link_rate
    if has_every_link:  # then any other pair is a non-link, as our fit knows too
        others, is_link = rng.choice(seen, (_NON_LINKS, 2)), np.zeros(cosines.shape, bool)
        is_link[*links.T] = is_link[*links.T[::-1]] = True
        others = others[~is_link[*others.T] & (others[:, 0] != others[:, 1])]
        pairs, labels = np.vstack([links, others]), np.repeat([1, 0], [len(links), len(others)])
        rate = len(others) / (len(seen) * (len(seen) - 1) / 2 - len(links))
    pairs, labels = np.vstack([pairs, pairs[:, ::-1]]), np.tile(labels, 2)
    fold, columns = rng.permutation(len(cosines)) % _FOLDS, np.empty((len(pairs), 7))
    for hidden in fold == np.arange(_FOLDS)[:, None]:
        own = hidden[pairs[:, 0]]
        columns[own] = _columns(cosines, links[~hidden[links].any(axis=1)], pairs[own])
    kept = fold[pairs[:, 0]] != fold[pairs[:, 1]]
    columns, labels, questions = columns[kept], labels[kept], _columns(cosines, links, asked)
    regression = LogisticRegression(C=100, solver="newton-cholesky")
    regression.fit(columns, labels, np.where(labels, 1, 1 / rate))
    return {
        "cosine": questions[:, 0],
        "regression": regression.predict_proba(questions)[:, 1],
        "lightgbm": boost(columns, labels, questions, "binary", seed),
    }
