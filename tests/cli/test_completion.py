import shutil

import pytest
from click.testing import CliRunner

from regrow.cli.main import cli
from tests.cli.terminals import terminal
from tests.projects import churners

SHELLS = {"bash": "--norc", "zsh": "-f", "fish": "--no-config"}
COMPLETED = {
    "rollb": "rollback",
    r"train my\ d": "my data.csv",
    "export --format=tre": "--format=treelite",
    r"train my\ data.csv --drop age,mon": "age,Monthly $(fee)'s",
    r"train my\ data.csv --target 'Monthly '": "Monthly $(fee)'s",
    r"train my\ data.csv --target 'Mon": "Monthly $(fee)'s",
}


@pytest.mark.parametrize("shell", SHELLS)
def test_tab_completes_in_the_shell_itself(shell, folder, on_path):
    if not shutil.which(shell):
        pytest.skip(f"{shell} is not installed")
    folder.write("my data.csv", "age;Monthly $(fee)'s\n1;2\n3;4\n")
    folder.write("script", folder.invoke("completion", shell).stdout)
    with terminal(
        [shell, SHELLS[shell], "-i"], folder.path, HOME=str(folder.path), TERM="dumb", EDITOR="", VISUAL=""
    ) as user:
        user.type("source ./script; printf '%s!' ready\n")
        user.wait_for("ready!")
        for typed, last_word in COMPLETED.items():
            # Ctrl-A and Ctrl-E go to the line's ends, to print its words rather than run it.
            user.type(f"regrow {typed}\t\x01printf '<%s>' \x05; printf '%s!' over\n")
            assert user.wait_for("over!").endswith(f"<{last_word}>")


def offered(line):
    typed = line.rpartition(" ")[2]
    variables = {"_REGROW_COMPLETE": "fish_complete", "COMP_WORDS": f"regrow {line}", "COMP_CWORD": typed}
    result = CliRunner().invoke(cli, env=variables, prog_name="regrow", catch_exceptions=False)
    return [candidate.removeprefix("plain,") for candidate in result.stdout.splitlines() if candidate]


def test_what_is_offered(listed, monkeypatch):
    listed.write("other.parquet", churners(5).rename(columns={"plan": "package"}))
    assert offered(f"promote --project {listed.path} ") == ["v3\tpromoted", "v2\tthe champion"]
    monkeypatch.chdir(listed.path)
    assert offered("train --drop plan,p") == []
    assert offered("train --drop p") == ["plan\tcategory"]
    assert offered("predict other.parquet --keep p") == ["package"]
    assert offered("report --data other.parquet --target p") == ["package"]
    assert offered("train --task regression --metric m") == ["mae", "mape"]
    assert offered("train gone.csv --target ") == offered("train --project gone --target ") == []
