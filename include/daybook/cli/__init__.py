"""The daybook command. Each command imports what it needs when it runs, so that start-up stays quick."""

import atexit
import gc
import logging
import os
import sys
from typing import Annotated, Any

import typer
from typer.core import TyperGroup

from daybook.cli import ledger, reminders, retention, session, setup
from daybook.common.errors import DaybookError
from daybook.common.text import is_text

app = typer.Typer(
    help="Data retention and reminders, on one ledger in your PostgreSQL.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
for group in (setup, ledger, retention, reminders):
    app.add_typer(group.commands)


def main() -> None:
    from daybook.cli.output import fail

    # Imports make many objects and little garbage, and the exit frees them all.
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)
    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    _log_to_stderr()
    if not all(map(is_text, sys.argv[1:])):
        fail("An argument is not UTF-8 text. Check how it was quoted or copied.", 2)
    try:
        _with_name_option(typer.main.get_command(app))(prog_name="daybook")
    except DaybookError as error:
        fail(str(error), error.exit_code)
    except Exception as error:
        import psycopg

        from daybook.api import described

        if not isinstance(error, psycopg.Error):
            raise
        fail(described(error), 1)


def _name_option(
    name: Annotated[
        str | None,
        typer.Option(callback=session.choose, expose_value=False, help="Which database, by its file's name."),
    ] = None,
) -> None:
    """Typer makes options from a function's signature."""


def _with_name_option(root: Any) -> Any:
    """So that --name may stand before or after any command."""
    (holder := typer.Typer(add_completion=False)).command()(_name_option)
    options, commands = typer.main.get_command(holder).params, [root]
    for command in commands:
        command.params += options
        commands += command.commands.values() if isinstance(command, TyperGroup) else ()
    return root


def _log_to_stderr() -> None:
    log = logging.getLogger("daybook")
    log.addHandler(logging.StreamHandler(sys.stderr))
    watched = sys.stderr.isatty() or os.environ.get("DAYBOOK_PROGRESS")
    log.setLevel(logging.INFO if watched else logging.WARNING)
    log.propagate = False
