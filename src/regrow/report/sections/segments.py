"""The holdout scores of each segment, beside the champion's."""

from itertools import groupby

from markupsafe import Markup

from regrow.evaluate.verdicts import SegmentScore
from regrow.report.html.blocks import card, grid, table
from regrow.report.html.markup import joined, shortened, tag
from regrow.report.wording import metric_title, shown
from regrow.score.documents import Evaluation


def segments_section(evaluation: Evaluation, version: str) -> Markup:
    verdict = evaluation.verdict
    champion = verdict.champion

    def row(segment: SegmentScore) -> list[str]:
        value = "(empty)" if segment.value is None else shortened(segment.value, 200)
        cells = [value, f"{segment.rows:,}", shown(segment.score)]
        return [*cells, shown(segment.champion_score)] if champion else cells

    header = ["value", "rows", version, *filter(None, [champion])]
    cards = grid(
        card(column, table(header, map(row, segments), numbers=(1, 2, 3)))
        for column, segments in groupby(verdict.segments, lambda segment: segment.column)
    )
    title = metric_title(evaluation.metric, evaluation.higher_is_better)
    beside = f", beside that of the champion then, {champion}" if champion else ""
    return cards and joined(tag("p.lead", f"The {title} on each segment of the holdout{beside}."), cards)
