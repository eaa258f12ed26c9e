"""Event tables. Each has a store of its own, so its rows are checked, quarantined and retracted as any others."""

from msgspec import structs

from regrow.errors import SpecError, did_you_mean
from regrow.spec.event_resolving import schema_of_events
from regrow.spec.serving import ScheduleSettings
from regrow.storage.project import Project


class EventStore(Project):
    def __init__(self, project: Project, name: str) -> None:
        super().__init__(project.folder, project.events / name)
        self.name, self.parent, self.scratch = name, project, project.scratch
        self.data_option = f" --events {name}"
        self.suite_path = project.suite_path.with_suffix(f".{name}.json")
        spec, table = project.spec, project.spec.events[name]
        files = (table.source,) if table.source and not table.database else ()
        # A project that is made from a log has no other use for its own sources.
        is_log = spec.within is not None and name == next(iter(spec.events))
        databases = {
            each: spec.databases[each] for each in (*(spec.own_databases * is_log), table.database) if each
        }
        self.schema = schema_of_events(project.schema, name, table.key)
        self.spec = structs.replace(
            spec,
            sources=(*files, *spec.sources * is_log),
            databases=databases,
            events={},
            within=None,
            schedule=ScheduleSettings(),
            unlabelled=None,
        )


def event_stores(project: Project) -> list[EventStore]:
    return [EventStore(project, name) for name in project.schema.events]


def store_named(project: Project, events: str | None) -> Project:
    """The store that a command means. A project that is made from a log keeps what it is given there."""
    names = list(project.schema.events) if events or project.spec.within is not None else []
    if events and events not in names:
        raise SpecError(f"regrow.toml has no [events.{events}].{did_you_mean(events, names)}")
    return EventStore(project, events or names[0]) if names else project
