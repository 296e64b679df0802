"""Policies, for `Agent(policy=...)`. `Adaptive` is the default; docs/papers.md covers the published ones."""

from streamrep.policies.adaptive import Adaptive, Independent, Oracle
from streamrep.policies.baron import BARON
from streamrep.policies.boss import BOSS
from streamrep.policies.e2tc import E2TC
from streamrep.policies.etc import ETC
from streamrep.policies.lints import LinTS
from streamrep.policies.linucb import LinUCB
from streamrep.policies.orlt import ORLT
from streamrep.policies.pege import PEGE
from streamrep.policies.repl import RepL
from streamrep.policies.rept import RepT, SubspaceOracle
from streamrep.policies.seqrepl import SeqRepL
from streamrep.policies.uniform import Random

__all__ = [
    "BARON",
    "BOSS",
    "E2TC",
    "ETC",
    "ORLT",
    "PEGE",
    "Adaptive",
    "Independent",
    "LinTS",
    "LinUCB",
    "Oracle",
    "Random",
    "RepL",
    "RepT",
    "SeqRepL",
    "SubspaceOracle",
]
