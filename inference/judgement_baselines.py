"""What a sceptic would try on people's judgements. Each gives its scores under several settings."""

import subprocess
from itertools import product
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
import scipy.sparse as sp
import torch
from sklearn.linear_model import Ridge
from sklearn.metrics import r2_score
from sklearn.preprocessing import OneHotEncoder

from sca_bayes.observations import CHOICES

CBLEARN_SCRIPT = Path(__file__).with_name("cblearn_embeddings.py")
DIMENSIONS = (2, 4, 8)
PENALTIES = (0.3, 3.0)


def rows_of(data):
    return data.ids.get_indexer(data.pairs.ravel()).reshape(data.pairs.shape)


def accuracy(likeness):
    """From (P, options), with the answer first. A tie is a coin's toss."""
    leads = likeness >= likeness.max(axis=1, keepdims=True) - 1e-9
    return np.mean(leads[:, 0] / leads.sum(axis=1))


def by_cblearn(train, test, seed):
    """Run cblearn in a subprocess, in the environment that uv builds from the script's metadata."""
    from uv import find_uv_bin

    known, ends = rows_of(train), rows_of(test)[:, CHOICES[test.kind].compares]
    if train.kind == "odd":  # the two that are left are nearer to each other than either is to the odd one
        known = np.vstack([known, known[:, [1, 0, 2]]])
    with TemporaryDirectory() as directory:
        triplets_path, output_path = Path(directory, "triplets.npy"), Path(directory, "embeddings.npz")
        np.save(triplets_path, known)
        arguments = map(str, [CBLEARN_SCRIPT, triplets_path, output_path, seed, *DIMENSIONS])
        subprocess.run([find_uv_bin(), "run", "--quiet", "--script", *arguments], check=True)
        with np.load(output_path) as archive:
            embeddings = list(archive.values())
    for coordinates in embeddings:
        yield accuracy(-np.square(coordinates[ends[..., 0]] - coordinates[ends[..., 1]]).sum(-1))


def _softmax_fit(train, test, parameters, likeness, penalty):
    """`likeness` takes (P, options, 2) items and (P,) raters, who are all one if they are not named."""
    names = pd.Index([0] if train.rater is None else train.rater.unique())
    known, asked = (
        (
            torch.tensor(rows_of(data)[:, CHOICES[data.kind].compares]),
            torch.tensor(np.zeros(len(data), int) if data.rater is None else names.get_indexer(data.rater)),
        )
        for data in (train, test)
    )
    leaves = [each.requires_grad_() for each in parameters(len(names))]
    optimiser = torch.optim.LBFGS(leaves, max_iter=150, line_search_fn="strong_wolfe")

    def loss():
        optimiser.zero_grad()
        value = penalty(*leaves) - likeness(*known, *leaves).log_softmax(1)[:, 0].sum()
        value.backward()
        return value

    optimiser.step(loss)
    return accuracy(likeness(*asked, *leaves).detach().numpy())


def _start(seed, *shape):
    return 0.1 * torch.randn(*shape, generator=torch.Generator().manual_seed(seed))


def weights_per_rater(train, test, seed):
    """One embedding, whose axes each rater stretches."""

    def likeness(ends, rater, places, weights):
        gaps = (places[:, None] - places).square().flatten(0, 1)
        by_rater = (weights.exp() @ gaps.T + 1e-6).sqrt()
        return -by_rater[rater[:, None], ends[..., 0] * len(places) + ends[..., 1]]

    for size, penalty in product(DIMENSIONS, PENALTIES):
        yield _softmax_fit(
            train,
            test,
            lambda count, size=size: (_start(seed, len(train.ids), size), torch.zeros(count, size)),
            likeness,
            lambda places, weights, c=penalty: 0.1 * places.square().sum() + c * weights.square().sum(),
        )


def embedding_per_rater(train, test, seed):
    """Each is shrunk towards a common one."""

    def likeness(ends, rater, common, own):
        places = common + own
        apart = ((places[:, :, None] - places[:, None]).square().sum(-1) + 1e-6).sqrt()
        return -apart[rater[:, None], ends[..., 0], ends[..., 1]]

    for size, penalty in product(DIMENSIONS, PENALTIES):
        shape = len(train.ids), size
        yield _softmax_fit(
            train,
            test,
            lambda count, shape=shape: (_start(seed, *shape), torch.zeros(count, *shape)),
            likeness,
            lambda common, own, c=penalty: 0.03 * common.square().sum() + c / 3 * own.square().sum(),
        )


def on_features(train, test, seed):
    """A conditional logit on the gaps in each number, and on which two levels of a category meet."""
    columns = []
    for _, column in train.features.items():
        if column.dtype.kind == "f":
            columns.append(np.abs(np.subtract.outer(*[column.to_numpy()] * 2)).reshape(-1, 1) / column.std())
        codes = pd.factorize(column)[0]
        meeting = np.minimum.outer(codes, codes) * len(codes) + np.maximum.outer(codes, codes)
        columns += [pd.get_dummies(meeting.ravel()).to_numpy(), np.equal.outer(codes, codes).reshape(-1, 1)]
    x = torch.tensor(np.hstack(columns), dtype=torch.float32)

    def likeness(ends, rater, common, own):
        return ((common + own) @ x.T)[rater[:, None], ends[..., 0] * len(train.ids) + ends[..., 1]]

    for penalty in (0.1, *PENALTIES):
        yield _softmax_fit(
            train,
            test,
            lambda count: (torch.zeros(x.shape[1]), torch.zeros(count, x.shape[1])),
            likeness,
            lambda common, own, c=penalty: c * (common.square().sum() + own.square().sum()),
        )


def ridge(train, test, seed):
    """On the pair, the rater, and the distance between the two items' features."""
    values = train.features.to_numpy(float)
    labels = [np.column_stack([np.sort(rows_of(x)) @ [len(values), 1], x.rater]) for x in (train, test)]
    encoder, designs = OneHotEncoder(handle_unknown="ignore").fit(labels[0]), []
    for data, own in zip((train, test), labels):
        distance = np.linalg.norm(np.subtract(*values[rows_of(data).T]), axis=1)
        designs.append(sp.hstack([encoder.transform(own), distance[:, None]]))
    for alpha in (0.3, 1, 3, 10):
        yield r2_score(test.labels, Ridge(alpha).fit(designs[0], train.labels).predict(designs[1]))
