"""The signals that propose candidates and describe them to the ranker. Each is one file."""

from streamrep.recommender.model.choices import Choices
from streamrep.recommender.model.query import Query
from streamrep.recommender.model.signals.affinity import Affinity
from streamrep.recommender.model.signals.attributes import Attributes
from streamrep.recommender.model.signals.base import Signal
from streamrep.recommender.model.signals.companions import Companions
from streamrep.recommender.model.signals.repeats import Repeats
from streamrep.recommender.model.signals.segments import Segments
from streamrep.recommender.model.signals.successors import Successors
from streamrep.recommender.model.signals.trend import Trend

BUILT_IN: tuple[type[Signal], ...] = (
    Trend,
    Successors,
    Companions,
    Repeats,
    Affinity,
    Segments,
    Attributes,
)

__all__ = ["BUILT_IN", "Choices", "Query", "Signal"]
