"""The agent in a recommender's terms: users, items, slates and feedback."""

from streamrep.core.results import Recommendation
from streamrep.recommender.recommender import Recommender

__all__ = ["Recommendation", "Recommender"]
