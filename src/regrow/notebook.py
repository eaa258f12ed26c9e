"""How a run and a model look in a notebook."""

from collections.abc import Mapping
from html import escape

_MOST_LISTED = 12


def facts_table(title: str, facts: Mapping[str, str | list | None]) -> str:
    """Empty facts are left out, and long lists are cut."""
    rows = [
        f'<tr><th>{escape(name)}</th><td style="text-align: left">{escape(_text(fact))}</td></tr>'
        for name, fact in facts.items()
        if fact
    ]
    heading = f'<thead><tr><th colspan="2" style="text-align: left">{escape(title)}</th></tr></thead>'
    # These classes keep a notebook from reading a $ in a name as mathematics.
    return f'<table class="tex2jax_ignore mathjax_ignore">{heading}<tbody>{"".join(rows)}</tbody></table>'


def _text(fact: str | list) -> str:
    if isinstance(fact, str):
        return fact
    more = f" and {len(fact) - _MOST_LISTED:,} more" if len(fact) > _MOST_LISTED else ""
    return ", ".join(map(str, fact[:_MOST_LISTED])) + more
