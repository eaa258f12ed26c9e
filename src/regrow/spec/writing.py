"""A drafted spec as commented TOML."""

from collections.abc import Mapping, Sequence

import msgspec
import tomlkit

from regrow.spec.settings import EventTable, Spec

_WIDTH = 100


def render(spec: Spec, dropped: Mapping[str, str]) -> str:
    """Settings that are not in use appear as comments, to show what there is."""
    read = msgspec.to_builtins(spec.read)
    lines = [
        "# What regrow learns, and how. Edit it freely: stored rows never need a second ingest.",
        _line("target", spec.target),
        _line("task", spec.task),
        *([_line("classes", spec.classes)] if spec.classes else []),
        *(
            [_line("positive", spec.positive, "`probability` is the probability of this class")]
            if spec.task == "binary"
            else []
        ),
        _line("metric", spec.metric),
        "",
        _line("key", spec.key, "names a row, so that it can be corrected or labelled later", example=["id"]),
        _line(
            "time",
            spec.time,
            "models are then evaluated on the latest rows",
            example=next(iter(spec.columns.datetime), "date"),
        ),
        _line(
            "group", spec.group, "what will be new when you predict; splits keep it apart", example="patient"
        ),
        _line("entities", spec.entities, "what comes back at other times; needs time", example=["customer"]),
        _line("segments", spec.segments, "labels and scores are checked for each value", example=["region"]),
        _line("label_delay", spec.label_delay, "how long until a label is final; needs time", example="30d"),
        _line("horizon", spec.horizon, "how long before its time a row is scored; needs time", example="7d"),
        _line(
            "history",
            spec.history,
            "features from earlier rows; on if entities or horizon is set",
            example=True,
        ),
        *(
            [
                _line("within", spec.within, "the target aggregates an entity's events over this long"),
                _line("cut_offs", spec.cut_offs, "the time from one row of an entity to the next"),
            ]
            if spec.within
            else []
        ),
        _line("window", None, "train only on rows this recent; needs time", example="2y"),
        _line("sources", spec.sources, "ingested by every retrain", example=["incoming/*.csv"]),
        "",
        "# Stored, but not learned from. Add any column that is not known at the time of predicting.",
        *_drop(spec.drop, dropped),
        "",
        "[columns]  # move a name to change its type; words are learned from, and text (ids) is not",
        *(_line(kind, names) for kind, names in msgspec.structs.asdict(spec.columns).items() if names),
        "",
        "[features]  # SQL over one row, or the name of a history feature",
        _line("spend_per_visit", None, example="spend / visits"),
        *(["", "[read]  # for files that do not show this themselves"] if read else []),
        *(_line(name, value) for name, value in read.items()),
        "",
        "[learn]",
        _line("budget", round(spec.learn.budget, 3), "seconds"),
        "",
        "[schedule]  # for `regrow serve`",
        _line("retrain", None, "a cron line; new rows come from sources, above", example="0 3 * * *"),
        _line("time_zone", None, "without it, UTC", example="Europe/Paris"),
        "",
        "[gate]",
        _line("promotion", spec.gate.promotion, 'or "manual": a passing model waits for `regrow promote`'),
    ]
    text = "\n".join(lines) + "\n"
    for name, table in spec.events.items():
        text = with_events(text, name, table)
    return text


def with_events(text: str, name: str, table: EventTable) -> str:
    """A spec's text with this event table. What it already says about the table stays."""
    document = tomlkit.parse(text)
    section = document.setdefault("events", tomlkit.table(is_super_table=True)).setdefault(
        name, tomlkit.table()
    )
    for key, value in msgspec.to_builtins(table).items():
        if key not in section and value is not None and (value or key != "key"):
            section[key] = (
                {kind: names for kind, names in value.items() if names} if key == "columns" else value
            )
    return tomlkit.dumps(document)


def _line(key: str, value: object, comment: str = "", example: object = None) -> str:
    unset = value is None or value == ()
    text = f"{'# ' if unset else ''}{key} = {_value(example if unset else value)}"
    return f"{text:<29}  # {comment}" if comment else text


def _value(value: object) -> str:
    if not isinstance(value, tuple | list):
        return str(tomlkit.item(value).as_string())
    items = [_value(item) for item in value]
    if sum(len(item) + 2 for item in items) < _WIDTH - 12:
        return f"[{', '.join(items)}]"
    rows = [" "]
    for item in items:
        if len(rows[-1]) + len(item) > _WIDTH and rows[-1].strip():
            rows.append(" ")
        rows[-1] += f" {item},"
    return "\n".join(["[", *rows, "]"])


def _drop(names: Sequence[str], reasons: Mapping[str, str]) -> list[str]:
    if not reasons:
        return [f"drop = {_value(names)}"]
    comments = {name: "  # " + "".join(filter(str.isprintable, reason)) for name, reason in reasons.items()}
    return ["drop = [", *(f"  {_value(name)},{comments.get(name, '')}" for name in names), "]"]
