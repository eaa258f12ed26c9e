import subprocess
import sys

import pytest


@pytest.mark.parametrize(
    "address", ["tls://me:hunter2@host:8786", "tcp://host:8786?key=hunter2", "host", "h:0"]
)
def test_an_address_is_only_a_host_and_a_port(folder, address):
    folder.write(
        "regrow.toml",
        f'target = "y"\ntask = "regression"\ncolumns.number = ["x", "y"]\ncluster.address = "{address}"',
    )
    message = folder.refuse("ingest", folder.write("rows.csv", "x,y\n1,2\n"))
    assert "address must look like" in message and "hunter2" not in message


def test_the_flows_do_not_import_dask():
    script = "import sys, regrow.flows.retrain, regrow.learn.learner; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert "regrow.tasks.learning" in loaded and not {"dask", "distributed", "prefect_dask"} & set(loaded)
