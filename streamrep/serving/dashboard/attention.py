"""What an operator should look into, in words. Only an import's own message may name a person."""

from collections.abc import Iterator
from typing import NamedTuple

from streamrep.serving.dashboard.overview import Reading
from streamrep.serving.figures import requests
from streamrep.serving.service_state import ImportStatus

#: The kinds of event that are warnings, each with its title and whether it is serious.
WARNINGS = {
    "rewards_stopped": ("Rewards stopped, or fell sharply", True),
    "damaged_record": ("A user's record is damaged", True),
    "pending_overflow": ("Slates stop waiting too soon", True),
    "clock_step": ("The system's clock stepped", False),
    "ignored_reward": ("Rewards were ignored", False),
    "late_reward": ("Rewards came late", False),
    "outlier_reward": ("Rewards were far outside the usual range", False),
}
#: A warning is shown for this many seconds, or for the span if that is longer.
_SHOWN_FOR = 86_400
#: An import that has been silent for this many seconds has been killed.
_SILENT = 600
#: So many slates should have earned something.
_MANY_SLATES = 500


class Concern(NamedTuple):
    title: str
    detail: str
    serious: bool
    times: int | None = None
    #: The dates of its first and its last time.
    first: float | None = None
    last: float | None = None


def concerns(reading: Reading, last_import: ImportStatus | None, mismatched: str | None) -> list[Concern]:
    """The serious ones first. `mismatched` is the running experiment, if its arms' sizes are wrong."""
    found = [*_of_traffic(reading), *_of_import(last_import, reading.date)]
    if mismatched is not None:
        detail = f"The arms of “{mismatched}” do not have their shares of the users, so it proves nothing."
        found.append(Concern("An experiment is losing users", detail, True))
    for each in reading.events.entries():
        if each.kind in WARNINGS and each.last >= min(reading.since, reading.date - _SHOWN_FOR):
            (title, serious), detail = WARNINGS[each.kind], f"{each.reason[:1].upper()}{each.reason[1:]}."
            found.append(Concern(title, detail, serious, each.count, each.first, each.last))
    return sorted(found, key=lambda concern: not concern.serious)


def _of_traffic(reading: Reading) -> Iterator[Concern]:
    counts, sums = requests.counts(reading.requests), reading.sums
    if failed := sum(counts["failed"]):
        yield Concern("Requests failed", "The service was behind, or its log has an error.", True, failed)
    if refused := sum(counts["refused"]):
        yield Concern(
            "Requests were refused", "The reply to each says what was wrong with it.", False, refused
        )
    if sums.slates >= _MANY_SLATES and sums.impressions and not sums.rewards:
        yield Concern("No slate has earned a reward", "Check that the site reports its clicks.", True)


def _of_import(status: ImportStatus | None, now: float) -> Iterator[Concern]:
    if status is not None and status.state == "failed":
        yield Concern("The last import failed", status.message, True, last=status.time)
    elif status is not None and status.state == "running" and now - status.time > _SILENT:
        yield Concern("The last import did not finish", "Run it again to resume it.", True, last=status.time)
