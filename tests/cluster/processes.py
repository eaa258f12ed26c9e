"""A real Dask scheduler and its workers, each a process of its own in a folder of its own."""

import json
import os
import signal
import subprocess
import sys
import time
from contextlib import closing, contextmanager
from pathlib import Path

from distributed import Client

from regrow.cluster.worker_pool import WorkerPool


def eventually(condition):
    deadline = time.monotonic() + 60
    while not (found := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.05)
    return found


class Cluster:
    def __init__(self, folder):
        self._folder, self.processes = folder, {}
        file = folder / "scheduler.json"
        self._start(
            "scheduler",
            "scheduler",
            "--port",
            "0",
            "--dashboard-address",
            "127.0.0.1:0",
            "--scheduler-file",
            file,
        )
        self.address = json.loads(eventually(lambda: file.exists() and file.read_text()))["address"]
        self.client = Client(self.address, set_as_default=False)

    def add_worker(self, *, nanny=False, **variables):
        """It does not wait for the worker, whose name it gives."""
        name = f"worker-{len(self.processes)}"
        options = (
            "--name",
            name,
            "--nthreads",
            "1",
            "--nanny" if nanny else "--no-nanny",
            "--dashboard-address",
            "127.0.0.1:0",
        )
        self._start(name, "worker", self.address, *options, **variables)
        return name

    def workers(self):
        """Name -> address."""
        return {one["name"]: address for address, one in self.client.scheduler_info()["workers"].items()}

    def kill(self, name):
        if self.processes[name].poll() is None:
            os.killpg(self.processes[name].pid, signal.SIGKILL)
            self.processes[name].wait()

    def held(self):
        """The keys of all that the scheduler knows of, or any worker holds."""
        known = self.client.run_on_scheduler(lambda dask_scheduler: list(map(str, dask_scheduler.tasks)))
        holdings = self.client.run(
            lambda dask_worker: list(map(str, dask_worker.state.tasks)), on_error="ignore"
        )
        return {*known, *(key for keys in holdings.values() for key in keys)}

    @contextmanager
    def session(self):
        with (
            closing(Client(self.address, set_as_default=False)) as client,
            closing(WorkerPool(client, [])) as pool,
        ):
            pool.open(5)
            yield client, pool

    def close(self):
        self.client.close()
        for name in self.processes:
            self.kill(name)

    def _start(self, name, *arguments, **variables):
        folder = self._folder / name
        folder.mkdir()
        command = [
            Path(sys.executable).with_name("dask"),
            *arguments,
            "--host",
            "127.0.0.1",
            "--no-dashboard",
        ]
        variables = os.environ | {"DASK_TEMPORARY_DIRECTORY": str(folder)} | variables
        with (folder / "log").open("w") as log:
            self.processes[name] = subprocess.Popen(
                command, cwd=folder, env=variables, stdout=log, stderr=log, start_new_session=True
            )
