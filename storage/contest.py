"""Setting up a fair contest: the rows a challenger learns from, those it is judged on, and whom it faces."""

from dataclasses import dataclass

import numpy as np

from regrow.learn.splits import cut_holdout
from regrow.score.bundle import Bundle, DamagedVersionError
from regrow.storage.database import ROW_BITS
from regrow.storage.ledger import Ledger
from regrow.storage.project import Project
from regrow.storage.rivals import Veteran, obstacle
from regrow.storage.snapshot import Snapshot
from regrow.tables.kernels import is_among

_FEW_FAIR_ROWS = 1000
_DISTINCTIVE = 0.9


@dataclass(frozen=True, eq=False)
class Contest:
    """Rows are positions in the snapshot."""

    learn: np.ndarray
    holdout: np.ndarray
    final: np.ndarray
    """What a winner is refitted on."""
    description: str
    """The holdout, in words."""
    champion: Veteran | None = None
    anchor: Veteran | None = None
    fair: np.ndarray | None = None
    """All rows that are new to the champion, if the holdout is cut from them."""
    why_first: str | None = None
    """Why there is a champion but no comparison with it."""
    blocked: str | None = None
    """Why the challenger cannot be promoted, however it scores."""


def plan_contest(project: Project, snapshot: Snapshot, ledger: Ledger) -> Contest:
    planner = _Planner(project, snapshot)
    if ledger.champion is None:
        return planner.first()
    champion = planner.veteran(ledger.champion)
    if champion is None:
        return planner.first(f"The champion {ledger.champion} is damaged")
    undone = [veteran for version in ledger.rolled_back if (veteran := planner.veteran(version))]
    twin = next((v for v in undone if v.is_of(snapshot)), None)
    if twin:
        return planner.first(
            blocked=f"{twin.name} was rolled back, and nothing is new since, so {champion.name} stays."
        )
    if why := obstacle(champion.bundle, project.schema):
        return planner.first(why)
    anchor = planner.veteran(ledger.anchor) if ledger.anchor and ledger.anchor != champion.name else None
    if anchor and obstacle(anchor.bundle, project.schema):
        anchor = None

    fair = np.flatnonzero(~np.logical_or.reduce([planner.seen_by(v) for v in (champion, *undone)]))
    is_few = len(fair) < min(len(champion.saved_rows), _FEW_FAIR_ROWS)
    backfill = planner.before_holdout(fair, champion)
    if len(fair) > len(backfill) and not (is_few and planner.setting_changed(ledger)):
        return planner.on_fair_rows(fair[~np.isin(fair, backfill)], champion, anchor)
    if champion.bundle.evaluation is None:
        return planner.first(
            blocked=f"No labelled rows are newer than {champion.name}, so there is nothing fair to compare on."
        )
    if why := champion.stale_holdout(project.schema):
        return planner.first(why)
    return planner.on_saved_holdout(backfill, champion, anchor)


class _Planner:
    def __init__(self, project: Project, snapshot: Snapshot) -> None:
        self.project, self.snapshot, self.examples = project, snapshot, snapshot.examples
        self.everything = np.arange(len(self.examples))
        self.seed = project.spec.learn.seed
        self.copies_matter = not project.schema.key and _rows_are_distinctive(snapshot)

    def veteran(self, version: str) -> Veteran | None:
        try:
            return Veteran(self.project, Bundle(self.project.versions / version), self.snapshot)
        except DamagedVersionError:
            return None

    def seen_by(self, veteran: Veteran) -> np.ndarray:
        return self._with_copies(veteran.seen)

    def setting_changed(self, ledger: Ledger) -> bool:
        """Whether the spec was edited, or a batch retracted, since the last retrain."""
        last = ledger.last_trained
        return bool(
            last and (last.spec != self.snapshot.name.spec or last.retracted != self.snapshot.retracted)
        )

    def before_holdout(self, rows: np.ndarray, champion: Veteran) -> np.ndarray:
        """Older history, from a backfill or a wider window, is for learning: a holdout is never in the past."""
        times = self.examples.times
        if times is None or not len(champion.saved_rows):
            return rows[:0]
        return rows[times[rows] < times[champion.saved_rows].min()]

    def first(self, why: str | None = None, blocked: str | None = None) -> Contest:
        holdout = cut_holdout(self.examples, self.project.spec.holdout, self.seed)[1]
        description = f"{self._part(holdout)} of the rows"
        return Contest(
            self._rest(holdout, self.everything),
            holdout,
            self.everything,
            description,
            why_first=why,
            blocked=blocked,
        )

    def on_fair_rows(self, fair: np.ndarray, champion: Veteran, anchor: Veteran | None) -> Contest:
        candidates, groups = fair, self.examples.groups
        if groups is not None and (self.examples.times is None or self.examples.task == "ranking"):
            # Where most new rows join known groups, both models have seen those groups, which is fair too.
            strangers = fair[~np.isin(groups[fair], groups[champion.seen])]
            candidates = strangers if len(strangers) >= len(fair) / 2 else fair
        holdout = candidates[cut_holdout(self.examples.without_columns().take(candidates), 0.5, self.seed)[1]]
        description = f"{self._part(holdout, candidates)} of the rows that are new to {champion.name}"
        return Contest(
            self._rest(holdout, self.everything),
            holdout,
            self.everything,
            description,
            champion,
            anchor,
            fair,
        )

    def on_saved_holdout(self, backfill: np.ndarray, champion: Veteran, anchor: Veteran | None) -> Contest:
        """Newer rows stay out, since they may lie in the holdout's future. They remain fair for later."""
        holdout = champion.saved_rows
        is_usable = champion.seen.copy()
        is_usable[backfill] = is_usable[holdout] = True
        usable = np.flatnonzero(is_usable)
        return Contest(
            self._rest(holdout, usable),
            holdout,
            usable,
            f"the rows that {champion.name} was judged on",
            champion,
            anchor,
        )

    def _rest(self, holdout: np.ndarray, among: np.ndarray) -> np.ndarray:
        held = np.zeros(len(self.examples), bool)
        held[holdout] = True
        return among[~self._with_copies(held)[among]]

    def _with_copies(self, rows: np.ndarray) -> np.ndarray:
        """A file that is sent again with a few edits brings copies of rows. A copy is not an unseen row."""
        contents = self.snapshot.contents
        return is_among(contents, contents[rows]) if self.copies_matter else rows

    def _part(self, holdout: np.ndarray, among: np.ndarray | None = None) -> str:
        among = self.everything if among is None else among
        times = self.examples.times
        by_time = times is not None and np.ptp(times[among]) > 0
        return f"{'the latest' if by_time else 'a random'} {len(holdout) / len(among):.0%}"


def _rows_are_distinctive(snapshot: Snapshot) -> bool:
    """Where equal rows are rare within a batch, equal rows are copies; elsewhere they are just data."""
    in_batch = np.sort(snapshot.contents + (snapshot.row_ids >> ROW_BITS).astype(np.uint64))
    return 1 + int(np.count_nonzero(np.diff(in_batch))) > _DISTINCTIVE * len(in_batch)
