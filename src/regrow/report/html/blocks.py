"""Cards, grids, tables and the other parts of a section. All take plain text or Markup."""

from collections.abc import Iterable, Mapping, Sequence

from markupsafe import Markup

from regrow.report.html.markup import joined, tag

_ROWS_SHOWN = 12


def card(title: object, content: object, caption: object = None, *, size: str = "") -> Markup:
    """Empty if there is no content. `size` may be "double" (two columns of a grid) or "whole"."""
    footer = tag("figcaption", caption) if caption else None
    return tag(f"figure.card.{size}", tag("h3", title), content, footer) if content else Markup()


def grid(*cards: object, small: bool = False) -> Markup:
    """Three cards side by side, or four small ones. A narrow screen shows fewer. Empty if there are no cards."""
    content = joined(*cards)
    return content and tag("div.grid.small" if small else "div.grid", content)


def titled(title: str, lead: str, content: Markup, key: Markup | None = None) -> Markup:
    """A part of a section, or nothing if it has no content."""
    return content and joined(tag("h3.part", title), tag("p.lead", lead), key, content)


def table(
    header: Sequence[str],
    rows: Iterable[Sequence[object]],
    *,
    numbers: Iterable[int] = (),
    most: int = _ROWS_SHOWN,
) -> Markup:
    """`numbers` are the columns to align right. The rows after the first `most` appear at a click."""
    rows, right = list(rows), set(numbers)
    folds = len(rows) > most + 2

    def line(cell: str, values: Sequence[object], style: str = "") -> Markup:
        cells = (tag(cell + ".number" * (index in right), value) for index, value in enumerate(values))
        return tag(f"tr.{style}", cells)

    body = (line("td", row, "more" if folds and index >= most else "") for index, row in enumerate(rows))
    whole = tag("table", tag("thead", line("th", header)), tag("tbody", body))
    switch = folds and folded(f"All {len(rows):,} rows")
    return tag("div.table", tag("div.scroll", whole, tabindex=0), switch)


def listing(facts: Mapping[str, object]) -> Markup:
    """Names and values; those without a value are left out."""
    return tag("dl", ((tag("dt", name), tag("dd", fact)) for name, fact in facts.items() if fact))


def folded(summary: str, content: object = None) -> Markup:
    return tag("details", tag("summary", summary), content)


def names_of(columns: Sequence[str]) -> Markup:
    """A short list of names. A long one is folded under its count."""
    names = ", ".join(columns)
    is_short = len(columns) == 1 or len(names) < 40
    return joined(names) if is_short else folded(f"{len(columns):,} columns", names)


def legend(tones: Mapping[str, str]) -> Markup:
    """A legend that several charts share."""
    return tag("p.chart.key", (tag("span", tag(f"span.{tone}", "● "), name) for name, tone in tones.items()))


def sentence(text: str) -> Markup:
    """One of regrow's messages, with its `commands` set as code."""
    pieces = text.split("`")
    if len(pieces) % 2 == 0:
        return joined(text)
    return joined(tag("code", piece) if index % 2 else piece for index, piece in enumerate(pieces))
