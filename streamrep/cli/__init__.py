"""The `streamrep` command. Each command's file imports what it runs inside the function, so help is quick."""

import io
import sys
from collections.abc import Callable

import typer

from streamrep.cli import (
    check,
    demo,
    export,
    importing,
    inspect,
    replay,
    reproduce,
    serve,
    simulate,
    stream,
    wcst,
)
from streamrep.cli.output import fail, fill_closed_streams
from streamrep.core.errors import InputError, MissingExtra, StateError

app = typer.Typer(
    help="An online agent that learns the representation its users share, and notices when it changes.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
_COMMANDS: dict[str, Callable[..., None]] = {
    "demo": demo.demo,
    "serve": serve.serve,
    "inspect": inspect.inspect,
    "import": importing.import_tables,
    "export": export.export,
    "check": check.check,
    "simulate": simulate.simulate,
    "replay": replay.replay,
    "stream": stream.stream,
    "reproduce": reproduce.reproduce,
}
for name, command in _COMMANDS.items():
    app.command(name)(command)
app.add_typer(wcst.app, name="wcst")


def main() -> None:
    fill_closed_streams()
    if isinstance(sys.stdout, io.TextIOWrapper):  # its encoding may lack some of the user's characters
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        app(prog_name="streamrep")
    except (InputError, MissingExtra, StateError) as error:
        fail(str(error))
    except BrokenPipeError:
        sys.exit(1)
    except OSError as error:
        fail(f"{error.filename}: {error.strerror}" if error.filename else str(error))
