"""A quantity by the bands of one column: a curve for ranges, named rows for categories."""

from collections.abc import Sequence

from markupsafe import Markup

from regrow.report.stats.fact_types import Band, Kind
from regrow.report.svg.axes import Axis, Unit, shown
from regrow.report.svg.plot import TONES, Plot

_ERRORS = 1.96


def band_chart(
    bands: Sequence[Band],
    kind: Kind,
    description: str,
    *,
    width: int,
    height: int = 110,
    unit: Unit = "number",
    mark: float | None = None,
    series: Sequence[str] = (),
) -> Markup:
    """One mean comes with its 95% interval, and `mark` with a dashed line. `series` names several means."""
    single = len(bands[0].means) == 1
    lows, highs = (
        [band.means[0] + sign * _ERRORS * band.error * single for band in bands] for sign in (-1, 1)
    )
    if unit == "share":
        lows, highs = [max(low, 0) for low in lows], [min(high, 1) for high in highs]
    amounts = Axis.over([mark, *lows, *highs, *(mean for band in bands for mean in band.means)], unit=unit)
    tips = [f"{shown(band.means[0], unit)} in {band.rows:,} rows" if single else "" for band in bands]
    tones = list(zip(TONES, zip(*(band.means for band in bands), strict=True), strict=False))
    values = [band.value for band in bands]
    if len(set(values) - {None}) < 2:
        names = [band.category or ("(missing)" if band.value is None else "(has a value)") for band in bands]
        plot = Plot(amounts, Axis.of(names), width=width, height=max(height, 13 * len(bands)))
        if mark is not None:
            plot.rule(x=mark)
        for row, (band, *ends) in enumerate(zip(bands, lows, highs, strict=True)):
            if mark is not None:
                half = min(0.3, 0.06 * len(bands))
                plot.box((mark, band.means[0]), (row - half, row + half), opacity=0.18)
            plot.line(ends, [row, row])
        for tone, means in tones:
            plot.dots(means, range(len(bands)), tone, tips=tips, radius=3.5)
    else:
        plot = Plot(Axis.over(values, unit=unit_of(kind)), amounts, width=width, height=height)
        if mark is not None:
            plot.rule(y=mark)
        if single and values[-1] is None:
            plot.rule(y=bands[-1].means[0], tone="orange", name="where missing")
        plot.band(values, lows, highs)
        for tone, means in tones:
            plot.line(values, means, tone).dots(values, means, tone, tips=tips, radius=2.5 if single else 0)
    return plot.key(dict(zip(series, TONES, strict=False))).svg(description)


def unit_of(kind: Kind) -> Unit:
    return "time" if kind == "datetime" else "number"
