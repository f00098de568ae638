"""What is recorded: of a pair, a link, a count, a rating or an ordered level; of three items, a choice."""

from sca_bayes.observations.base import Observation
from sca_bayes.observations.choice import Choice, Nearer, Odd
from sca_bayes.observations.count import Count
from sca_bayes.observations.link import Link
from sca_bayes.observations.ordinal import Ordinal
from sca_bayes.observations.rating import Rating

BY_KIND: dict[str, type[Observation]] = {
    each.kind: each for each in (Link, Count, Rating, Ordinal, Nearer, Odd)
}
CHOICES: dict[str, type[Choice]] = {kind: each for kind, each in BY_KIND.items() if issubclass(each, Choice)}
