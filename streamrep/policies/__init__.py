"""Policies, for `Agent(policy=...)`. `Adaptive` is the default. See docs/research/agent.md."""

from streamrep.policies.adaptive import Adaptive, Independent, Oracle
from streamrep.policies.baselines.lints import LinTS
from streamrep.policies.baselines.linucb import LinUCB
from streamrep.policies.baselines.uniform import Random
from streamrep.policies.papers.baron import BARON
from streamrep.policies.papers.boss import BOSS
from streamrep.policies.papers.e2tc import E2TC
from streamrep.policies.papers.etc import ETC
from streamrep.policies.papers.orlt import ORLT
from streamrep.policies.papers.pege import PEGE
from streamrep.policies.papers.repl import RepL
from streamrep.policies.papers.rept import RepT, SubspaceOracle
from streamrep.policies.papers.seqrepl import SeqRepL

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
