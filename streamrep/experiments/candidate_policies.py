"""The policies of an experiment: by name, by import path or as objects, with some settings changed."""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import product
from typing import Any, TypeAlias, TypeVar

import numpy as np

from streamrep import policies
from streamrep.adapters.synthetic import Scenario, Stream
from streamrep.agent import Agent
from streamrep.core.errors import InputError
from streamrep.core.settings import Settings
from streamrep.core.text import fold
from streamrep.experiments.importing import imported, is_path
from streamrep.experiments.paper_policies import PAPER_POLICIES
from streamrep.policies.base import Policy

#: A name, an import path, a policy, its class, or a function that makes one for a stream.
Source: TypeAlias = str | Policy | type[Policy] | Callable[[Stream], Policy]
#: Several of them, with or without a name for each.
Sources: TypeAlias = Iterable[Source] | Mapping[str, Source]
Changes: TypeAlias = Mapping[str, Any]
Sweep: TypeAlias = Mapping[str, Iterable[Any]]

_Settings = TypeVar("_Settings", bound=Settings)


def _oracle(stream: Stream, union: bool = False) -> Policy:
    """The true prior: a mixture of the representations, or one Gaussian over their `union`."""
    shape = stream.scenario
    factors = [stream.factor(label) for label in range(len(stream.bases))]
    if union:
        factors = [np.hstack(factors) / math.sqrt(len(factors))]
    return policies.Oracle(
        means=[stream.mean] * len(factors),
        factors=factors,
        noise=max(shape.noise, 1e-6),
    )


POLICIES: dict[str, Callable[[Stream], Policy]] = {
    "adaptive": lambda _: policies.Adaptive(),
    "independent": lambda _: policies.Independent(),
    "oracle": _oracle,
    "oracle-union": lambda stream: _oracle(stream, union=True),
    "random": lambda _: policies.Random(),
    "linucb": lambda _: policies.LinUCB(),
    "linucb-pooled": lambda _: policies.LinUCB(pooled=True),
    "lints": lambda _: policies.LinTS(),
    "lints-pooled": lambda _: policies.LinTS(pooled=True),
    **PAPER_POLICIES,
}


@dataclass(frozen=True, slots=True)
class CandidatePolicy:
    """One policy of an experiment.

    Attributes:
        changes: Settings that replace the source's own. `detector.threshold` reaches into a setting.
        shown: Those of them that tell it apart from another policy of its name.
    """

    name: str
    source: Source
    changes: Changes = field(default_factory=dict)
    shown: tuple[str, ...] = ()

    @classmethod
    def of(cls, source: "Source | CandidatePolicy", name: str | None = None) -> "CandidatePolicy":
        if isinstance(source, CandidatePolicy):
            return source
        if not isinstance(source, str):
            return cls(name or str(getattr(source, "__name__", type(source).__name__)), source)
        if not is_path(source) and (source := source.lower()) not in POLICIES:
            raise InputError(
                f"there is no policy {source!r}; choose from {', '.join(POLICIES)}, "
                "or give your own as module:Name"
            )
        return cls(name or source, source)

    @property
    def label(self) -> str:
        return " ".join([self.name, *(f"{key}={self.changes[key]}" for key in self.shown)])

    @property
    def told(self) -> bool:
        """Whether it is told the task boundaries that a scenario hides."""
        return isinstance(self.source, str) and self.source in ("oracle", "oracle-union")

    def build(self, stream: Stream) -> Policy:
        source = self._found()
        if isinstance(source, type) and issubclass(source, Policy):
            own = {key: value for key, value in self.changes.items() if key in source.model_fields}
            return changed(source(**own), self.changes)
        return changed(self._made(source, stream), self.changes)

    def takes(self, stream: Stream) -> list[str]:
        """The names of its settings."""
        source = self._found()
        kind: type[Policy] = source if isinstance(source, type) else type(self._made(source, stream))
        return list(kind.model_fields)

    def check(self, shape: Scenario) -> None:
        """Refuse, before long work, a bad setting or a policy that cannot play the scenario."""
        self._found()
        try:
            policy = self.build(shape.stream(0))
            if policy.sequential and (shape.open_tasks or 1) > 1:
                raise InputError("it plays one task at a time")
            Agent(shape.dim, 0, policy=policy).choose(np.ones((1, shape.dim)) if shape.candidates else None)
        except InputError as error:
            raise InputError(f"{self.label} cannot play this scenario: {error}") from None

    def _found(self) -> Any:
        found: Any = self.source
        if isinstance(found, str):
            found = imported(found) if is_path(found) else POLICIES[found]
        if not (
            issubclass(found, Policy)
            if isinstance(found, type)
            else isinstance(found, Policy) or callable(found)
        ):
            raise InputError(f"{self.name} is not a Policy, its class, or a function from a stream to one")
        return found

    def _made(self, source: Any, stream: Stream) -> Policy:
        policy = source if isinstance(source, Policy) else source(stream)
        if not isinstance(policy, Policy):
            raise InputError(f"{self.name} returned {type(policy).__name__}, and not a Policy")
        return policy


def policies_of(sources: Sources | Source) -> list[CandidatePolicy]:
    """One that is given twice plays once. Two that differ cannot share a name."""
    if isinstance(sources, Mapping):
        return [CandidatePolicy.of(source, str(name)) for name, source in sources.items()]
    alone = isinstance(sources, str | Policy) or not isinstance(sources, Iterable)
    several: Any = [sources] if alone else sources
    found: dict[str, CandidatePolicy] = {}
    for candidate_policy in map(CandidatePolicy.of, several):
        first = found.setdefault(candidate_policy.name, candidate_policy).source
        if first is not candidate_policy.source and not (
            isinstance(first, str) and first == candidate_policy.source
        ):
            raise InputError(
                f"two policies are called {candidate_policy.name}; give a mapping with a name for each"
            )
    return list(found.values())


def vary(
    compared: Sequence[CandidatePolicy], stream: Stream, settings: Changes, sweep: Sweep
) -> list[CandidatePolicy]:
    """Apply the settings, and repeat each policy that has the swept setting for each of its values.

    The key `alpha` goes to every policy that has that setting, and `linucb.alpha` to that policy alone.
    """
    if len(sweep) > 1:
        raise InputError(f"a sweep is over one setting, not {', '.join(sweep)}")
    grids = {key: [value] for key, value in settings.items()} | {key: list(sweep[key]) for key in sweep}
    own: list[dict[str, list[Any]]] = [{} for _ in compared]
    shown: list[tuple[str, ...]] = [() for _ in compared]
    for key, values in grids.items():
        if not values:
            raise InputError(f"the sweep of {key} has no values")
        for place, setting in _addressed(key, compared, stream):
            own[place][setting] = values
            shown[place] += (setting,) * (key in sweep)
    varied = [
        replace(
            candidate_policy,
            changes={**candidate_policy.changes, **dict(zip(grid, values, strict=True))},
            shown=keys,
        )
        for candidate_policy, grid, keys in zip(compared, own, shown, strict=True)
        for values in product(*grid.values())
    ]
    return list({candidate_policy.label: candidate_policy for candidate_policy in varied}.values())


def named_by(key: str, name: str) -> str | None:
    """The rest of the key, if it starts with that policy's name, or with the last word of its import path."""
    for prefix in (name, name.replace(":", ".").rpartition(".")[2]):
        if fold(key[: len(prefix) + 1]) == fold(prefix) + ".":
            return key[len(prefix) + 1 :]
    return None


def _addressed(key: str, compared: Sequence[CandidatePolicy], stream: Stream) -> list[tuple[int, str]]:
    """The place of each policy that a key is for, and the setting's own name."""
    asked = [(at, rest) for at, each in enumerate(compared) if (rest := named_by(key, each.name))]
    asked = asked or [(at, key) for at in range(len(compared))]
    takes = {at: compared[at].takes(stream) for at, _ in asked}
    if found := [(at, rest) for at, rest in asked if rest.partition(".")[0] in takes[at]]:
        return found
    offers = (f"{compared[at].name} has {', '.join(names) or 'none'}" for at, names in takes.items())
    raise InputError("; ".join([f"no policy here has the setting {key!r}", *offers]))


def changed(settings: _Settings, changes: Changes) -> _Settings:
    """A checked copy. A key such as `detector.threshold` changes a setting of a setting."""
    values = dict(settings)
    for key, value in changes.items():
        name, _, rest = key.partition(".")
        if rest and not isinstance(values.get(name), Settings):
            raise InputError(f"{name} has no setting {rest!r}")
        values[name] = changed(values[name], {rest: value}) if rest else value
    return type(settings)(**values) if changes else settings


def described(settings: Settings) -> dict[str, Any]:
    """The settings that are plain values, under the keys that `changed` takes. Arrays are left out."""
    found: dict[str, Any] = {}
    for name, value in settings:
        if isinstance(value, Settings):
            found |= {f"{name}.{key}": inner for key, inner in described(value).items()}
        elif value is None or isinstance(value, bool | int | float | str):
            found[name] = value
    return found
