"""Lines, progress bars, warnings and errors on the terminal."""

from __future__ import annotations

import os
import re
import sys
import warnings
from collections.abc import Sequence
from typing import Any

import click

_CONTROL = re.compile("[\0-\t\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")
_BAR_DELAY = 0.5  # Seconds of work before a bar shows, so that quick runs draw none.


def printable(text: str) -> str:
    """Text with its control codes spelled out, so that a file cannot steer the terminal."""
    return _CONTROL.sub(lambda match: ascii(match[0])[1:-1], text)


class Screen:
    """Prints lines, and draws a progress bar between them if standard error is a terminal."""

    def __init__(self) -> None:
        self.bar: Any = None

    def say(self, text: str = "", err: bool = False) -> None:
        self.close()
        encoding = getattr(sys.stderr if err else sys.stdout, "encoding", None) or "utf-8"
        click.echo(printable(text).encode(encoding, "backslashreplace").decode(encoding), err=err)

    def progress(self, step: str, done: float) -> None:
        if not sys.stderr.isatty():
            return
        if self.bar is None or self.bar.desc != step:
            from tqdm import tqdm

            self.close()
            form = "{l_bar}{bar}| {elapsed}<{remaining}"
            self.bar = tqdm(desc=step, total=1, leave=False, delay=_BAR_DELAY, bar_format=form)
        self.bar.update(min(done, 1) - self.bar.n)

    def close(self) -> None:
        if self.bar is not None:
            self.bar.close()
            self.bar = None

    def write(self, data: bytes) -> None:
        """Take the place of a binary file, where that is the terminal."""
        self.say(data.decode().removesuffix("\n"))


def run(command: click.Group, args: Sequence[str] | None) -> int:
    """Run the command, and turn what users can cause into one line and an exit status."""
    screen, status = Screen(), 1
    try:
        with warnings.catch_warnings():
            warnings.showwarning = lambda text, *_: screen.say(f"Warning: {text}", err=True)  # type: ignore[assignment,misc]
            command.main(args, "nearkin", standalone_mode=False, obj=screen)
        sys.stdout.flush()
        return 0
    except click.Abort:
        message, status = "Interrupted.", 130
    except click.ClickException as error:
        message, status = error.format_message(), error.exit_code
    except OSError as error:
        message = f"{error.filename}: {error.strerror}." if error.filename else str(error)
        if not error.filename:  # Standard output failed, and would again as Python exits.
            os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
    except MemoryError as error:
        message = f"Not enough memory. {error}"
    except (ValueError, ModuleNotFoundError) as error:
        message = str(error)
    finally:
        screen.close()
    screen.say("Error: " + " ".join(message.strip().splitlines()), err=True)
    return status
