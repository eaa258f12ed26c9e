"""A real `regrow serve`, a view of its API, and a web server that notes what it is sent."""

import json
import os
import signal
import socket
import subprocess
import sys
import threading
import time
import uuid
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import httpx

REGROW = [sys.executable, "-P", "-m", "regrow"]


def eventually(look, seconds=240):
    """The first true thing that `look` returns."""
    deadline = time.monotonic() + seconds
    while not (found := look()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.3)
    return found


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def processes():
    """Each live process's parent and command, by its id."""
    lines = subprocess.check_output(["ps", "-Aww", "-o", "pid=,ppid=,stat=,args="], text=True).splitlines()
    rows = [line.split(maxsplit=3) for line in lines]
    return {int(pid): (int(parent), command) for pid, parent, state, command in rows if state[0] != "Z"}


def tree(pid):
    everyone, found = processes(), [pid]
    for parent in found:
        found += [child for child, (its_parent, _) in everyone.items() if its_parent == parent]
    return found


class Api:
    def __init__(self, url, password):
        self.url = url
        self.http = httpx.Client(
            base_url=f"{url}/api", auth=tuple(password.split(":")), timeout=60, trust_env=False
        )

    def post(self, path, **body):
        client = uuid.uuid4().hex  # a client's new token ends its last
        token = self.http.get("/csrf-token", params={"client": client}).json()["token"]
        headers = {"Prefect-Csrf-Token": token, "Prefect-Csrf-Client": client}
        return self.http.post(path, json=body, headers=headers).raise_for_status().json()

    def deployment(self, name):
        return self.http.get(f"/deployments/name/{name}").raise_for_status().json()

    def start(self, deployment, **parameters):
        return self.post(
            f"/deployments/{self.deployment(deployment)['id']}/create_flow_run", parameters=parameters
        )

    def pause(self, run):
        """As the UI's button does."""
        state = {"type": "PAUSED", "name": "Suspended", "state_details": {"pause_reschedule": True}}
        return self.post(f"/flow_runs/{run['id']}/set_state", state=state, force=True)

    def read(self, run):
        return self.http.get(f"/flow_runs/{run['id']}").raise_for_status().json()

    def state(self, run):
        return self.read(run)["state_name"]

    def ended(self, run):
        eventually(lambda: self.read(run)["state_type"] in ("COMPLETED", "FAILED", "CRASHED", "CANCELLED"))
        return self.read(run)

    def runs(self, folder, flow="retrain"):
        """A project's runs, oldest first."""
        found = self.post(
            "/flow_runs/filter", flows={"name": {"any_": [flow]}}, sort="EXPECTED_START_TIME_DESC"
        )
        return [
            run for run in reversed(found) if run["parameters"].get("project") == str(folder.path.resolve())
        ]

    def tasks(self, run):
        return self.post(
            "/task_runs/filter", flow_runs={"id": {"any_": [run["id"]]}}, sort="EXPECTED_START_TIME_ASC"
        )

    def events(self, name):
        return self.post("/events/filter", filter={"event": {"name": [name]}})["events"]


class Serve:
    """`regrow serve` with a home of its own."""

    def __init__(self, home, folders, **variables):
        self.home, self.folders, self.port = home, folders, free_port()
        self.environment = os.environ | {"REGROW_HOME": str(home), **variables}
        self.log = home / "serve.log"
        home.mkdir(exist_ok=True)

    def start(self):
        command = [*REGROW, "serve", *(str(f.path) for f in self.folders), "--port", str(self.port), "--json"]
        with self.log.open("a") as log:
            self.process = subprocess.Popen(command, env=self.environment, stdout=subprocess.PIPE, stderr=log)
        with self.process.stdout as output:
            line = output.readline()
        assert line, self.log.read_text()
        self.ready = json.loads(line)
        self.password = Path(self.ready["password_file"]).read_text()
        self.api = Api(self.ready["url"], self.password)
        return self

    def kill_tree(self):
        for pid in tree(self.process.pid):
            with suppress(ProcessLookupError):
                os.kill(pid, signal.SIGKILL)
        self.process.wait()

    def stop(self):
        """As systemd does. Nothing of it may be left."""
        family = tree(self.process.pid)
        self.process.terminate()
        assert self.process.wait(120) == 0, self.log.read_text()
        eventually(lambda: not set(family) & processes().keys())


class Listener(ThreadingHTTPServer):
    """`calls` are (path, JSON body or None). A path that ends in /status/N gets that answer.

    It stands in for a proxy too, whose paths are whole URLs.
    """

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.calls, self.url = [], f"http://127.0.0.1:{self.server_port}"
        threading.Thread(target=self.serve_forever, args=(0.05,), daemon=True).start()

    def __exit__(self, *problem):
        self.shutdown()
        self.server_close()

    def variables(self):
        """An environment that names it as every kind of proxy."""
        socks = f"socks5://127.0.0.1:{self.server_port}"
        return {
            "all_proxy": socks,
            "HTTPS_PROXY": socks,
            "http_proxy": self.url,
            "no_proxy": "::1/128,10.0.0.0/8",
        }

    def told(self, event):
        return [body for _, body in self.calls if body and body.get("event") == event]


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        self.server.calls.append((self.path, json.loads(body) if body else None))
        self.send_response(int(self.path.partition("/status/")[2] or 200))
        self.send_header("Location", "/moved")
        self.end_headers()

    do_GET = do_CONNECT = do_POST

    def log_message(self, *arguments):
        pass
