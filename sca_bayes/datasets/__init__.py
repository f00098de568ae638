"""Generated networks with a known truth, and loaders for real ones."""

from sca_bayes.datasets.generated import Generated, make_blocks, make_multiplex
from sca_bayes.datasets.judgements import (
    Judgements,
    load_faces,
    load_mammal_ratings,
    load_symbols,
    make_triplets,
)
from sca_bayes.datasets.network import Network, Networks
from sca_bayes.datasets.nips import load_nips
from sca_bayes.datasets.real import (
    load_aucs,
    load_classroom,
    load_conflicts,
    load_cora,
    load_drug_receptors,
    load_facebook,
    load_lazega,
    load_lazega_layers,
    load_mammals,
    load_primary_school,
    load_sheep,
    load_swiss_climate,
    load_uk_faculty,
)

__all__ = [
    "Generated",
    "Judgements",
    "Network",
    "Networks",
    "load_aucs",
    "load_classroom",
    "load_conflicts",
    "load_cora",
    "load_drug_receptors",
    "load_facebook",
    "load_faces",
    "load_lazega",
    "load_lazega_layers",
    "load_mammal_ratings",
    "load_mammals",
    "load_nips",
    "load_primary_school",
    "load_sheep",
    "load_swiss_climate",
    "load_symbols",
    "load_uk_faculty",
    "make_blocks",
    "make_multiplex",
    "make_triplets",
]
