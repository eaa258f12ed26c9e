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
from regrow.report.wording import metric_name, moment
from regrow.score.bundle import Bundle
from regrow.score.documents import Evaluation

_MOODS = {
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
        f"{len(passed):,} of {count(len(checks), 'check')} passed on the rows that this run took in."
        if checks
        else "This run checked no new rows: those it learned from were checked when they were stored."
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
        "learned from": evaluation and count(evaluation.final_rows, "row"),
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
        "made": moment(bundle.manifest.created),
        "champion then": lineage.rival or (evaluation and "none"),
        "spec's hash": snapshot and snapshot.spec,
        "model's SHA-256": tag("span", bundle.manifest.checksums["model.txt"]),
        **lineage.libraries,
    }
    return grid(card("Its rows", listing(data)), card("Its making", listing(making), size="double"))


def history_section(version: str, standing: Standing) -> Markup:
    versions = [
        (
            joined(
                tag("b", one.version) if one.version == version else one.version,
                " ",
                one.version == standing.champion and badge("live", "good"),
            ),
            moment(one.created),
            _badge(one.decision),
            one.score and f"{metric_name(one.metric or '')} {with_interval(one.score)}",
        )
        for one in standing.versions[::-1][:_LISTED]
    ]
    decisions = [
        (
            made.version,
            moment(made.at),
            joined(_badge(made.action), " by hand" * (made.by == "hand")),
            sentence(made.reason),
        )
        for made in standing.decisions[::-1]
        if made.by != "retention"
    ]
    chart = _score_chart(standing)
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


def _score_chart(standing: Standing) -> Markup | None:
    scored = [(one, one.score) for one in standing.versions if one.score and one.score.value is not None]
    scored = [(one, score) for one, score in scored if one.metric == scored[-1][0].metric][-_CHARTED:]
    if len(scored) < 2:
        return None
    ends = [end for _, score in scored for end in (score.value, score.low, score.high)]
    step = len(scored) // 9 + 1  # counted from the last, so that the newest is always named
    names = ["" if (len(scored) - 1 - place) % step else one.version for place, (one, _) in enumerate(scored)]
    plot = Plot(Axis.of(names), Axis.over(ends, metric_name(scored[-1][0].metric or "")), height=130)
    for place, (one, score) in enumerate(scored):
        tone, name = ("main", "live") if one.version == standing.champion else ("muted", "")
        plot.line([place, place], [score.low, score.high], tone)
        plot.dots(
            [place], [score.value], tone, name, tips=[f"{one.version}: {with_interval(score)}"], radius=4
        )
    return card(
        "Score by version",
        plot.svg("Score by version"),
        "Each was judged on its own rows, so a rise or fall may be the data's.",
    )


def _badge(word: str) -> Markup:
    return badge(word, _MOODS.get(word, ""))


def _expectation(check: CheckResult) -> str:
    words = check.expectation.removeprefix("expect_").removeprefix("column_").replace("_", " ")
    return words.replace("to be between", "within bounds").replace(
        "proportion of non null", "share of filled"
    )
