"""regrow completion: click's shell completion, corrected for quotes, commas and `--option=value`."""

import os
import re

import click
from click.shell_completion import (
    BashComplete,
    CompletionItem,
    FishComplete,
    ShellComplete,
    ZshComplete,
    add_completion_class,
    split_arg_string,
)

from regrow.cli.command import Answer, command
from regrow.storage.project import Project

_CLOSED = re.compile(r"""(?:\\.|'[^']*'|"(?:\\.|[^"\\])*"|[^'"\\])*""")
"""Matches the start of a word, up to a quote that is not closed."""


@add_completion_class
class _Bash(BashComplete):
    def get_completion_args(self) -> tuple[list[str], str]:
        """bash splits `--option=value` into three words."""
        earlier, typed = super().get_completion_args()
        return [word for word in earlier if word != "="], "" if typed == "=" else typed

    def format_completion(self, item: CompletionItem) -> str:
        """bash inserts a value as it is, so it would run the `$(...)` in a column's name."""
        typed = os.environ["COMP_WORDS"].split("\n")[int(os.environ["COMP_CWORD"])]
        closed = _CLOSED.findall(typed)[0]
        # After an open quote, bash replaces only what follows it.
        quote, rest = typed[len(closed) :][:1], item.value[len("".join(split_arg_string(closed))) :]
        if quote == "'":
            value = rest.replace("'", r"'\''")
        elif quote == '"':
            value = re.sub(r'([\\"$`])', r"\\\1", rest).replace("!", r'"\!"')
        else:
            value = re.sub(r"([^\w@%+,./-])", r"\\\1", item.value)
        return f"{item.type}," + value.replace("\\", "\\\\")  # click's script removes one backslash


class _WholeWords(ShellComplete):
    def get_completions(self, args: list[str], incomplete: str) -> list[CompletionItem]:
        """zsh and fish replace the whole word, so each value needs its `--option=` in front."""
        option = incomplete[: incomplete.find("=") + 1] if incomplete.startswith("-") else ""
        items = super().get_completions(args, incomplete)
        return [CompletionItem(option + item.value, item.type, item.help) for item in items]


@add_completion_class
class _Zsh(_WholeWords, ZshComplete):
    source_template = (
        "(( $+functions[compdef] )) || { autoload -Uz compinit && compinit }\n"  # it is off by default
        + ZshComplete.source_template.replace("_path_files", "compset -P 1 '--*='; _path_files")
    )


@add_completion_class
class _Fish(_WholeWords, FishComplete):
    source_template = FishComplete.source_template.replace('string split ","', 'string split --max 1 ","')


_SHELLS = {shell.name: shell for shell in (_Bash, _Zsh, _Fish)}


@command(
    "regrow completion bash >> ~/.bashrc",
    "regrow completion zsh >> ~/.zshrc",
    "regrow completion fish > ~/.config/fish/completions/regrow.fish",
)
@click.argument("shell", type=click.Choice(list(_SHELLS)))
def completion(_: Project, shell: str) -> Answer:
    """Print the script that makes Tab complete in your shell."""
    root = click.get_current_context().find_root().command
    script = _SHELLS[shell](root, {}, "regrow", "_REGROW_COMPLETE").source()
    return Answer({"script": script}, script.splitlines(), wrap=False)
