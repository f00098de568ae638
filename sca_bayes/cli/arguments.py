"""The command's flags."""

import argparse
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from sca_bayes import __version__

TERMS = ["traits", "opposites", "covariates", "closure", "neighbourhood", "reciprocity"]
TERMS += ["bends", "products", "otherlayers", "cap", "history", "lasting"]


def _non_links(text: str) -> float | str:
    try:
        return text if text == "all" else float(text)
    except ValueError:
        raise argparse.ArgumentTypeError(f'expected a number or "all", not {text!r}') from None


def _words(text: str) -> list[str]:
    return [word.strip() for word in text.split(",")]


def _terms(text: str) -> list[str]:
    if unknown := [word for word in _words(text.lower()) if word not in TERMS]:
        raise argparse.ArgumentTypeError(f"{unknown[0]!r} is not one of {', '.join(TERMS)}")
    return _words(text.lower())


def _named_file(text: str) -> tuple[str, Path]:
    name, _, path = text.rpartition("=")
    return name or Path(path).name.partition(".")[0], Path(path)


def _add_reading(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("how files are written").add_argument
    add("--id", metavar="COLUMN", help="the items' id column (default: the first, or one called id)")
    add("--target-id", metavar="COLUMN", help="the same for --targets")
    add(
        "--columns",
        nargs="+",
        metavar="COLUMN",
        help="the id columns, in order: a pair's two or a triplet's three (with no header: 1, 2, ...)",
    )
    add("--ends", dest="columns", nargs=2, metavar="COLUMN", help="--columns, for pairs")
    add("--header", action=argparse.BooleanOptionalAction, help="whether lists of pairs have a header")
    add("--encoding", default="utf-8-sig", help="of the text files (default: UTF-8)")
    add("--separator", help="between columns (default: comma, semicolon, tab, | or spaces, by the file)")
    add("--decimal", choices=[".", ","], default=".", metavar="MARK", help="the decimal mark: . or ,")
    add("--thousands", metavar="MARK", help="the mark that groups digits, as in 31,000")
    add("--date-order", choices=["dmy", "mdy"], help="for dates such as 03/01/2021")


def _add_fitting(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "--method",
        choices=["auto", "langevin", "nuts", "svi", "map", "em"],
        default="auto",
        help="default: auto, which is langevin unless the data are large",
    )
    add("--seed", type=int, default=0, help="default: 0")
    add("--quiet", action="store_true", help="no progress bars")


def _add_covariates(add: Any) -> None:
    repeated: dict[str, Any] = {"action": "append", "default": []}
    add("--covariates", type=Path, metavar="FILE", help="a list of pairs with a column for each", **repeated)
    add(
        "--covariate-matrix",
        dest="matrices",
        type=_named_file,
        metavar="[NAME=]FILE",
        help="one covariate, with ids in the header and the first column; repeatable",
        **repeated,
    )


def _add_fit(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("items", type=Path, nargs="?", help="a table with a header: an id column, and features; optional")
    add("links", type=Path, help="a list of two ids a row, or a GraphML, GEXF or Pajek graph")
    add("-o", "--output", type=Path, required=True, metavar="FIT.nc")
    add("--test-size", type=float, metavar="FRACTION", help="hold pairs out, and keep the scores")
    add(
        "--split-by",
        choices=["pair", "question", "trial", "rater", "item"],
        help="what --test-size holds out",
    )
    _add_fitting(parser)

    add = parser.add_argument_group("items").add_argument
    add("--categorical", action="append", default=[], metavar="COLUMN", help="read as labels; repeatable")
    add("--ignore", action="append", default=[], metavar="COLUMN", help="leave out; repeatable")
    add("--targets", type=Path, metavar="FILE", help="a second table; a pair is then (item, target)")
    add(
        "--two-mode",
        action=argparse.BooleanOptionalAction,
        help="pairs are (item, target), with no --targets",
    )

    add = parser.add_argument_group("pairs").add_argument
    add("--directed", action="store_true", help="(a, b) and (b, a) are different pairs")
    add("--adjacency", action="store_true", help="links is a matrix, with ids in the header and first column")
    add(
        "--non-links",
        type=_non_links,
        metavar="N",
        help='to sample per link, or "all" (default: all up to 100,000 pairs, else 10)',
    )
    add("--unobserved", type=Path, metavar="FILE", help="pairs that are neither links nor non-links")
    add("--drop-unknown", action="store_true", help="drop pairs with ids that are not among the items")
    add("--labels", metavar="COLUMN", help="says which rows are links; no other pair is used")
    add("--non-link-rate", type=float, metavar="RATE", help="the share of non-links that --labels lists")
    add("--values", metavar="COLUMN", help="has a number or a level for each pair; no other pair is used")
    add("--kind", help="of --values: count, rating or ordinal")
    add("--levels", type=_words, metavar="LOW,...,HIGH", help="named ordinal --values, in order")
    _add_covariates(add)

    add = parser.add_argument_group("people's judgements").add_argument
    add("--raters", metavar="COLUMN", help="says who gave each of the --labels, --values or --triplets")
    add(
        "--triplets", choices=["nearer", "odd"], help="rows are anchor, nearer, further; or one, another, odd"
    )
    add("--answer", metavar="COLUMN", help="has the chosen item, where the rows' order does not tell")
    add("--true-option", metavar="COLUMN", help="the option that true selects, where --answer is a boolean")

    add = parser.add_argument_group("layers and waves").add_argument
    add("--layer", metavar="COLUMN", help="says which relation each link is of")
    add(
        "--time",
        metavar="COLUMN",
        help="says when each link was seen; --test-size then holds out the last waves",
    )
    add("--period", metavar="LENGTH", help="of a wave, for timed events: 1h, 7D, W, M, 3M, Y, or a number")
    add("--order", type=_words, metavar="FIRST,...,LAST", help="of waves with names, such as pre,post")
    add("--evenly-spaced", action="store_true", help="count each wave as one step, whatever time has elapsed")

    add = parser.add_argument_group("model (default: chosen from the data)").add_argument
    add("--components", type=int, metavar="K", help="how many to offer; 0 for a null model")
    add("--item-effects", action=argparse.BooleanOptionalAction, help="a popularity for each item")
    add("--shift", action=argparse.BooleanOptionalAction, help="with --directed, a preferred difference")
    add("--positions", action=argparse.BooleanOptionalAction, help="a latent place for each item")
    add("--terms", type=_terms, metavar="A,B", help=f"some of {', '.join(TERMS)}")
    add("--no-terms", dest="terms", action="store_const", const=[], help="none of them")
    add("--no-graph-terms", dest="graph_terms", action="store_false", help="the model for explanation")
    _add_reading(parser)


def _add_predict(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("fit", type=Path, metavar="FIT.nc")
    which = parser.add_mutually_exclusive_group().add_argument
    which("--pairs", type=Path, metavar="FILE", help="two ids a row; or three, for a fit to triplets")
    which("--top", type=int, default=100, metavar="N", help="the likeliest missing links (default: 100)")
    add("--item", action="append", metavar="ID", help="with --top, only this item's links; repeatable")
    add("--features", type=Path, metavar="FILE", help="new items, with the fit's columns")
    add("--targets", type=Path, metavar="FILE", help="new targets, with the fit's columns")
    _add_covariates(add)
    add("--layer", metavar="NAME", help="one layer (default: all, or a column of --pairs headed layer)")
    add("--rater", metavar="NAME", help="with --pairs (default: a new one, or a column headed rater)")
    add("--steps", type=int, metavar="N", help="with --pairs, how many waves ahead (default: 1)")
    add("--interval", type=float, default=0.9, help="default: 0.9")
    add("--of", choices=["mean", "value"], default="mean", help="what the interval is for (default: mean)")
    add("-o", "--output", type=Path, metavar="FILE", help=".csv, .tsv, .parquet, .gexf or .graphml")
    _add_reading(parser)


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="sca-bayes", description="How likely is a link, how sure are we, and why."
    )
    parser.add_argument("--version", action="version", version=__version__)
    commands = parser.add_subparsers(dest="command", required=True)

    demo = commands.add_parser("demo", help="fit an example network")
    demo.add_argument("network", nargs="?", choices=["generated", "lazega", "nips"], default="generated")
    demo.add_argument("--report", type=Path, metavar="HTML", help="also write a report")
    _add_fitting(demo)

    usage = "%(prog)s [items] links -o FIT.nc [options]"
    _add_fit(commands.add_parser("fit", usage=usage, help="fit a list of links, and a table of items"))
    _add_predict(commands.add_parser("predict", help="write predictions, with intervals and reasons"))

    report = commands.add_parser("report", help="write one self-contained page about a fit")
    report.add_argument("fit", type=Path, metavar="FIT.nc")
    report.add_argument("-o", "--output", type=Path, default=Path("report.html"), metavar="HTML")
    return parser


def parse(arguments: Sequence[str] | None) -> argparse.Namespace:
    parser = _parser()
    options, left = parser.parse_known_args(arguments)
    # argparse leaves the second file over when a flag stands between the two.
    if options.command == "fit" and options.items is None and left and not left[0].startswith("-"):
        options.items, options.links = options.links, Path(left.pop(0))
    if left:
        parser.error(f"unrecognized arguments: {' '.join(left)}")
    if options.command in ("fit", "predict") and options.columns and len(options.columns) == 1:
        options.columns = _words(options.columns[0])
    if options.command == "fit" and (conflict := _conflict(options)):
        parser.error(conflict)
    if options.command in ("fit", "predict") and options.thousands == options.decimal:
        parser.error(f"{options.decimal!r} cannot be both --thousands and --decimal")
    if options.command == "predict" and options.pairs and options.item:
        parser.error("--item is for --top")
    if options.command == "predict" and options.rater and not options.pairs:
        parser.error("--rater is for --pairs")
    if options.command == "predict" and options.steps is not None and (options.layer or not options.pairs):
        parser.error("--steps is for --pairs, without --layer")
    return options


def _conflict(options: argparse.Namespace) -> str | None:
    if options.levels and options.kind is None:
        options.kind = "ordinal"
    options.two_mode = True if options.targets else options.two_mode
    listed, sampled = options.labels or options.values, options.unobserved or options.non_links is not None
    stack = options.layer or options.time
    of_pairs = (
        "labels values layer time targets two_mode directed adjacency unobserved non_links drop_unknown"
    )
    for_pairs = ["--" + name.replace("_", "-") for name in of_pairs.split() if getattr(options, name)]
    rules = {
        "--split-by is for --test-size": options.split_by and options.test_size is None,
        "--answer is for --triplets": options.answer and not options.triplets,
        "--true-option is for --triplets nearer": options.true_option and options.triplets != "nearer",
        "--evenly-spaced is for --time": options.evenly_spaced and not options.time,
        "--raters is for --labels, --values or --triplets": options.raters
        and not (listed or options.triplets),
        f"{', '.join(for_pairs)} cannot go with --triplets": options.triplets and for_pairs,
        "--layer and --time cannot go together": options.layer and options.time,
        "--period and --order are for --time": (options.period or options.order) and not options.time,
        f"layers and waves hold yes/no links only, not --kind {options.kind}": stack and options.values,
        "--layer and --time take a list of links; give any pairs that are unknown as --unobserved": stack
        and (options.labels or options.adjacency),
        "--labels and --values cannot go together": options.labels and options.values,
        "--adjacency is for links; with --labels or --values, list the pairs": options.adjacency and listed,
        "--directed is for one kind of item; across two, a pair is always (item, target)": options.directed
        and options.two_mode,
        "--test-size must be between 0 and 1": options.test_size is not None
        and not 0 < options.test_size < 1,
        "the covariates would go unused; add covariates to --terms": options.terms is not None
        and "covariates" not in options.terms
        and (options.covariates or options.matrices),
        "--adjacency is for a matrix, not a graph": options.adjacency
        and options.links.suffix in (".graphml", ".gexf", ".net"),
        "--shift is for --directed": options.shift and not options.directed,
        "--values needs --kind count, rating or ordinal": options.values and not options.kind,
        "--kind and --levels are for --values": options.kind and not options.values,
        "--levels is for --kind ordinal": options.levels and options.kind != "ordinal",
        "--non-link-rate is for --labels": options.non_link_rate is not None and not options.labels,
        "--unobserved and --non-links are for a list of links; with --labels or --values, "
        "a pair that is not listed is unobserved": listed and sampled,
    }
    return next((message for message, broken in rules.items() if broken), None)
