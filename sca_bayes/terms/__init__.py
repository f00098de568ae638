"""What else makes a link likelier: numbers about a pair that add to its log odds."""

from sca_bayes.terms.base import Term
from sca_bayes.terms.bends import Bends
from sca_bayes.terms.cap import Cap
from sca_bayes.terms.closure import Closure
from sca_bayes.terms.cosine import Cosine
from sca_bayes.terms.covariates import Covariates
from sca_bayes.terms.history import History
from sca_bayes.terms.lasting import Lasting
from sca_bayes.terms.neighbourhood import Neighbourhood
from sca_bayes.terms.opposites import Opposites
from sca_bayes.terms.other_layers import OtherLayers
from sca_bayes.terms.pairs import Pairs
from sca_bayes.terms.products import Products
from sca_bayes.terms.reciprocity import Reciprocity
from sca_bayes.terms.traits import Traits

__all__ = [
    "Bends",
    "Cap",
    "Closure",
    "Cosine",
    "Covariates",
    "History",
    "Lasting",
    "Neighbourhood",
    "Opposites",
    "OtherLayers",
    "Pairs",
    "Products",
    "Reciprocity",
    "Term",
    "Traits",
]

_OF_THE_PAIR = Traits, Opposites, Cosine, Covariates, Bends, Products
_OF_THE_NETWORK = OtherLayers, History, Reciprocity, Closure, Neighbourhood, Cap, Lasting
BUILT_IN = {each.__name__: each for each in (*_OF_THE_PAIR, *_OF_THE_NETWORK)}
