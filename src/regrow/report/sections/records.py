"""The data checks, the lineage and the history of versions."""

from collections import defaultdict

from markupsafe import Markup
from msgspec.structs import astuple

from regrow.checks.settings import CheckResult
from regrow.clock import show_time
from regrow.figures import count
from regrow.report.html.blocks import card, grid, listing, names_of, sentence, table
from regrow.report.html.markup import joined, tag
from regrow.report.standing import Standing
from regrow.report.svg.axes import Axis
from regrow.report.svg.charts import with_interval
from regrow.report.svg.plot import Plot
from regrow.report.wording import metric_name, utc_time
from regrow.score.bundle import Bundle
from regrow.score.documents import Evaluation

_STATUSES = {
    **dict.fromkeys(("passed", "promoted", "adopted", "live"), "good"),
    **dict.fromkeys(("warned", "quarantined", "undecided", "rolled back"), "warn"),
    **dict.fromkeys(("failed", "rejected"), "bad"),
}
_CHARTED, _LISTED, _BATCHES = 30, 200, 12


def checks_section(evaluation: Evaluation) -> Markup:
    checks = evaluation.checks
    rows, passed = [], defaultdict(list)
    for check in checks:
        if check.status == "passed":
            passed[_expectation(check)].append(check.column)
        else:
            rows.append((_badge(check.status), _expectation(check), sentence(check.detail) or check.column))
    lead = f"{len(checks) - len(rows):,} of {count(len(checks), 'check')} passed on the rows that this run ingested."
    if not checks:
        lead = "This run ingested no rows. Its training rows were checked when they were stored."
    rows += [(_badge("passed"), kind, names_of(columns) or "the table") for kind, columns in passed.items()]
    return joined(
        tag("p.lead", lead, (f" {line}" for line in evaluation.ingested)),
        bool(rows) and grid(card("Expectations", table(["result", "check", "where"], rows), size="whole")),
    )


def lineage_section(bundle: Bundle) -> Markup:
    lineage, schema, evaluation = bundle.lineage, bundle.metadata.schema, bundle.evaluation
    snapshot = lineage.snapshot
    batches, cutoff = (snapshot.batches, snapshot.label_cutoff) if snapshot else ((), None)
    first, last, mature = (
        None if time is None else show_time(time, dated=schema.dated)
        for time in (lineage.first_time, lineage.last_time, cutoff)
    )
    listed = ", ".join(map(str, batches))
    if len(batches) > _BATCHES:
        listed = f"{len(batches):,}, from {batches[0]} to {batches[-1]}"
    data = {
        "adopted from": lineage.adopted_from,
        "rows": evaluation and f"{evaluation.final_rows:,}",
        schema.time or "time": last and (f"{first} to {last}" if first else f"up to {last}"),
        "batches": listed,
        "labels up to": mature,
        "event tables": ", ".join(schema.events),
        "side tables": ", ".join(schema.sides),
        "fingerprint": lineage.fingerprint,
    }
    making = {
        "made": utc_time(bundle.manifest.created),
        "champion then": lineage.champion or (evaluation and "none"),
        "spec's hash": snapshot and snapshot.spec,
        "model's SHA-256": tag("span", bundle.manifest.checksums["model.txt"]),
        **lineage.libraries,
    }
    return grid(
        card("Training data", listing(data)), card("Origin and libraries", listing(making), size="double")
    )


def history_section(version: str, status: Standing) -> Markup:
    versions, decisions = [], []
    for past in status.versions[::-1][:_LISTED]:
        name = tag("b", past.version) if past.version == version else past.version
        live = past.version == status.champion and _badge("live")
        score = past.score and f"{metric_name(past.metric or '')} {with_interval(past.score)}"
        versions.append(([name, " ", live], utc_time(past.created), _badge(past.decision), score))
    for decision in status.decisions[::-1]:
        if decision.by != "retention":
            what = [_badge(decision.action), " by hand" * (decision.by == "hand")]
            decisions.append((decision.version, utc_time(decision.at), what, sentence(decision.reason)))
    chart = _score_chart(status)
    version_table = table(["version", "made", "decision", "score (95% interval)"], versions, most=6)
    decision_table = table(["version", "when", "what", "why"], decisions[:_LISTED], most=6)
    return grid(
        chart,
        card("Versions", version_table, size="double" if chart else "whole"),
        card("Decisions", decision_table, size="whole"),
    )


def _score_chart(status: Standing) -> Markup | None:
    scored = [(past, past.score) for past in status.versions if past.score and past.score.value is not None]
    scored = [(past, score) for past, score in scored if past.metric == scored[-1][0].metric][-_CHARTED:]
    if len(scored) < 2:
        return None
    y = Axis.over([astuple(score) for _, score in scored], metric_name(scored[-1][0].metric or ""))
    named = scored[:: -(len(scored) // 9 + 1)]  # counted from the last, so that the newest is always named
    x = Axis.of([past.version if (past, score) in named else "" for past, score in scored])
    plot = Plot("Score by version", x, y, height=130)
    for index, (past, score) in enumerate(scored):
        tone, name = ("main", "live") if past.version == status.champion else ("muted", "")
        tip = f"{past.version}: {with_interval(score)}"
        plot.line([index, index], [score.low, score.high], tone)
        plot.dots([index], [score.value], tone, name, tips=[tip], radius=4)
    caption = "Each version has its own holdout, so a change in the score may come from the data."
    return card("Score by version", plot, caption)


def _badge(word: str) -> Markup:
    return tag(f"span.badge.{_STATUSES.get(word, '')}", word)


def _expectation(check: CheckResult) -> str:
    words = check.expectation.removeprefix("expect_").removeprefix("column_").replace("_", " ")
    words = words.replace("proportion of non null", "share of filled")
    return words.replace("to be between", "within bounds")
