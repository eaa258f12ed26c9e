"""regrow's log on standard error. On a terminal, a line below it shows that the work goes on."""

import itertools
import logging
import os
import shutil
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

import click

from regrow.cli.terminal import printable, say

_TICK_SECONDS = 0.2
_PATIENCE_SECONDS = 1
_ERASE_LINE = "\r\x1b[K"


@contextmanager
def progress(*, endless: bool) -> Iterator[None]:
    """The log of an `endless` command has the time on each line, and nothing that moves."""
    is_live = not endless and sys.stderr.isatty() and os.environ.get("TERM") != "dumb"
    handler = _LiveLog() if is_live else _Log()
    if endless:
        handler.setFormatter(logging.Formatter("%(asctime)s  %(message)s", "%Y-%m-%d %H:%M:%S"))
    logger = logging.getLogger("regrow")
    logger.handlers, logger.propagate = [handler], False
    logger.setLevel(logging.INFO)
    try:
        yield
    finally:
        handler.stop()


class _Log(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        is_warning = record.levelno >= logging.WARNING
        is_loud = is_warning or hasattr(record, "result")
        say(["Warning: " * is_warning + self.format(record)], err=True, dim=not is_loud)

    def stop(self) -> None:
        """Not `close`, which Prefect calls on every handler as it sets up its own logging."""


class _LiveLog(_Log):
    """The last line has the seconds that this step has taken, and its latest `progress` record."""

    def __init__(self) -> None:
        super().__init__()
        self._step_started, self._detail, self._is_drawn = time.monotonic(), "", False
        self._ended = threading.Event()
        self._ticker = threading.Thread(target=self._tick, daemon=True)
        self._ticker.start()

    def emit(self, record: logging.LogRecord) -> None:
        if hasattr(record, "progress"):
            self._detail = printable(record.getMessage())
            return
        self._erase()
        super().emit(record)
        self._step_started, self._detail = time.monotonic(), ""

    def stop(self) -> None:
        self._ended.set()
        self._ticker.join()
        self._erase()

    def _tick(self) -> None:
        assert self.lock
        spinner = itertools.cycle("|/-\\")
        with suppress(OSError):  # the terminal has gone, or was never this process's own
            while not self._ended.wait(_TICK_SECONDS):
                with self.lock:
                    seconds = time.monotonic() - self._step_started
                    # From the background, it would draw over the prompt.
                    if seconds >= _PATIENCE_SECONDS and os.tcgetpgrp(sys.stderr.fileno()) == os.getpgrp():
                        self._draw(f"  {next(spinner)} {seconds:.0f} s{self._detail}")

    def _draw(self, line: str) -> None:
        fitting = line[: shutil.get_terminal_size().columns - 1]
        click.echo(f"{_ERASE_LINE}{fitting}\r", nl=False, err=True)
        self._is_drawn = True

    def _erase(self) -> None:
        if self._is_drawn:
            click.echo(_ERASE_LINE, nl=False, err=True)
            self._is_drawn = False
