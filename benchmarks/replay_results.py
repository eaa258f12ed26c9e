"""Prints what replay.py has found, as Markdown tables."""

import numpy as np
from replay_spoiling import SPOILERS, WITHHELD

_CLEARLY = 2  # standard errors


def _as_score(loss: float, task: str) -> float:
    return loss**0.5 if task == "regression" else loss


def _live(periods: list[dict], name: str, task: str) -> float:
    losses = [period["losses"][name] for period in periods]
    return _as_score(np.average(losses, weights=[period["rows"] for period in periods]), task)


def _row(*cells: object) -> None:
    print(f"| {' | '.join(map(str, cells))} |")


def _header(*names: str) -> None:
    print()
    _row(*names)
    _row(*["---"] * len(names))


def print_results(results: dict[str, dict]) -> None:
    _print_losses(results)
    _print_ranges(results)
    if any(SPOILERS.keys() & result.keys() for result in results.values()):
        _print_spoilt(results)


def _print_losses(results: dict[str, dict]) -> None:
    """Each other way as its loss over regrow's, so above 1 is worse than regrow."""
    others = [name for name in next(iter(results.values()))["clean"][0]["losses"] if name != "regrow"]
    _header("table", "live loss", *others, "promoted", "clearly behind a constant", "accuracy alerts")
    for name, result in results.items():
        periods, task = result["clean"], result["task"]
        live = _live(periods, "regrow", task)
        promoted = sum(period["code"] in ("first_model", "better", "as_good") for period in periods)
        behind = sum(
            lead < -_CLEARLY * error for lead, error in (period["leads_constant"] for period in periods)
        )
        retrains = sum(period["code"] != "nothing_new" for period in periods)
        ratios = [f"{_live(periods, other, task) / live:.3f}" for other in others]
        alerts = sum(bool(period["alert"]) for period in periods)
        _row(name, f"{live:.4g}", *ratios, f"{promoted} of {retrains}", behind, alerts)


def _print_ranges(results: dict[str, dict]) -> None:
    _header("table", "live over reported", "range held", "its high over its low", "width needed")
    everything = []
    for name, result in results.items():
        periods = [period for period in result["clean"] if period["reported"] and period["range"][0]]
        scores = np.log(
            [
                [_as_score(each["losses"]["regrow"], result["task"]), each["reported"], *each["range"]]
                for each in periods
            ]
        )
        _range_row(name, scores)
        everything.append(scores)
    _range_row("all", np.concatenate(everything))


def _range_row(name: str, scores: np.ndarray) -> None:
    """The width needed is the share of the ranges' width that would, with hindsight, have held 8 in 10."""
    live, reported, low, high = scores.T
    reach = np.abs(2 * live - low - high) / (high - low)
    bias, width = np.exp(np.mean(live - reported)), np.exp(np.median(high - low))
    needed = np.quantile(reach, 0.8, method="inverted_cdf")
    _row(name, f"{bias:.2f}", f"{np.sum(reach <= 1)} of {len(reach)}", f"{width:.2f}", f"{needed:.2f}")


def _print_spoilt(results: dict[str, dict]) -> None:
    """Live loss over that of the clean replay."""
    kinds = [*SPOILERS, WITHHELD]
    _header("table", *kinds)
    for name, result in results.items():
        clean, task = result["clean"], result["task"]
        spoilt = {
            kind: [own or same for own, same in zip(result[kind], clean, strict=True)]
            for kind in kinds
            if kind in result
        }
        ratios = {
            kind: _live(periods, "regrow", task) / _live(clean, "regrow", task)
            for kind, periods in spoilt.items()
        }
        _row(name, *(f"{ratios[kind]:.3f}" if kind in ratios else "" for kind in kinds))
