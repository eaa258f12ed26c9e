"""The group that every command joins."""

import click


@click.group(context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110})
@click.version_option(package_name="regrow")
def cli() -> None:
    """Keeps a LightGBM model fresh.

    Try `regrow demo`, or `regrow train FILE --target COLUMN` on a table of your own.
    """
