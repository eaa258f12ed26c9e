"""The data checks, the lineage and the history of versions."""

from markupsafe import Markup

from regrow.checks.results import CheckResult
from regrow.clock import show_time
from regrow.figures import count
from regrow.report.html.blocks import badge, card, grid, listing, names_of, sentence, table
from regrow.report.html.markup import joined, tag
from regrow.report.standing import Standing
from regrow.report.svg.axes import Axis
from regrow.report.svg.charts import with_interval
from regrow.report.svg.plot import Plot
from regrow.report.wording import metric_name, utc_time
from regrow.score.bundle import Bundle
from regrow.score.documents import Evaluation

_STATUSES = {
    **dict.fromkeys(("passed", "promoted", "adopted"), "good"),
    **dict.fromkeys(("warned", "quarantined", "undecided", "rolled back"), "warn"),
    **dict.fromkeys(("failed", "rejected"), "bad"),
}
_CHARTED, _LISTED, _BATCHES = 30, 200, 12


def checks_section(evaluation: Evaluation) -> Markup:
    checks = evaluation.checks
    raised = [check for check in checks if check.status != "passed"]
    passed = [check for check in checks if check.status == "passed"]
    by_kind: dict[str, list[str]] = {}
    for check in passed:
        by_kind.setdefault(_expectation(check), []).append(check.column)
    rows = [
        (_badge(check.status), _expectation(check), sentence(check.detail) or check.column)
        for check in raised
    ]
    rows += [(_badge("passed"), kind, names_of(columns) or "the table") for kind, columns in by_kind.items()]
    lead = (
        f"{len(passed):,} of {count(len(checks), 'check')} passed on the rows that this run ingested."
        if checks
        else "This run ingested no rows. Its training rows were checked when they were stored."
    )
    return joined(
        tag("p.lead", lead, (f" {line}" for line in evaluation.ingested)),
        bool(rows) and grid(card("Expectations", table(["result", "check", "where"], rows), size="whole")),
    )


def lineage_section(bundle: Bundle) -> Markup:
    lineage, schema, evaluation = bundle.lineage, bundle.metadata.schema, bundle.evaluation
    dated = schema.dated
    first, last = (
        None if time is None else show_time(time, dated=dated)
        for time in (lineage.first_time, lineage.last_time)
    )
    snapshot = lineage.snapshot
    batches = snapshot.batches if snapshot else ()
    data = {
        "adopted from": lineage.adopted_from,
        "rows": evaluation and f"{evaluation.final_rows:,}",
        schema.time or "time": last and (f"{first} to {last}" if first else f"up to {last}"),
        "batches": ", ".join(map(str, batches))
        if len(batches) <= _BATCHES
        else f"{len(batches):,}, from {batches[0]} to {batches[-1]}",
        "labels up to": snapshot
        and snapshot.label_cutoff is not None
        and show_time(snapshot.label_cutoff, dated=dated),
        "side tables": ", ".join(schema.sides),
        "fingerprint": lineage.fingerprint,
    }
    making = {
        "made": utc_time(bundle.manifest.created),
        "champion then": lineage.rival or (evaluation and "none"),
        "spec's hash": snapshot and snapshot.spec,
        "model's SHA-256": tag("span", bundle.manifest.checksums["model.txt"]),
        **lineage.libraries,
    }
    return grid(
        card("Training data", listing(data)), card("Origin and libraries", listing(making), size="double")
    )


def history_section(version: str, status: Standing) -> Markup:
    versions = [
        (
            joined(
                tag("b", past.version) if past.version == version else past.version,
                " ",
                past.version == status.champion and badge("live", "good"),
            ),
            utc_time(past.created),
            _badge(past.decision),
            past.score and f"{metric_name(past.metric or '')} {with_interval(past.score)}",
        )
        for past in status.versions[::-1][:_LISTED]
    ]
    decisions = [
        (
            decision.version,
            utc_time(decision.at),
            joined(_badge(decision.action), " by hand" * (decision.by == "hand")),
            sentence(decision.reason),
        )
        for decision in status.decisions[::-1]
        if decision.by != "retention"
    ]
    chart = _score_chart(status)
    return grid(
        chart,
        card(
            "Versions",
            table(["version", "made", "decision", "score (95% interval)"], versions, most=6),
            size="double" if chart else "whole",
        ),
        card(
            "Decisions", table(["version", "when", "what", "why"], decisions[:_LISTED], most=6), size="whole"
        ),
    )


def _score_chart(status: Standing) -> Markup | None:
    scored = [(past, past.score) for past in status.versions if past.score and past.score.value is not None]
    scored = [(past, score) for past, score in scored if past.metric == scored[-1][0].metric][-_CHARTED:]
    if len(scored) < 2:
        return None
    ends = [end for _, score in scored for end in (score.value, score.low, score.high)]
    step = len(scored) // 9 + 1  # counted from the last, so that the newest is always named
    names = [
        "" if (len(scored) - 1 - index) % step else past.version for index, (past, _) in enumerate(scored)
    ]
    plot = Plot(Axis.of(names), Axis.over(ends, metric_name(scored[-1][0].metric or "")), height=130)
    for index, (past, score) in enumerate(scored):
        tone, name = ("main", "live") if past.version == status.champion else ("muted", "")
        plot.line([index, index], [score.low, score.high], tone)
        plot.dots(
            [index], [score.value], tone, name, tips=[f"{past.version}: {with_interval(score)}"], radius=4
        )
    return card(
        "Score by version",
        plot.svg("Score by version"),
        "Each version has its own holdout, so a change in the score may come from the data.",
    )


def _badge(word: str) -> Markup:
    return badge(word, _STATUSES.get(word, ""))


def _expectation(check: CheckResult) -> str:
    words = check.expectation.removeprefix("expect_").removeprefix("column_").replace("_", " ")
    return words.replace("to be between", "within bounds").replace(
        "proportion of non null", "share of filled"
    )
