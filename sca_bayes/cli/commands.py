"""What each subcommand does."""

import re
import sys
from argparse import Namespace
from contextlib import nullcontext
from pathlib import Path
from typing import Any

import numpy as np

import sca_bayes as sca
from sca_bayes.analyse.pairs import main_reasons
from sca_bayes.atomic import require_writable
from sca_bayes.cli import formats
from sca_bayes.cli.output import require_format, write_predictions
from sca_bayes.cli.query_files import read_query
from sca_bayes.cli.training_files import read_data
from sca_bayes.errors import warn
from sca_bayes.predict import evaluation
from sca_bayes.predict.question import ask


def _check_output(output: Path | None, *inputs: Path | None) -> None:
    if output is not None:
        require_writable(output)
        if output.resolve() in [formats.file_of(path).resolve() for path in inputs if path]:
            raise ValueError(f"{output} is an input too; choose another output.")


def _fit(
    model: "sca.SCA", train: "sca.PairData", test: "sca.PairData | None", options: Namespace
) -> "sca.Result":
    progress = not options.quiet and sys.stderr.isatty()
    result = sca.fit(model, train, options.method, seed=options.seed, progress=progress)
    return result if test is None else result.with_scores(test)


def _show(result: "sca.Result", with_flags: bool = False) -> None:
    text = str(result)
    if with_flags:
        text = re.sub(r"(?<=off; turn on with )(\w+)=.*", lambda on: "--" + on[1].replace("_", "-"), text)
    print(text)
    if (scores := result.held_out_scores) is not None:
        print(f"\nHeld-out scores:\n{scores.dropna().round(3).to_string()}")


def demo(options: Namespace) -> None:
    _check_output(options.report)
    titles, model = None, sca.SCA()
    if options.network == "generated":
        print("A generated network: people link as schoolmates of similar age, as neighbours, or by hobbies.")
        train, test = sca.datasets.make_multiplex(seed=options.seed).data.split(0.2, seed=options.seed)
    elif options.network == "lazega":
        print(lawyers := sca.datasets.load_lazega())
        train, test = lawyers.pair_data("all").split(0.2, seed=options.seed)
    else:
        print(papers := sca.datasets.load_nips("tow"))
        print("The model has words alone, with no graph terms, so that components must find the sections.")
        model = sca.SCA(12, sca.priors.Diagonal(concentration=0.15))
        pairs = papers.pair_data(1, options.seed).sample(60_000, options.seed)
        train, test = pairs.split(0.2, seed=options.seed)
        titles = papers.about["title"].str.slice(0, 36)
    print(
        f"Holding out {len(test):,} pairs, split by pair, and fitting the other {len(train):,}.\n", flush=True
    )
    result = _fit(model, train, test, options)
    _show(result)

    links = result.top_links(10)
    links["reason"] = main_reasons(result.posterior, ask(result.posterior, links))
    if titles is not None:
        links[["source", "target"]] = links[["source", "target"]].map(titles.get)
    shown = links.drop(columns=["sd", "false_share"]).dropna(axis=1).round(3).to_string(index=False)
    print(f"\nLikeliest links that are missing from the data:\n{shown}")
    if options.report:
        sca.plots.write_report(result, options.report)
        print(f"\nWrote {options.report}")


def _model(options: Namespace) -> "sca.SCA":
    by_flag = {name.lower(): term for name, term in sca.terms.BUILT_IN.items()}
    return sca.SCA(
        options.components,
        item_effects=options.item_effects,
        positions=options.positions,
        terms=None if options.terms is None else [by_flag[name]() for name in options.terms],
        shift=options.shift,
        graph_terms=options.graph_terms,
    )


def fit(options: Namespace) -> None:
    others = [options.targets, options.unobserved, *options.covariates, *dict(options.matrices).values()]
    _check_output(options.output, options.items, options.links, *others)
    model, data = _model(options), read_data(options)
    train, test = (
        (data, None)
        if options.test_size is None
        else data.split(options.test_size, options.split_by, seed=options.seed)
    )
    result = _fit(model, train, test, options)
    result.save(options.output)
    _show(result, with_flags=True)
    print(f"\nWrote {options.output}")


def predict(options: Namespace) -> None:
    others = [options.features, options.targets, *options.covariates, *dict(options.matrices).values()]
    _check_output(options.output, options.fit, options.pairs, *others)
    require_format(options.output)
    result = sca.load(options.fit)
    pairs: Any
    pairs, new = read_query(options, result.posterior)
    table = None
    if pairs is None:
        pairs = table = result.top_links(options.top, options.item, interval=options.interval, **new)
        if table.empty:
            warn("No pair is left to rank: training has them all. Ask with --pairs.", sca.DataWarning)
    with formats.about(options.pairs) if options.pairs else nullcontext():
        asked = ask(result.posterior, pairs, **new, steps=options.steps)
    if table is None or options.of == "value":
        table = evaluation.summary(result.posterior, asked, options.interval, options.of == "value")
    reasons = np.array(main_reasons(result.posterior, asked), dtype=object)
    table = table.assign(reason=reasons)
    if "false_share" in table:  # last, so that the other columns stand where they do for --pairs
        table["false_share"] = table.pop("false_share")
    write_predictions(table, result.posterior.items.space, options.output)


def report(options: Namespace) -> None:
    _check_output(options.output, options.fit)
    sca.plots.write_report(sca.load(options.fit), options.output)
    print(f"Wrote {options.output}")
