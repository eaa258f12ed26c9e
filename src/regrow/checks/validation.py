"""Validates a batch: which rows go to quarantine, and whether the batch fails whole."""

import statistics
from collections.abc import Collection, Mapping, Sequence
from itertools import chain

import numpy as np
import pyarrow as pa

from regrow.checks.engine import Outcome, run_rules
from regrow.checks.results import CheckResult, Validation
from regrow.checks.rules import read_rules
from regrow.checks.sentences import asked, batch_reason, is_stuck, row_reason
from regrow.checks.settings import CheckSettings
from regrow.checks.suite import SUITE_FILE, Revision
from regrow.errors import did_you_mean
from regrow.figures import count, percent
from regrow.system.spill import rows_of

_RECENT_BATCHES = 14
_SMALL = 0.6
_MOST_SENTENCES = 10
_ROWS_WORTH_LISTING = 10_000


def validate(
    table: pa.Table,
    suite_text: str,
    settings: CheckSettings,
    *,
    already_bad: Mapping[int, str],
    source: str,
    partial: bool = False,
    recent_sizes: Sequence[int] = (),
    left_out: Collection[str] | None = None,
    revision: Revision | None = None,
    news: np.ndarray | None = None,
    corrections: bool = False,
) -> Validation:
    """Check parsed rows against a suite.

    `already_bad` are rows that could not be parsed. A `partial` batch (late labels, corrections) is only
    checked row by row. `recent_sizes` are the row counts of earlier whole batches, oldest first.
    Given the columns `left_out` of the table on purpose, an expectation on any other absent one warns.

    Where only the rows at `news` are new to the store, those are judged, since the others would hide their
    faults. News that are `corrections` are no fair sample, so they are judged apart only row by row.
    """
    rules = read_rules(suite_text, revision or Revision())
    if len(table) == 0:
        return Validation(1, failures=(f"{source} has no rows. Export it again.",))
    names = set(table.column_names)
    absent = {name for rule in rules for name in rule.columns} - names
    unknown = [] if partial or left_out is None else sorted(absent - set(left_out))
    rules = [rule for rule in rules if rule.row_level or not partial]
    whole, broken_end, parts = table, len(table) - 1 in already_bad, [(table, rules)]
    if news is not None:
        table = rows_of(whole, news)
        places = np.flatnonzero(np.isin(news, list(already_bad))).tolist()
        already_bad = {place: already_bad[news[place]] for place in places}
        apart = {rule for rule in rules if (rule.row_level if corrections else rule.suits_a_part)}
        parts = [(table, [r for r in rules if r in apart]), (whole, [r for r in rules if r not in apart])]
    ran = [run_rules(rows, [rule for rule in some if rule.applies_to(rows, names)]) for rows, some in parts]
    outcomes = []
    for outcome in chain(*ran):
        if outcome.error is None:
            outcomes.append(outcome)
        elif not (partial and outcome.rule.kwargs.get("row_condition")):  # may read a column that is not here
            raise outcome.rule.mistake(outcome.error)

    results = [_result(outcome) for outcome in outcomes]
    fix = f"Fix the data, or edit {SUITE_FILE} if it is right."
    failures = [f"{source}: {result.detail} {fix}" for result in results if result.status == "failed"]
    warnings = [f"{source}: {result.detail}" for result in results if result.status == "warned"]
    warnings += [
        f"{SUITE_FILE} names {name!r}, which {source} lacks; it was not checked.{did_you_mean(name, names)}"
        for name in unknown[: 2 * _MOST_SENTENCES]
    ]

    broken = [o for o, result in zip(outcomes, results, strict=True) if result.status == "quarantined"]
    allowed = max(int(settings.max_bad_share * len(table)), min(settings.few_bad_rows, len(table) // 2))
    # Listing millions of rows of a batch that fails anyway would only fill the memory.
    listed = [o for o in broken if _unexpected(o) <= max(allowed, _ROWS_WORTH_LISTING)]
    bad_rows = _bad_rows(table, listed, already_bad)
    bad = max([len(bad_rows), *map(_unexpected, broken)])
    if bad > allowed:
        worst = max(broken, key=_unexpected, default=None)
        if worst is not None and _unexpected(worst) > len(already_bad):
            example = _example(worst)
        else:
            example = next(iter(already_bad.values()))
        # An unreadable column also looks empty, but this says why.
        failures.insert(
            0 if len(already_bad) > allowed else len(failures),
            f"{source}: {bad:,} of {count(len(table), 'row')} are bad, and at most "
            f"{percent(settings.max_bad_share)} may be; for example, {example.rstrip('.')}. "
            f"Fix the data, edit {SUITE_FILE}, or raise max_bad_share under [checks].",
        )

    if not partial and (usual := _steady_size(recent_sizes)):
        short = f"{source} has {count(len(whole), 'row')}, where recent batches had {usual:,} or more"
        # A small batch may be a holiday, or the first of daily files. Its rows are sound either way.
        is_small = len(whole) < _SMALL * usual and settings.min_batch_share != 0
        if len(whole) < (settings.min_batch_share or 0) * usual:
            failures.append(f"{short}: it looks truncated. Export it again, or lower min_batch_share.")
        elif is_small and broken_end:
            failures.append(f"{short}, and its last row is broken: it looks truncated. Export it again.")
        elif is_small:
            warnings.append(f"{short}. If it was truncated, send it again: only the missing rows are added.")
    if news is not None:
        bad_rows = {int(news[place]): reason for place, reason in bad_rows.items()}
    return Validation(len(results), _brief(failures), _brief(warnings), bad_rows, tuple(results))


def _brief(sentences: list[str]) -> tuple[str, ...]:
    """A wide table that breaks does so in every column."""
    rest = len(sentences) - _MOST_SENTENCES
    return (*sentences[:_MOST_SENTENCES], f"And {rest:,} more.") if rest > 1 else tuple(sentences)


def _unexpected(outcome: Outcome) -> int:
    return outcome.result.get("unexpected_count") or 0


def _example(outcome: Outcome) -> str:
    rule, dataset = outcome.rule, outcome.result.get("partial_unexpected_list")
    if not dataset or len(rule.columns) != 1:
        return asked(rule)
    return row_reason(rule, [dataset[0] if dataset[0] == dataset[0] else None])


def _result(outcome: Outcome) -> CheckResult:
    rule, observed = outcome.rule, outcome.result.get("observed_value")
    columns = ", ".join(rule.columns)
    # An infinite value leaves no spread to measure; the check of the range deals with it.
    if outcome.passed or (rule.needs.min_values and observed is None and not rule.row_level):
        return CheckResult(rule.kind, columns, "passed")
    if _unexpected(outcome) and rule.row_level:
        detail = f"{count(_unexpected(outcome), 'row')} broke a check; for example, {_example(outcome)}."
        return CheckResult(rule.kind, columns, "warned" if rule.only_warns else "quarantined", detail)
    # One value throughout is no change of units: a day's batch has one exchange rate.
    warns = rule.only_warns or (rule.needs.min_values > 0 and is_stuck(rule, observed))
    return CheckResult(rule.kind, columns, "warned" if warns else "failed", batch_reason(rule, observed))


def _bad_rows(table: pa.Table, broken: Sequence[Outcome], already_bad: Mapping[int, str]) -> dict[int, str]:
    reasons = dict(already_bad)
    for outcome in run_rules(table, [outcome.rule for outcome in broken], list_rows=True):
        rows = [int(row) for row in outcome.result["unexpected_index_list"]]
        cells = [table[name].take(rows).to_pylist() for name in outcome.rule.columns]
        for row, *values in zip(rows, *cells, strict=True):
            if row in already_bad and None in values:
                continue  # empty only because it could not be parsed
            reason = row_reason(outcome.rule, values)
            if row not in reasons:
                reasons[row] = reason
            elif len(reasons[row]) < 500:
                reasons[row] += f"; {reason}"
    return dict(sorted(reasons.items()))


def _steady_size(sizes: Sequence[int]) -> int | None:
    """The smallest recent batch, if there were enough of about one size for a small one to mean something."""
    recent = sizes[-_RECENT_BATCHES:]
    steady = len(recent) >= 3 and min(recent) >= max(100, statistics.median(recent) / 2)
    return min(recent) if steady else None
