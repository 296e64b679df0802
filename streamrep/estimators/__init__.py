"""The parts that policies are built from. The two follow-the-leader learners are public."""

from streamrep.estimators.follow_the_leader import SubsetFTL, SubspaceFTL

__all__ = ["SubsetFTL", "SubspaceFTL"]
