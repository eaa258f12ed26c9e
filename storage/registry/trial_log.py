"""The trials of the running search. Each is saved when it ends, so that a killed search can resume."""

from contextlib import suppress

import msgspec

from regrow.score.documents import Trial
from regrow.storage.project import Project
from regrow.storage.records import UNDECODABLE
from regrow.system.files import remove


def running_trials(project: Project) -> list[Trial]:
    """The trials of a running or interrupted search. This needs no lock."""
    with suppress(FileNotFoundError):
        for path in project.searches.glob("*.jsonl"):
            return _whole_trials(path.read_bytes())
    return []


def _whole_trials(content: bytes) -> list[Trial]:
    """A kill or a full disk may have cut the last line, and a power cut may leave anything."""
    with suppress(*UNDECODABLE):
        return msgspec.json.Decoder(Trial).decode_lines(content[: content.rfind(b"\n") + 1])
    return []


class SearchLog:
    """`name` identifies the search's rows and settings. The logs of other searches are deleted."""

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
            trials = _whole_trials(content)
            file.truncate(content.rfind(b"\n") + 1 if trials else 0)
        return trials

    def append(self, trial: Trial) -> None:
        with self.path.open("ab") as file:
            file.write(msgspec.json.encode(trial) + b"\n")

    def clear(self) -> None:
        remove(self.path)
