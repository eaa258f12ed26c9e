"""How many more trials two Dask workers finish than one, in the same budget.

    python benchmarks/cluster.py DATA_FOLDER [--budget 60] [--tables adult diamonds] [--seeds 2]

DATA_FOLDER is that of quality.py. Each run is a whole retrain, with Prefect's server, a scheduler process and
single-thread worker processes, all on this machine. A trial has finished if it is complete or was pruned; one that
the deadline cut does not count. A search can also end by not gaining, which its seconds then show.
"""

import argparse
import tempfile
from collections import Counter
from pathlib import Path

import tomlkit
from distributed import SubprocessCluster
from quality_tables import Table

import regrow
from regrow.storage.project import Project
from regrow.storage.registry.versions import open_version

WORKERS = (1, 2)


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--budget", type=float, default=60)
    parser.add_argument("--tables", nargs="+", default=["adult", "diamonds", "california_housing"])
    parser.add_argument("--seeds", type=int, default=2)
    parser.add_argument("--folds", type=int, help="fix them, so that trials cost alike in both runs")
    parser.add_argument("--tuner", default="tpe", help="random proposes the same trials in both runs")
    return parser.parse_args()


def retrain(table: Table, workers: int, learn: dict[str, object]) -> tuple[Counter[str], float]:
    """The trials by state, and the seconds of the tuning stage."""
    cluster = SubprocessCluster(
        host="127.0.0.1",
        dashboard_address="127.0.0.1:0",
        n_workers=workers,
        threads_per_worker=1,
        worker_class="distributed.Worker",
    )
    with cluster, tempfile.TemporaryDirectory() as folder:
        cluster.wait_for_workers(workers)
        spec = {"learn": learn, "cluster": {"address": cluster.scheduler_address}, "compile": {"seconds": 0}}
        Path(folder, "regrow.toml").write_text(tomlkit.dumps(spec))
        run = regrow.train(table.frame.assign(target=table.target), "target", project=folder, task=table.task)
        bundle = open_version(Project(folder), run.version)
        return Counter(trial.state for trial in bundle.trials), bundle.evaluation.learning.seconds_by_stage[
            "tune"
        ]


def main() -> None:
    options = parse_arguments()
    totals = {workers: Counter[str]() for workers in WORKERS}
    print("| table | seed | workers | complete | pruned | cut | seconds of tuning |\n" + "| --- " * 7 + "|")
    for table in Table.all_in(options.folder, options.tables):
        for seed in range(options.seeds):
            learn = {
                "budget": options.budget,
                "threads": 1,
                "seed": seed,
                "tuner": options.tuner,
            } | ({"folds": options.folds} if options.folds else {})
            for workers in WORKERS:
                states, seconds = retrain(table, workers, learn)
                totals[workers] += states
                cells = (
                    table.name,
                    seed,
                    workers,
                    states["complete"],
                    states["pruned"],
                    states["cut"],
                    f"{seconds:.1f}",
                )
                print("|", " | ".join(map(str, cells)), "|", flush=True)
    print()
    for name, counted in (("Finished", ("complete", "pruned")), ("Complete", ("complete",))):
        one, two = (sum(totals[workers][state] for state in counted) for workers in WORKERS)
        print(f"{name} trials: {one} with one worker, {two} with two: {two / one:.2f} times as many.")


if __name__ == "__main__":
    main()
