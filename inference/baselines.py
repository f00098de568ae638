"""Other ways to predict links. Each sees training pairs only, and tunes itself on a tenth of them."""

import warnings

import numpy as np
import pandas as pd
import scipy.sparse as sp
from lightgbm import LGBMClassifier, early_stopping
from metric_learn import ITML, LMNN
from scipy.sparse.csgraph import connected_components
from sklearn.cluster import SpectralClustering
from sklearn.decomposition import TruncatedSVD
from sklearn.metrics import roc_curve
from sklearn.preprocessing import normalize, scale
from sklearn.svm import LinearSVC

_WIDEST = 100


def rows(data):
    """The (2, P) rows of the pairs' ends."""
    return data.ids.get_indexer(data.pairs.ravel()).reshape(-1, 2).T


def matrix(data):
    if isinstance(data.features, pd.DataFrame):
        return scale(pd.get_dummies(data.features).to_numpy(float))
    return data.features


def cosine(data):
    x, (a, b) = normalize(matrix(data)), rows(data)
    return (x[a] * x[b]).sum(axis=1)


def narrow(x, seed):
    """A dense table of at most 100 columns."""
    return TruncatedSVD(_WIDEST, random_state=seed).fit_transform(x) if x.shape[1] > _WIDEST else x


def lightgbm(train, test, seed):
    """Scores for pairs of unseen items, from absolute differences, products and cosine."""
    x = narrow(matrix(train), seed)
    learn, validate = train.split(0.1, by="item", seed=seed)

    def features(data):
        a, b = rows(data)
        return np.column_stack([np.abs(x[a] - x[b]), x[a] * x[b], cosine(data)])

    fits = [
        LGBMClassifier(
            n_estimators=1000,
            learning_rate=0.05,
            num_leaves=leaves,
            colsample_bytree=0.5,
            verbose=-1,
            n_jobs=1,
        ).fit(
            features(learn),
            learn.labels,
            eval_X=features(validate),
            eval_y=validate.labels,
            eval_metric="auc",
            callbacks=[early_stopping(50, first_metric_only=True, verbose=False)],
        )
        for leaves in (7, 31)
    ]
    return max(fits, key=lambda fit: fit.best_score_["valid_0"]["auc"]).booster_.predict(features(test))


def _best_threshold(scores, labels):
    false, true, thresholds = roc_curve(labels, scores)
    accuracy = true * labels.mean() + (1 - false) * (1 - labels.mean())
    return accuracy.max(), thresholds[accuracy.argmax()]


def accuracy(method, train, test, seed):
    """Test accuracy, with the scorer and threshold that do best on validation pairs."""
    learn, validate = train.split(0.1, seed=seed)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        tuned = [
            (*_best_threshold(scorer(validate), validate.labels), scorer) for scorer in method(learn, seed)
        ]
    _, threshold, scorer = max(tuned, key=lambda entry: entry[0])
    return np.mean((scorer(test) >= threshold) == test.labels)


def _gaps(data):
    x, (a, b) = matrix(data), rows(data)
    return x[a] - x[b]


def _nearness(components):
    return lambda data: -((_gaps(data) @ components.T) ** 2).sum(axis=1)


def svm(learn, seed):
    gaps = abs(_gaps(learn))
    if sp.issparse(gaps):
        gaps = sp.csr_array(
            (gaps.data, gaps.indices.astype(np.int32), gaps.indptr.astype(np.int32)), gaps.shape
        )
    for c in (0.01, 0.1, 1.0):
        fit = LinearSVC(C=c, dual=True, max_iter=100, tol=0.01, random_state=seed).fit(gaps, learn.labels)
        yield lambda data, fit=fit: abs(_gaps(data)) @ fit.coef_[0]


def fit_itml(data, gamma=1.0, sweeps=20):
    pairs = matrix(data)[rows(data).T]
    with warnings.catch_warnings(action="ignore", category=FutureWarning):
        return ITML(gamma=gamma, max_iter=sweeps, tol=0).fit(pairs, 2 * data.labels - 1)


def itml(learn, seed):
    for gamma in (1e-3, 1e-2, 0.1, 1.0):
        yield _nearness(fit_itml(learn, gamma, sweeps=5).components_)


def _classes(learn, seed):
    """LMNN needs classes: the graph's connected parts if it has several, else spectral clusters of it."""
    (a, b), n_items = rows(learn)[:, learn.labels == 1].astype(np.int32), len(learn.ids)
    graph = sp.csr_array((np.ones(len(a)), (a, b)), (n_items, n_items))
    n_parts, parts = connected_components(graph, directed=False)
    if n_parts > 1 and np.bincount(parts).max() < n_items / 2:
        return [parts]
    clusterings = (SpectralClustering(n, affinity="precomputed", random_state=seed) for n in (2, 5, 10))
    return [clustering.fit_predict((graph + graph.T).toarray()) for clustering in clusterings]


def lmnn(learn, seed):
    for classes in _classes(learn, seed):
        for neighbours in (3, 10):
            kept = np.bincount(classes)[classes] > neighbours
            fit = LMNN(
                init="identity", n_neighbors=neighbours, max_iter=100, learn_rate=1e-5, random_state=seed
            )
            yield _nearness(fit.fit(matrix(learn)[kept], classes[kept]).components_)
