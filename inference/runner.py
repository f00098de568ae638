"""Running a study's cases on every core, and printing its tables.

Finished cases are kept in build/studies, or the folder that SCA_BAYES_STUDIES names, so an interrupted study
resumes. Delete that folder after changing the package. LOKY_MAX_CPU_COUNT limits the cores.
"""

import os
import resource
import sys
import time
import timeit
import warnings
from inspect import signature
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
from joblib import Memory, Parallel, delayed

import sca_bayes as sca

ROOT = Path(__file__).parent.parent
SEEDS = range(10)
_memory = Memory(os.environ.get("SCA_BAYES_STUDIES") or ROOT / "build" / "studies", verbose=0)


def fit(model, data, method="auto", seed=0, **options):
    """A fit without bars or warnings. Studies report `converged` instead."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", sca.FitWarning)
        return sca.fit(model, data, method, seed=seed, progress=False, **options)


def peak_gb():
    """The most memory that this process has held, so an upper bound for its latest case."""
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6


def run(case, **settings):
    """A row per combination of the settings, holding them and the dict that `case` returns."""
    cases = [dict(zip(settings, values)) for values in product(*settings.values())]
    rows = Parallel(n_jobs=-1)(delayed(_memory.cache(case))(**arguments) for arguments in cases)
    return pd.DataFrame([arguments | row for arguments, row in zip(cases, rows)])


def over_seeds(frame, by, digits=3):
    """The mean ± standard error of each column."""
    groups = frame.drop(columns="seed").groupby(by, sort=False)
    return groups.agg(lambda x: f"{x.mean():.{digits}f} ± {x.sem():.{digits}f}" if x.notna().any() else "")


def show(title, table):
    print(f"\n{title}\n\n{table.reset_index().to_markdown(index=False, floatfmt='.4g')}", flush=True)


def timed(function, *arguments):
    began = time.perf_counter()
    return function(*arguments), time.perf_counter() - began


def milliseconds(call):
    return 1000 * np.median(timeit.repeat(call, number=1, repeat=21))


def show_medians(title, case):
    """Three seeds, one after another, so that their times can be compared."""
    frame = pd.DataFrame([case(seed) for seed in range(3)]).rename_axis("seed")
    show(title, pd.concat([frame, frame.median().to_frame("median").T]))


def _networks_of(part):
    parameter = signature(part).parameters.get("networks")
    return parameter.default if parameter else ()


def main(*parts):
    """Run the parts of a study that the command line names, or all of them.

    It may name networks too. Then only the parts that cover one of those run, and on those alone.
    """
    by_name, words = {part.__name__: part for part in parts}, sys.argv[1:]
    chosen = [by_name[word] for word in words if word in by_name] or parts
    named = [word for word in words if word not in by_name]
    offered = dict.fromkeys(network for part in chosen for network in _networks_of(part))
    if unknown := set(named) - set(offered):
        sys.exit(f"There is no part or network {min(unknown)!r}; choose from {', '.join(by_name | offered)}.")
    for part in chosen:
        if not named:
            part()
        elif networks := [network for network in named if network in _networks_of(part)]:
            part(networks)
