"""The report's page."""

from html import escape

from regrow.score.bundle import Bundle


def render_page(bundle: Bundle, champion: str | None) -> str:
    reason = bundle.evaluation.verdict.reason if bundle.evaluation else "Adopted."
    return f"<!doctype html><title>{bundle.version}</title><p>{escape(reason)} Champion: {champion}</p>"
