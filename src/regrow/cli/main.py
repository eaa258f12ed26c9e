"""The `regrow` command. Commands import what they need when they run, so that help is instant."""

import importlib

from regrow.cli.root import cli

for module in (
    "training",
    "scoring",
    "status",
    "reporting",
    "exporting",
    "decisions",
    "data",
    "monitoring",
    "serving",
    "demo",
):
    importlib.import_module(f"regrow.cli.{module}")  # each adds its commands


def main() -> None:
    cli(prog_name="regrow")
