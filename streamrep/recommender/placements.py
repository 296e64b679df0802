"""The named places on a site that show lists: their numbers, their defaults and their figures."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from streamrep.core import inputs
from streamrep.core.errors import InputError
from streamrep.core.results import Figures
from streamrep.recommender import requests
from streamrep.recommender.model.response.impressions import ANONYMOUS, KNOWN
from streamrep.recommender.slate_ledger import SlateLedger
from streamrep.recommender.slate_queue import SlateQueue

MAX_PLACEMENTS = 64
_NO_DEFAULTS: dict[str, Any] = {}
_PLACES = 10


@dataclass(slots=True, eq=False)
class Placements:
    """Number 0 is for requests that name none. The ledger and the model keep their parts by number."""

    numbers: dict[str, int] = field(default_factory=dict)
    defaults: dict[str, dict[str, Any]] = field(default_factory=dict)

    def defaults_of(self, name: str | None) -> dict[str, Any]:
        return _NO_DEFAULTS if name is None else self.defaults.get(name, _NO_DEFAULTS)

    def number_of(self, name: str | None) -> int | None:
        """None for one that is new. Raises `InputError` if there is no room for it."""
        number = 0 if name is None else self.numbers.get(name)
        if number is None and len(self.numbers) >= MAX_PLACEMENTS:
            raise InputError(
                f"placement: {name!r} would be one more than the limit of {MAX_PLACEMENTS}; "
                "name a kind of place and not one page, or remove one with configure"
            )
        return number

    def open(self, name: str, ledger: SlateLedger) -> int:
        """A number that was given up is used again once none of its slates waits."""
        free = (
            n
            for n, queue in enumerate(ledger.queues)
            if n and not queue.waiting and n not in self.numbers.values()
        )
        number = self.numbers[name] = next(free, len(ledger.queues))
        ledger.queues[number : number + 1] = [SlateQueue(closed=ledger.next_id, counted=ledger.next_id)]
        ledger.learner.response.open_placement(number, name)
        return number

    def check(self, given: Any) -> dict[str, dict[str, Any] | None]:
        """The `placements` of `configure`, in a form that JSON can hold."""
        if not isinstance(given, Mapping):
            raise InputError('placements must map names to their settings, as {"email": {"k": 6}} does')
        checked = {requests.as_placement(name): _as_settings(name, own) for name, own in given.items()}
        if sum(own is not None for own in (self.numbers | checked).values()) > MAX_PLACEMENTS:
            raise InputError(f"placements: the limit is {MAX_PLACEMENTS}")
        return checked

    def configure(self, checked: dict[str, dict[str, Any] | None], ledger: SlateLedger) -> None:
        for name, own in sorted(checked.items(), key=lambda entry: entry[1] is not None):
            self.defaults.pop(name, None)
            if own is None:
                self.numbers.pop(name, None)
                continue
            number = self.numbers.get(name) or self.open(name, ledger)
            ledger.queues[number].wait = own.get("reward_timeout")
            self.defaults[name] = {key: value for key, value in own.items() if key != "reward_timeout"}

    def settings_of(self, name: str, ledger: SlateLedger) -> dict[str, Any]:
        wait = ledger.queues[self.numbers[name]].wait
        return self.defaults.get(name, {}) | ({} if wait is None else {"reward_timeout": wait})

    def figures(self, ledger: SlateLedger) -> dict[str | None, Figures]:
        found, model = dict[str | None, Figures](), ledger.learner
        for name, number in [(None, 0), *self.numbers.items()]:
            queue, own = ledger.queues[number], model.response.placements[number]
            level = own.baseline.level(ANONYMOUS if own.baseline.usual_audience == ANONYMOUS else KNOWN)
            found[name] = Figures(
                {} if name is None else self.settings_of(name, ledger),
                queue.served, queue.impressions, queue.rewards, None, queue.waiting,
                model.units.outward(level), own.examination.shares[:_PLACES].tolist(),
            )  # fmt: skip
        return found


def _as_settings(name: str, given: Any) -> dict[str, Any] | None:
    if given is None:
        return None
    allowed = [
        "reward_timeout",
        *(key for key in requests.SLATE_ARGUMENTS if key not in ("user", "placement", "page")),
    ]
    try:
        if not isinstance(given, Mapping) or not given.keys() <= set(allowed):
            unknown = (
                f", not {min(map(repr, given.keys() - set(allowed)))[:60]}"
                if isinstance(given, Mapping)
                else ""
            )
            raise InputError(f"its settings must be a mapping with any of {', '.join(allowed)}{unknown}")
        own = requests.as_arguments(**{key: value for key, value in given.items() if key != "reward_timeout"})
        if (wait := given.get("reward_timeout")) is None:
            return own
        if isinstance(wait, bool) or inputs.as_number(wait, "reward_timeout") <= 0:
            raise InputError("reward_timeout must be above 0")
    except InputError as error:
        raise InputError(f"placements[{name!r}]: {error}") from None
    return own | {"reward_timeout": float(wait)}
