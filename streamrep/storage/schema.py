"""How a class declares what it stores. docs/reference/state-format.md has a worked example.

A dataclass is stored by its fields' annotations, and needs nothing more. The marks here go into `Annotated`,
and say what a loaded value must satisfy:

>>> from typing import Annotated
>>> from numpy.typing import NDArray
>>> @dataclasses.dataclass
... class Ratings:
...     items: Annotated[NDArray[np.int32], Shape("ratings"), Index("dim")]
...     values: Annotated[NDArray[np.float32], Shape("ratings"), FINITE]

The first use of a size's name sets it, and every later use must agree. Each entry of a list or mapping, and
each user's record, sees the sizes set before it and keeps its new ones to itself.

Two methods are called if a class has them: `before_saving()`, and `after_loading(scope)`, which makes any
further checks with `require`, and may rebuild transient fields.
"""

import dataclasses
from collections.abc import Callable
from typing import Any, TypeAlias, TypeVar

import numpy as np

from streamrep.core.errors import InputError

#: The sizes and the shared values met so far, by name.
Scope: TypeAlias = dict[str, Any]
#: A number, or a size's name with an optional offset, as in "dim+1".
Extent: TypeAlias = int | str

_Class = TypeVar("_Class", bound=type)

CLASSES: dict[str, type] = {}
KINDS: dict[type, str] = {}


def stored(kind: str) -> Callable[[_Class], _Class]:
    """Name a dataclass or a settings class that fills a field declared as a base class, or as `Any`.

    The file holds `kind` and nothing else of the class, so the class may be renamed or moved, and it must
    have been imported before the file is loaded.
    """
    if not isinstance(kind, str):
        raise InputError('stored needs a name, as in @stored("acme.greedy")')

    def register(cls: _Class) -> _Class:
        # The same class may be defined again, as when a notebook's cell is run twice.
        if CLASSES.get(kind, cls).__qualname__ != cls.__qualname__:
            raise InputError(f"the name {kind!r} is taken by {CLASSES[kind].__qualname__}")
        CLASSES[kind], KINDS[cls] = cls, kind
        return cls

    return register


def transient(default: Any = None, *, factory: Callable[[], Any] | None = None) -> Any:
    """A dataclass field that is not saved, and is `default`, or what `factory` makes, after loading."""
    start: dict[str, Any] = {"default": default} if factory is None else {"default_factory": factory}
    return dataclasses.field(**start, repr=False, compare=False, metadata={"transient": True})


class Invalid(ValueError):
    """A value does not fit its declaration. `path` names the fields that lead to it."""

    def __init__(self, problem: str) -> None:
        super().__init__(problem)
        self.path: list[str] = []

    def __str__(self) -> str:
        return ": ".join(filter(None, [".".join(self.path), super().__str__()]))


def require(condition: object, problem: str) -> None:
    """For `after_loading`: refuse the file, with `StateError`, unless the condition holds."""
    if not condition:
        raise Invalid(problem)


class Check:
    """A mark that tests a value. None passes, where the annotation allows it."""

    #: Whether it is cheap enough to be tested on saving too, which keeps a mistake out of the file.
    on_saving = False

    def test(self, value: Any, scope: Scope) -> None:
        raise NotImplementedError


def _split(extent: Extent | None) -> tuple[str | None, Any]:
    """A size's name, or None, and the number added to it."""
    if not isinstance(extent, str):
        return None, extent
    name, _, offset = extent.partition("+")
    return name, int(offset or 0)


class Shape(Check):
    """An array's lengths; None stands for any. `dtype` is needed only for a structured array."""

    on_saving = True

    def __init__(self, *lengths: Extent | None, dtype: np.dtype[Any] | None = None) -> None:
        self.dtype, self._lengths = dtype, [_split(length) for length in lengths]

    def test(self, value: Any, scope: Scope) -> None:
        shape = value.shape
        if len(shape) != len(self._lengths):
            raise Invalid(f"it has {len(shape)} axes, not {len(self._lengths)}")
        for found, (name, wanted) in zip(shape, self._lengths):  # noqa: B905
            if name is not None:
                wanted += scope.setdefault(name, max(found - wanted, 0))
            if found != wanted and wanted is not None:
                raise Invalid(f"its shape {shape} has {found:,} where {wanted:,} is needed")


class Size(Check):
    """An integer, or the length of a list or mapping, that is the size of that name."""

    on_saving = True

    def __init__(self, name: str) -> None:
        self._name = name

    def test(self, value: Any, scope: Scope) -> None:
        size = len(value) if hasattr(value, "__len__") else value
        if size < 0 or size != scope.setdefault(self._name, size):
            raise Invalid(f"it gives {self._name} as {size:,}, which does not fit the rest")


class Within(Check):
    """A number, or every entry of an array, is from `low` to `high`, both included."""

    def __init__(self, low: float, high: float | str = np.inf) -> None:
        self._low, self._high = low, _split(high)  # type: ignore[arg-type]

    def test(self, value: Any, scope: Scope) -> None:
        name, high = self._high
        high += 0 if name is None else scope[name]
        least = most = value
        if isinstance(value, np.ndarray):
            if not value.size:
                return
            least, most = value.min().item(), value.max().item()
        if not (self._low <= least and most <= high):
            raise Invalid(f"it holds {most if self._low <= least else least}, outside {self._low} to {high}")


class Index(Within):
    """An integer, or every entry of an array, is at least `low` and less than `size`."""

    def __init__(self, size: Extent, low: int = 0) -> None:
        name, offset = _split(size)
        self._low, self._high = low, (name, offset - 1)


class _Finite(Check):
    def test(self, value: Any, scope: Scope) -> None:
        finite = np.isfinite(value)
        if np.count_nonzero(finite) != finite.size:
            raise Invalid("it holds a number that is not finite")


#: No NaN and no infinity.
FINITE = _Finite()


@dataclasses.dataclass(frozen=True)
class Shared:
    """One object that several fields hold. The first with this name stores it, and the others refer to it.

    Any other object that is held twice is stored twice. Random generators are shared without this mark.
    """

    name: str


@dataclasses.dataclass(frozen=True)
class As:
    """Store a value in another form: a dataclass with a class method `of(value)` and a method `restore()`."""

    form: Any
