"""How every command runs, and how it ends on bad input."""

import io
import sys
from collections.abc import Callable

import typer

from features.errors import InputError


def run(main: Callable[..., object]) -> None:
    """Run a typer function. What the user can put right is one message and exit status 2."""
    app = typer.Typer(add_completion=False, pretty_exceptions_enable=False, rich_markup_mode=None)
    app.command(context_settings={"help_option_names": ["-h", "--help"]})(main)
    if isinstance(sys.stdout, io.TextIOWrapper):  # a label need not fit the terminal's encoding
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        app()
    except (InputError, OSError) as error:
        print(f"Error: {error}", file=sys.stderr)
        sys.exit(2)
