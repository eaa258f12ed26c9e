import subprocess
import sys

from regrow.cli.terminal import wrapped
from tests.cli.terminals import terminal

WORK = """
import logging, logging.config
from regrow.cli.progress import progress
with progress(endless=False):
    logging.config.dictConfig({"version": 1, "disable_existing_loggers": False})  # as Prefect does
    logging.getLogger("regrow").info("Tuning")
    logging.getLogger("regrow").info("  3 trials", extra={"progress": True})
    input()
print("the answer")
"""


def test_a_long_step_is_seen_to_go_on_and_leaves_no_trace(tmp_path):
    with terminal([sys.executable, "-c", WORK], tmp_path, TERM="xterm") as user:
        assert "Tuning" in user.wait_for(" s  3 trials")
        user.type("\n")
        assert user.wait_for("the answer").endswith("\x1b[2K")


def test_a_pipe_gets_plain_lines():
    done = subprocess.run([sys.executable, "-c", WORK], input="\n", capture_output=True, text=True)
    assert done.stderr == "Tuning\n  3 trials\n"


def test_wrapping_keeps_columns_commands_and_paths_whole():
    assert wrapped("  v2  waits for `regrow promote v2` in a/long-path/to-a/folder-of-mine", 30).split(
        "\n"
    ) == [
        "  v2  waits for",
        "      `regrow promote v2` in",
        "      a/long-path/to-a/folder-of-mine",
    ]
