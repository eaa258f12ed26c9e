"""Shell completion. click finds the candidates; its own scripts would mangle a space, a comma or `--a=b`.

A script sends the line up to the cursor. It gets back `file` or `dir`, or `plain` and one candidate a line.
"""

import os
import re

import click
from click.shell_completion import CompletionItem, ShellComplete, add_completion_class, split_arg_string

from regrow.cli.command import Answer, command
from regrow.storage.project import Project

_CURSOR = "\0"


class _Shell(ShellComplete):
    def get_completion_args(self) -> tuple[list[str], str]:
        *earlier, typed = split_arg_string(os.environ["COMP_LINE"] + _CURSOR)
        return earlier[1:], typed.removesuffix(_CURSOR)

    def complete(self) -> str:
        earlier, typed = self.get_completion_args()
        items = self.get_completions(earlier, typed)
        if items and items[0].type != "plain":
            return items[0].type
        # Candidates are whole words, and click leaves out the `--option=` of one.
        option = typed[: typed.find("=") + 1] if typed.startswith("-") else ""
        words = [CompletionItem(option + item.value, help=item.help) for item in items]
        return "\n".join(
            ["plain", *(self.format_completion(one) for one in words if one.value.isprintable())]
        )


@add_completion_class
class _Bash(_Shell):
    name = "bash"
    source_template = r"""
# Tab completion for %(prog_name)s
%(complete_func)s() {
    local kind line
    COMPREPLY=()
    {
        read -r kind
        while IFS= read -r line; do COMPREPLY+=("$line"); done
    } < <(COMP_LINE=${COMP_LINE:0:COMP_POINT} COMP_WORD=$2 %(complete_var)s=bash_complete %(prog_name)s 2>/dev/null)
    case $kind in
        file) compopt -o default ;;
        dir) compopt -o dirnames ;;
    esac
}
complete -F %(complete_func)s %(prog_name)s
"""

    def format_completion(self, item: CompletionItem) -> str:
        """bash replaces only what follows the last `=`, `:` or open quote, and quotes nothing itself."""
        before = os.environ["COMP_LINE"].removesuffix(os.environ["COMP_WORD"])
        kept = len(split_arg_string(before + _CURSOR)[-1]) - len(_CURSOR)
        rest = item.value[kept:]
        if before.endswith("'"):
            return rest.replace("'", r"'\''")
        if before.endswith('"'):
            return re.sub(r'([\\"$`])', r"\\\1", rest).replace("!", r'"\!"')
        return re.sub(r"([^\w@%+,./-])", r"\\\1", rest)


@add_completion_class
class _Zsh(_Shell):
    name = "zsh"
    source_template = r"""
# Tab completion for %(prog_name)s
%(complete_func)s() {
    local -a reply
    reply=("${(@f)$(COMP_LINE="${words[1,CURRENT]}" %(complete_var)s=zsh_complete %(prog_name)s 2>/dev/null)}")
    case $reply[1] in
        file) compset -P 1 '--*='; _files ;;
        dir) compset -P 1 '--*='; _files -/ ;;
        *) shift reply; _describe -V %(prog_name)s reply -M 'm:{a-zA-Z}={A-Za-z}' ;;
    esac
}
(( $+functions[compdef] )) || { autoload -Uz compinit && compinit }
compdef %(complete_func)s %(prog_name)s
"""

    def format_completion(self, item: CompletionItem) -> str:
        return re.sub(r"([\\:])", r"\\\1", item.value) + (f":{item.help}" if item.help else "")


@add_completion_class
class _Fish(_Shell):
    name = "fish"
    source_template = r"""
# Tab completion for %(prog_name)s
function %(complete_func)s
    set -l line (commandline -cp | string collect)
    set -l reply (COMP_LINE=$line %(complete_var)s=fish_complete %(prog_name)s 2>/dev/null)
    # fish offers files for a command that it does not know.
    switch "$reply[1]"
        case file
            complete -C "'' "(commandline -ct)
        case dir
            complete -C "'' "(commandline -ct) | string match -r '.*/$'
        case plain
            string join -- \n $reply[2..]
    end
end
complete -e -c %(prog_name)s
complete -c %(prog_name)s -f -k -a '(%(complete_func)s)'
"""

    def format_completion(self, item: CompletionItem) -> str:
        return f"{item.value}\t{item.help or ''}"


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
