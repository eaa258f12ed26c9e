"""regrow's log on standard error. On a terminal, a spinner below it shows that the work goes on."""

import logging
import os
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from regrow.cli.terminal import printable, say

_SPINNER_DELAY_SECONDS = 1
_REFRESH_SECONDS = 0.2


@contextmanager
def progress(*, endless: bool) -> Iterator[None]:
    """The log of an `endless` command has the time on each line, and no spinner."""
    handler = _SpinnerLog() if sys.stderr.isatty() and not endless else _Log()
    if endless:
        handler.setFormatter(logging.Formatter("%(asctime)s  %(message)s", "%Y-%m-%d %H:%M:%S"))
    logger = logging.getLogger("regrow")
    logger.handlers, logger.propagate = [handler], False
    logger.setLevel(logging.INFO)
    try:
        yield
    finally:
        handler.stop()


def stop_spinner() -> None:
    """No spinner is drawn until the next line of the log, so that a question stays readable."""
    for handler in logging.getLogger("regrow").handlers:
        if isinstance(handler, _Log):
            handler.stop()


class _Log(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        is_warning = record.levelno >= logging.WARNING
        is_loud = is_warning or hasattr(record, "result")
        say(["Warning: " * is_warning + self.format(record)], err=True, dim=not is_loud)

    def stop(self) -> None:
        """Not `close`, which Prefect calls on every handler as it sets up its own logging."""


class _SpinnerLog(_Log):
    """A slow step gets a spinner, with its seconds and its latest `progress` record. Only then is rich imported."""

    def __init__(self) -> None:
        super().__init__()
        self._start_step()

    def emit(self, record: logging.LogRecord) -> None:
        if hasattr(record, "progress"):
            self._detail = printable(record.getMessage())
            return
        self.stop()
        super().emit(record)
        self._start_step()

    def stop(self) -> None:
        self._step_ended.set()
        self._thread.join()

    def _start_step(self) -> None:
        self._detail, self._step_ended = "", threading.Event()
        self._thread = threading.Thread(target=self._spin, args=[time.monotonic()], daemon=True)
        self._thread.start()

    def _spin(self, started: float) -> None:
        if self._step_ended.wait(_SPINNER_DELAY_SECONDS):
            return
        from rich.console import Console
        from rich.live import Live
        from rich.spinner import Spinner
        from rich.text import Text

        spinner, console = Spinner("line"), Console(stderr=True)
        live = Live(
            console=console, auto_refresh=False, transient=True, redirect_stdout=False, redirect_stderr=False
        )
        with suppress(OSError), live:  # the terminal may close
            console.show_cursor()  # or a killed command would leave it hidden
            while not self._step_ended.wait(_REFRESH_SECONDS):
                # A background job must not draw over the prompt.
                if os.tcgetpgrp(console.file.fileno()) == os.getpgrp():
                    spinner.update(text=Text(f"{time.monotonic() - started:.0f} s{self._detail}"))
                    live.update(spinner, refresh=True)
