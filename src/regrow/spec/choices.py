"""What a user can say about a new project on the command line or in `regrow.train`."""

from msgspec import Struct

from regrow.errors import SpecError
from regrow.spec.settings import Spec
from regrow.tables.kinds import Task
from regrow.tables.names import fold
from regrow.tables.schema.schema import Label


class Choices(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    target: str | None = None
    task: Task | None = None
    metric: str | None = None
    time: str | None = None
    key: tuple[str, ...] = ()
    group: str | None = None
    drop: tuple[str, ...] = ()
    categorical: tuple[str, ...] = ()
    positive: Label | None = None
    day_first: bool | None = None
    decimal: str | None = None
    encoding: str | None = None
    sheet: str | None = None

    def require_agreement(self, spec: Spec, path: str) -> None:
        """Refuse a choice that differs from the existing spec, because it would be ignored."""
        for name in self.__struct_fields__:
            given = getattr(self, name)
            holder = spec.columns if name == "categorical" else spec if hasattr(spec, name) else spec.read
            written = getattr(holder, "category" if name == "categorical" else name)
            if given is not None and not _names(given) <= _names(written):
                shown = list(written) if isinstance(written, tuple) else written
                raise SpecError(
                    f"{path} already exists, and its {name} is {'not set' if not shown else repr(shown)}, not "
                    f"{','.join(given) if isinstance(given, tuple) else given!r}. Set it in that file, or start "
                    "another project with --project DIR."
                )


def _names(value: object) -> set[str]:
    """A name may itself hold a comma, so lists compare by their comma-separated pieces."""
    items = value if isinstance(value, tuple) else (value,)
    return {fold(piece) for item in items for piece in str(item).split(",")}
