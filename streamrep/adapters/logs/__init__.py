"""Replay a log, to learn whether the recommender would have done better. See docs/guides/replay.md."""

import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, TypeVar

from streamrep.adapters.logs.log import Log, LogOptions
from streamrep.adapters.logs.protocols import candidate_policies
from streamrep.adapters.logs.protocols.time_order import replay_live
from streamrep.adapters.logs.protocols.warm_start import WarmStart, check_target, save_catalogue
from streamrep.adapters.logs.readers.formats import open_log
from streamrep.adapters.logs.report.conclusions import Result, conclude
from streamrep.adapters.logs.report.report import Report
from streamrep.core.errors import InputError
from streamrep.evaluation.candidate_policies import CandidatePolicy, Rows
from streamrep.evaluation.offpolicy import replay_bandit
from streamrep.evaluation.ranking import rank_hidden
from streamrep.evaluation.ratings import replay_ratings
from streamrep.policies.base import Policy

__all__ = ["Report", "replay"]

_T = TypeVar("_T")


def replay(
    log: Any,
    *,
    items: Any = None,
    policies: Sequence[str | Policy] | None = None,
    save: str | os.PathLike[str] | None = None,
    progress: Callable[[float], None] | None = None,
    **options: Any,
) -> Report:
    """Compare policies on a history of likes, on ratings, or on choices with their propensities.

    Args:
        log: A file, a state folder or a data frame.
        items: A file or a data frame of the items' attributes.
        policies: Names, or instances of `streamrep.policies`. Lift is the first one's over the others.
            By default the catalogue policy, and those of the others that suit the log.
        save: Where to write the first learning policy's state, once it has learned every row.
        progress: Called with each share of the work as it is done. The shares add up to 1.
        options: The other options of `streamrep replay`, with underscores. `users` and `baseline` may be
            data frames, `worth` maps each kind of event to its reward, and `columns` each role to its column.
    """
    for name in ("user", "context", "categorical", "text"):
        if isinstance(given := options.get(name), str | None):
            options[name] = () if given is None else (given,)
    options["worth"] = options.get("worth") or {}
    settings = LogOptions(items=items, **options)
    chosen = candidate_policies.by_name(policies or ())
    if save is not None:
        check_target(Path(save), [log, items, settings.users, settings.baseline])
        if chosen and not any(map(candidate_policies.learns, chosen.values())):
            raise InputError("there is no state to save: none of the policies is an agent that learns")
    with open_log(log, settings) as opened:
        chosen = chosen or candidate_policies.usual(opened)
        saved = None if save is None else candidate_policies.to_save(chosen, opened)
        warm = WarmStart(opened, saved, settings) if isinstance(saved, Policy) else None
        saving = 0.0 if save is None else 0.3
        result, compared = _run(opened, chosen, settings, _Watch(progress, 1 - saving))
        report, rest = conclude(opened, result, compared, settings), _Watch(progress, saving)
        if save is not None and warm is not None:
            warm.learn(rest.rows(opened))
            report.notes.extend(warm.save(Path(save)))
        elif save is not None:
            save_catalogue(opened, compared[candidate_policies.CATALOGUE], settings, Path(save))
            rest.advance(1.0)
    return report


def _run(
    log: Log, chosen: dict[str, candidate_policies.Choice], options: LogOptions, watch: "_Watch"
) -> tuple[Result, Mapping[str, object]]:
    """The sums, and the policies as the replay left them."""
    if log.timeline:
        live = replay_live(log, chosen, options, watch.advance)
        return live, live.policies
    compared = candidate_policies.compared(chosen, log, options)
    return _judge(log, compared, options, watch), compared


def _judge(log: Log, compared: dict[str, CandidatePolicy], options: LogOptions, watch: "_Watch") -> Result:
    if likes := log.likes:
        pairs = watch.over(compared.items(), lambda _: (0.5 if likes.users else 1) / len(compared))
        rankers = {
            name: candidate_policies.ranker(candidate_policy, log, options)
            for name, candidate_policy in pairs
        }
        users = watch.over(likes.judged(), lambda _: 0.5 / likes.users)
        return rank_hidden(users, likes.known, rankers, options.top)
    if log.raters and log.catalogue:
        raters = watch.over(log.raters(), lambda _: 1 / log.users)
        return replay_ratings(raters, log.catalogue.rows, compared, options.rounds, options.seed)
    return replay_bandit(watch.rows(log), log.items, compared)


class _Watch:
    """Reports progress through one pass, which is `share` of the work."""

    def __init__(self, progress: Callable[[float], None] | None, share: float) -> None:
        self._progress, self._share = progress, share

    def advance(self, part: float) -> None:
        if self._progress is not None:
            self._progress(self._share * part)

    def over(self, parts: Iterable[_T], size: Callable[[_T], float]) -> Iterator[_T]:
        for part in parts:
            yield part
            self.advance(size(part))

    def rows(self, log: Log) -> Iterator[Rows]:
        return self.over(log.batches(), lambda rows: len(rows.rewards) / log.rows)
