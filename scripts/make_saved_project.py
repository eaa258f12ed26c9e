"""Saves a small project with a long history as a test fixture. Run it once for each new stored format:

python -m scripts.make_saved_project tests/fixtures/format-N.zip
"""

import json
import shutil
import sys
import tempfile
from pathlib import Path

from tests.projects import Folder, churners


def main(archive: Path) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        folder, rows = Folder(Path(scratch)), churners(700)
        folder.write(
            "rates.csv", rows[["day"]].assign(rate=rows.age.rolling(9, min_periods=1).mean().round(1))
        )
        side = {"source": "rates.csv", "lag": "1h", "columns": {"number": ["rate"]}}
        settings = {"side_tables": {"bank": side}, "features": {"thrift": "age / (1 + spend)"}}
        folder.start(rows[:300], "--key", "id", "--time", "day", learn={"max_nodes": 600}, **settings)
        folder.run("train")
        later = rows[300:600].assign(note="a new column", age=lambda some: some.age.astype(object))
        later.loc[300, "age"] = "old"
        folder.ingest("unlabelled.csv", later.assign(churn=None))
        folder.run("predict", folder.path / "unlabelled.csv", "-o", folder.path / "scores.csv")
        folder.ingest("labels.csv", later[["id", "churn"]])
        folder.ingest("corrections.csv", rows[:2].assign(spend=1.5))
        folder.run("data", "retract", folder.ingest("wrong.parquet", rows[2:9].assign(spend=2.5))["batch"])
        folder.run("data", "forget", "c20")
        folder.run("train")
        folder.invoke("promote", "v2")
        folder.run("rollback", "--reason", "to have one")
        folder.write("new.csv", rows[600:])
        for version in ("v1", "v2"):
            output = folder.path / f"{version}.csv"
            folder.run("predict", folder.path / "new.csv", "-o", output, "--version", version)
        answers = {
            "rows": folder.run("data", "query", "FROM rows"),
            "history": folder.run("data", "query", "FROM history"),
        }
        folder.write("answers.json", json.dumps(answers))
        shutil.rmtree(folder.project.reports)
        shutil.make_archive(str(archive.with_suffix("")), "zip", scratch)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
