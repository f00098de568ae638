"""Fits by the last release, which git unpacks into build/, and which runs in a process of its own."""

import json
import os
import subprocess
import sys

import numpy as np
import pandas as pd
import torch

import sca_bayes as sca
from inference import protocols, stacks, truths
from inference.runner import ROOT, fit, main, run, show, timed

RELEASE = "e0e7801"
FOLDERS = {"release": ROOT / "build" / RELEASE, "now": ROOT}


def split_of(network):
    """One split of a bundled network. "generated" has 130,000 pairs, and with a kind after it, 2,000."""
    if network.startswith("generated"):
        kind = network.partition(" ")[2]
        truth = (
            truths.generate(kind, 100, 2000, 0) if kind else truths.generate("undirected", 600, 130_000, 0)
        )
        return truth.train, truth.test
    if network == "past_reach":
        truth = truths.generate("undirected", 1100, 450_000, 0)
        return truth.train, truth.test
    if network == "demo":
        return sca.datasets.make_multiplex().data.split(0.2)
    if network in protocols.RELATIONS:
        return protocols.relation(network, 0)[1:3]
    if hasattr(protocols, network):
        return getattr(protocols, network)(0)
    return stacks.folds_of(network.removesuffix(" layers"))[0]


def measure(network):
    """Uses only what the release has too."""
    train, test = split_of(network)
    sca.fit(sca.SCA(), train, sca.infer.MAP(2), progress=False)  # loads the kernels
    result = sca.fit(sca.SCA(), train, progress=False)
    return {"seconds": result.seconds, **result.score(test).filter(["auc", "r2", "log_loss"])}


def four_chains(cores, n_jobs):
    """The release shares chains among cores only in processes."""
    torch.set_num_threads(cores)
    train = split_of("lazega")[0]
    loading = sca.infer.Langevin(4, max_steps=50)
    sca.fit(sca.SCA(), train, loading, progress=False, n_jobs=n_jobs)
    method = sca.infer.Langevin(4, min_steps=10_000, max_steps=10_000)
    return {"seconds": sca.fit(sca.SCA(), train, method, progress=False, n_jobs=n_jobs).seconds}


def one_new_item(n_items, is_wide):
    """Seconds to rank a first new item against all the others, and then each of three more."""
    features, links = truths.neighbourly(n_items + 4, is_wide)
    train = sca.PairData.from_links(features[:n_items], links[(links < n_items).all(axis=1)], 2)
    result, seconds = timed(fit, sca.SCA(), train, sca.infer.SVI(max_steps=200))
    result.top_links(10, items=0)  # loads the kernels
    rows = features[n_items:].toarray() if is_wide else features[n_items:]
    new = pd.DataFrame(rows, np.arange(4) + n_items, train.feature_names)
    first, *later = (timed(result.top_links, 10, None, new.iloc[[row]])[1] for row in range(4))
    return {"fit": seconds, "first": first, "later": np.median(later)}


def _unpack():
    """Before any worker starts: one that met an empty folder would import today's package instead."""
    FOLDERS["release"].mkdir(parents=True, exist_ok=True)
    archive = subprocess.check_output(["git", "archive", RELEASE, "sca_bayes"], cwd=ROOT)
    subprocess.run(["tar", "-x", "-C", FOLDERS["release"]], input=archive, check=True)


def _call(side, function, *arguments):
    """A function of this file, with the package as it is "now" or in the "release"."""
    code = f"import json; from inference import release; print(json.dumps(release.{function}(*{arguments})))"
    paths = os.pathsep.join([str(FOLDERS[side]), str(ROOT), *sys.path[1:]])
    environment = os.environ | {"PYTHONPATH": paths, "PYTHONWARNINGS": "ignore"}
    return json.loads(subprocess.check_output([sys.executable, "-P", "-c", code], env=environment))


def _by_default(network):
    return {f"release_{name}": value for name, value in _call("release", "measure", network).items()}


def defaults(networks):
    _unpack()
    return run(_by_default, network=networks)


def fixed_length():
    """The one part to run without `taskset`."""
    _unpack()
    cases = [(1, 1), (2, 1), (2, 2)]
    rows = {(*case, side): _call(side, "four_chains", *case) for case in cases for side in FOLDERS}
    show(
        "Four chains of 10,000 steps on Lazega",
        pd.DataFrame(rows).T.rename_axis(["threads", "n_jobs", "side"]),
    )


def new_item():
    _unpack()
    cases = [(is_wide, side) for is_wide in (False, True) for side in FOLDERS]
    rows = {(is_wide, side): _call(side, "one_new_item", 100_000, is_wide) for is_wide, side in cases}
    show("Seconds to rank a new item against 100,000", pd.DataFrame(rows).T.rename_axis(["wide", "side"]))


if __name__ == "__main__":
    main(fixed_length, new_item)
