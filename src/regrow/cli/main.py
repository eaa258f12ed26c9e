"""The `regrow` command. Commands import what they need when they run, so that help is instant."""

from regrow.cli import data, decisions, demo, scoring, status, training  # noqa: F401 (they add their commands)
from regrow.cli.root import cli


def main() -> None:
    cli(prog_name="regrow")
