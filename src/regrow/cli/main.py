"""The `regrow` command. Commands import what they need when they run, so that help is instant."""

import gc
import sys

import click

from regrow.cli import monitoring, training
from regrow.cli.completion import completion
from regrow.cli.data import data
from regrow.cli.decisions import adopt, pin, promote, prune, rollback, unpin
from regrow.cli.demo import demo
from regrow.cli.outputs import export, predict, report
from regrow.cli.serving import serve
from regrow.cli.startup import keep_pandas_from_arrow
from regrow.cli.status import status

_SECTIONS: dict[str, list[click.Command]] = {
    "Train and score": [demo, training.train, predict, status, report, export],
    "Rows": [training.init, training.ingest, data],
    "Keep it fresh": [serve, monitoring.monitor, monitoring.backtest],
    "Manual decisions": [promote, rollback, pin, unpin, prune, adopt],
    "Shell": [completion],
}
_SUGGESTIONS = {
    **dict.fromkeys(["fit", "retrain", "run", "tune"], "train"),
    **dict.fromkeys(["list", "versions"], "status"),
    **dict.fromkeys(["schedule", "ui"], "serve"),
    "score": "predict",
    "version": "--version",
    **{name: f"data {name}" for name in data.commands},
}


class _Root(click.Group):
    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        width = max(map(len, self.commands))
        for title, commands in _SECTIONS.items():
            with formatter.section(title):
                formatter.write_dl(
                    [(f"{command.name:{width}}", command.get_short_help_str()) for command in commands]
                )

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        first = args[0].partition("=")[0] if args and not ctx.resilient_parsing else ""
        if first in ("--project", "--json"):
            ctx.fail(f"{first} goes after the command: regrow COMMAND {first} ...")
        if first in _SUGGESTIONS:
            ctx.fail(f"No such command {first!r}. Did you mean `regrow {_SUGGESTIONS[first]}`?")
        return super().parse_args(ctx, [*args[1:], "--help"] if first == "help" else args)


@click.group(
    cls=_Root,
    commands=[command for commands in _SECTIONS.values() for command in commands],
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
)
@click.version_option(package_name="regrow")
def cli() -> None:
    """Keeps a LightGBM model fresh. The model that is live is called the champion.

    Try `regrow demo`, or `regrow train FILE --target COLUMN` on a table of your own.
    """


def main() -> None:
    gc.set_threshold(50_000)  # imports make many objects, and all of them stay
    if sys.argv[1:2] == ["predict"]:
        keep_pandas_from_arrow()
    try:
        cli(prog_name="regrow")
    finally:
        gc.freeze()  # or Python would search them all again as it exits
