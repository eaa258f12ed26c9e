"""The trials of the search that is under way, saved as each ends so that a killed one can resume."""

import msgspec

from regrow.files import remove
from regrow.learn.trials import Trial
from regrow.storage.project import Project


class SearchLog:
    """`name` stands for the rows and settings searched; the log of any other search is dropped."""

    def __init__(self, project: Project, name: str) -> None:
        self.path = project.searches / f"{name}.jsonl"
        project.searches.mkdir(parents=True, exist_ok=True)
        for other in project.searches.iterdir():
            if other != self.path:
                remove(other)

    def resume(self) -> list[Trial]:
        with self.path.open("ab+") as file:
            file.seek(0)
            content = file.read()
            whole = content[: content.rfind(b"\n") + 1]
            file.truncate(len(whole))  # a kill or a full disk may have cut the last line
        try:
            return msgspec.json.Decoder(Trial).decode_lines(whole)
        except msgspec.DecodeError:  # a power cut may leave anything, and a search can always start over
            self.clear()
            return []

    def append(self, trial: Trial) -> None:
        with self.path.open("ab") as file:
            file.write(msgspec.json.encode(trial) + b"\n")

    def clear(self) -> None:
        remove(self.path)
