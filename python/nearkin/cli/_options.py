"""The options that the commands share."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import click

from ..workflow._settings import SCALERS

_READING = ("sep", "header", "encoding", "decimal", "day_first")


def _group(*options: Callable[[Any], Any]) -> Callable[[Any], Any]:
    def decorate(command: Any) -> Any:
        for option in reversed(options):
            command = option(command)
        return command

    return decorate


def _choice(name: str, choices: Any, help: str) -> Any:
    return click.option(name, type=click.Choice(list(choices), case_sensitive=False), help=help)


def columns(name: str, help: str) -> Any:
    return click.option(name, multiple=True, metavar="COLUMNS", help=help)


jobs = click.option(
    "--jobs", "n_jobs", type=click.IntRange(-9999, 9999), help="Threads.  [default: every core]"
)
as_json = click.option("--json", "as_json", is_flag=True, help="Print the result as JSON.")
test = click.option("--test", metavar="DATA", help="Labelled rows to score on.")
model = _group(
    click.option(
        "-k", type=click.IntRange(1), metavar="K", help="Neighbours that vote.  [default: 5]"
    ),
    _choice("--weights", ["uniform", "distance"], "Equal votes (the default), or by 1 / distance."),
    click.option("--metric", default="minkowski", show_default=True, help="The distance."),
    click.option("-p", type=float, help="Minkowski's power: 1 is Manhattan.  [default: 2]"),
    _choice("--scale", SCALERS, "Fitted on the training rows.  [default: minmax]"),
    jobs,
)
meaning = _group(
    click.option(
        "--label", metavar="COLUMN", help="A name, or a position from 1.  [default: last]"
    ),
    columns("--ignore", "Names or positions to leave out, with commas between."),
    columns("--categorical", "Columns to take as categories, even if they are numbers."),
    _choice("--task", ["classification", "regression"], "[default: by the labels]"),
)
reading = _group(
    click.option("--sep", help="The character between cells, or 'tab'.  [default: detected]"),
    click.option("--header/--no-header", default=None, help="Whether a row names the columns."),
    click.option("--encoding", help="Such as utf-8 or cp1252.  [default: detected]"),
    _choice("--decimal", ".,", "The decimal mark.  [default: detected]"),
    click.option("--day-first/--month-first", default=None, help="How to read 01/02/2024."),
)
learning = _group(model, meaning, reading)


def keywords(options: dict[str, Any], to_stderr: bool = False) -> dict[str, Any]:
    """Parsed options as a workflow's keywords. Notes go where they cannot mix with data."""
    screen = click.get_current_context().obj
    read = {name: options.pop(name, None) for name in _READING}
    read["sep"] = "\t" if read["sep"] in ("tab", r"\t") else read["sep"]
    return options | {
        "read": read,
        "log": lambda line: screen.say(line, err=to_stderr),
        "progress": screen.progress,
    }
