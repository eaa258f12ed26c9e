"""The process of one run under `regrow serve`: Prefect's engine, which here dies with its parent."""

import os
import runpy
import signal
import threading


def _die_with_parent() -> None:
    os.read(0, 1)  # only the parent holds the other end, and it writes nothing
    os.killpg(0, signal.SIGKILL)


if __name__ == "__main__":
    threading.Thread(target=_die_with_parent, daemon=True).start()
    from regrow.deployments.cron import check_with_cronsim
    from regrow.deployments.server.proxies import bypass_proxies_for_loopback

    check_with_cronsim()
    bypass_proxies_for_loopback()
    runpy.run_module("prefect.engine", run_name="__main__")
