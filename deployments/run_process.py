"""The process of one run under `regrow serve`. It runs Prefect's engine, and ends if its parent ends."""

import os
import runpy
import signal
import threading

from regrow.deployments import patches


def _exit_with_parent() -> None:
    os.read(0, 1)  # only the parent holds the other end of this pipe, and it writes nothing
    os.killpg(0, signal.SIGKILL)


if __name__ == "__main__":
    threading.Thread(target=_exit_with_parent, daemon=True).start()
    patches.validate_with_cronsim()
    patches.bypass_proxies_for_loopback()
    runpy.run_module("prefect.engine", run_name="__main__")
