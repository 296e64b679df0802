"""Learning a table of past feedback: which rows count, and showing how far it has got."""

import logging
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from streamrep.core.errors import InputError
from streamrep.ledger.base_agent import BaseAgent
from streamrep.recommender.model.history import Progress
from streamrep.recommender.state import RecommenderState
from streamrep.tables import History

_LOG = logging.getLogger("streamrep")
#: On a terminal, progress is shown for a table of this many rows.
_LONG = 100_000


class Learned(int):
    """How many rows `warm_start` learned.

    Attributes:
        dropped: Rows that equalled an earlier one in every field, time included.
        skipped: Rows whose item was not on offer.
        notes: What was assumed of the table.
    """

    dropped: int
    skipped: int
    notes: list[str]


def learn(
    state: RecommenderState, agent: BaseAgent, table: History, skip_unknown: bool, show: bool | None
) -> Learned:
    """Nothing is learned unless the whole table is sound."""
    table = state.fit_table(table)
    notes = list(table.notes)
    if not state.has_had_items:
        state.add(table.items, None)
    known = np.array([state.knows(str(item)) for item in table.items])
    if not known.all() and not skip_unknown:
        raise InputError(
            f"the table has {np.count_nonzero(~known):,} items that are not on offer, such as "
            f"{str(table.items[int(np.argmin(known))])!r}; add them, or pass skip_unknown=True"
        )
    kept = np.flatnonzero(known[table.item])
    with _progress(
        len(kept), len(kept) >= _LONG and sys.stderr.isatty() if show is None else show
    ) as progress:
        state.learn_table(agent, table, kept, notes, progress)
    if table.dropped:
        notes.append(
            f"{table.dropped:,} rows were dropped, since each equalled an earlier one in every field."
        )
    for note in notes:
        _LOG.warning("warm_start: %s", note)
    learned = Learned(len(kept))
    learned.dropped, learned.skipped, learned.notes = table.dropped, len(table) - len(kept), notes
    return learned


@contextmanager
def _progress(rows: int, show: bool) -> Iterator[Progress]:
    if not show:
        yield lambda stage: None
        return
    from rich import progress
    from rich.console import Console

    columns: tuple[Any, ...] = progress.SpinnerColumn(), "{task.description}", progress.TimeElapsedColumn()
    with progress.Progress(*columns, console=Console(stderr=True)) as bar:
        task = bar.add_task(f"Learning {rows:,} rows")
        yield lambda stage: bar.update(task, description=f"Learning {rows:,} rows: {stage}")
        bar.update(task, description=f"Learned {rows:,} rows")
