"""The options that `serve` and `stream` share, made from the table of settings."""

import inspect
from collections.abc import Callable, Mapping
from typing import Annotated, Any, TypeVar

from typer import Option

from streamrep.core.settings_table import BY_NAME, Setting

_Command = TypeVar("_Command", bound=Callable[..., None])


def with_settings(defaults: Mapping[str, float]) -> Callable[[_Command], _Command]:
    """Give a command an option for each setting, in place of its `**options`. One that is left out is None.

    Args:
        defaults: Those that differ under this command, for its help.
    """

    def add(command: _Command) -> _Command:
        *own, _ = inspect.signature(command).parameters.values()
        parameters = [*own, *(_parameter(setting, defaults) for setting in BY_NAME.values())]
        command.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
        command.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
        return command

    return add


def given(options: Mapping[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in options.items() if value is not None}


def _parameter(setting: Setting, defaults: Mapping[str, float]) -> inspect.Parameter:
    default = f"{defaults[setting.name]:g}" if setting.name in defaults else setting.default
    option = Option(setting.option, help=f"{setting.meaning} [default: {default}]")
    annotation: Any = Annotated[setting.kind | None, option]
    return inspect.Parameter(
        setting.name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=annotation
    )
