"""Setting up a fair contest: the rows a challenger learns from, those it is judged on, and whom it faces."""

from dataclasses import dataclass, replace

import numpy as np

from regrow.datasets.copies import last_copies, last_equal
from regrow.datasets.splits import cut_holdout
from regrow.evaluate.label_checks.earlier_rows import Past
from regrow.pipeline.retrain.earlier_versions import EarlierVersion, obstacle
from regrow.score.bundle import Bundle, DamagedVersionError
from regrow.storage.project import Project
from regrow.storage.registry.state import RegistryState
from regrow.storage.store.database import ROW_BITS
from regrow.storage.store.earlier_snapshots import name_at, past_of
from regrow.storage.store.snapshot import Snapshot

_FEW_FAIR_ROWS = 1000
_DISTINCTIVE = 0.9


@dataclass(frozen=True, eq=False)
class HoldoutPlan:
    """Rows are positions in the snapshot."""

    learn: np.ndarray
    holdout: np.ndarray
    final: np.ndarray
    """What a winner is refitted on."""
    description: str
    """The holdout, in words."""
    incumbent: str | None
    """The champion's name, whether or not it can be compared."""
    past: Past
    """What today's rows are checked against: the champion's rows or, with no champion, the first batch."""
    new: np.ndarray
    """The rows that the past does not have, with one of each set of copies."""
    champion: EarlierVersion | None = None
    anchor: EarlierVersion | None = None
    fair: np.ndarray | None = None
    """All rows that are new to the champion, if the holdout is cut from them."""
    why_first: str | None = None
    """Why there is a champion but no comparison with it."""
    blocked: str | None = None
    """Why the challenger cannot be promoted, however it scores."""


def plan_contest(project: Project, snapshot: Snapshot, registry: RegistryState) -> HoldoutPlan:
    planner = _Planner(project, snapshot, registry)
    if (champion := planner.champion) is None:
        return planner.first(registry.champion and f"The champion {registry.champion} is damaged")
    undone = [veteran for version in registry.rolled_back if (veteran := planner.veteran(version))]
    twin = next((v for v in undone if v.is_of(snapshot)), None)
    if twin:
        return planner.first(
            blocked=f"{twin.name} was rolled back, and nothing is new since, so {champion.name} stays."
        )
    if why := obstacle(champion.bundle, project.schema):
        return planner.first(why)
    anchor = (
        planner.veteran(registry.anchor) if registry.anchor and registry.anchor != champion.name else None
    )
    if anchor and obstacle(anchor.bundle, project.schema):
        anchor = None

    fair = planner.unseen_by(champion, *undone)
    is_few = len(fair) < min(len(champion.saved_rows), _FEW_FAIR_ROWS)
    backfill = planner.before_holdout(fair, champion)
    if len(fair) > len(backfill) and not (is_few and planner.setting_changed()):
        return planner.on_fair_rows(fair[~np.isin(fair, backfill)], champion, anchor)
    if champion.bundle.evaluation is None:
        return planner.first(
            blocked=f"No labelled rows are newer than {champion.name}, so there is nothing fair to compare on."
        )
    if why := champion.stale_holdout(project.schema):
        return planner.first(why)
    return planner.on_saved_holdout(backfill, champion, anchor)


class _Planner:
    """Of each set of copies, one row stands for all in a holdout, and none is then learned from."""

    def __init__(self, project: Project, snapshot: Snapshot, registry: RegistryState) -> None:
        self.project, self.snapshot, self.registry, self.dataset = (
            project,
            snapshot,
            registry,
            snapshot.dataset,
        )
        self.everything = np.arange(len(self.dataset))
        self.last = last_copies(self.dataset)
        if (
            (self.last == self.everything).all()
            and not project.schema.key
            and _repeats_across_batches(snapshot)
        ):
            self.last = last_equal(snapshot.contents)  # a column that is no feature may tell copies too
        self.is_last = self.last == self.everything
        self.champion = self.veteran(registry.champion) if registry.champion else None

    def veteran(self, version: str) -> EarlierVersion | None:
        try:
            return EarlierVersion(self.project, Bundle(self.project.versions / version), self.snapshot)
        except DamagedVersionError:
            return None

    def unseen_by(self, *veterans: EarlierVersion) -> np.ndarray:
        seen = np.logical_or.reduce([veteran.seen for veteran in veterans])
        return np.flatnonzero(self.is_last & ~self._with_copies(seen))

    def setting_changed(self) -> bool:
        """Whether the spec was edited, or a batch retracted, since the last retrain."""
        last = self.registry.last_trained
        return bool(
            last and (last.spec != self.snapshot.name.spec or last.retracted != self.snapshot.retracted)
        )

    def before_holdout(self, rows: np.ndarray, champion: EarlierVersion) -> np.ndarray:
        """Older history, from a backfill or a wider window, is for learning: a holdout is never in the past."""
        times = self.dataset.times
        if times is None or not len(champion.saved_rows):
            return rows[:0]
        return rows[times[rows] < times[champion.saved_rows].min()]

    def first(self, why: str | None = None, blocked: str | None = None) -> HoldoutPlan:
        holdout, part = self._cut(np.flatnonzero(self.is_last), self.project.spec.holdout)
        contest = self._contest(holdout, self.everything, f"{part} of the rows")
        return replace(contest, why_first=why, blocked=blocked)

    def on_fair_rows(
        self, fair: np.ndarray, champion: EarlierVersion, anchor: EarlierVersion | None
    ) -> HoldoutPlan:
        candidates, groups = fair, self.dataset.groups
        if groups is not None and (self.dataset.times is None or self.dataset.task == "ranking"):
            # Where most new rows join known groups, both models have seen those groups, which is fair too.
            strangers = fair[~np.isin(groups[fair], groups[champion.seen])]
            candidates = strangers if len(strangers) >= len(fair) / 2 else fair
        holdout, part = self._cut(candidates, 0.5)
        contest = self._contest(
            holdout, self.everything, f"{part} of the rows that are new to {champion.name}"
        )
        return replace(contest, champion=champion, anchor=anchor, fair=fair)

    def on_saved_holdout(
        self, backfill: np.ndarray, champion: EarlierVersion, anchor: EarlierVersion | None
    ) -> HoldoutPlan:
        """Newer rows stay out, since they may lie in the holdout's future. They remain fair for later."""
        saved = champion.saved_rows
        holdout = saved[np.sort(np.unique(self.last[saved], return_index=True)[1])]
        is_usable = champion.seen.copy()
        is_usable[backfill] = is_usable[holdout] = True
        usable = np.flatnonzero(self._with_copies(is_usable))
        contest = self._contest(holdout, usable, f"the rows that {champion.name} was judged on")
        return replace(contest, champion=champion, anchor=anchor)

    def _contest(self, holdout: np.ndarray, usable: np.ndarray, description: str) -> HoldoutPlan:
        learn, past = usable[~self._with_copies(holdout)[usable]], self._past()
        # A copy of an earlier row is that row again, perhaps with a corrected label.
        of_copies = np.full(len(self.last), -1)
        np.maximum.at(of_copies, self.last, past.places)
        past = replace(past, places=np.where(past.places < 0, of_copies[self.last], past.places))
        new = np.flatnonzero(self.is_last & (past.places < 0))
        return HoldoutPlan(learn, holdout, usable, description, self.registry.champion, past, new)

    def _past(self) -> Past:
        if self.champion:
            return self.champion.past
        if self.registry.champion:
            then = name_at(self.project, self.snapshot, self.registry.entry().created)
            return past_of(self.project, self.snapshot, then)
        batches = self.snapshot.row_ids >> ROW_BITS
        return Past.unchanged(self.dataset, batches == batches.min())

    def _cut(self, among: np.ndarray, share: float) -> tuple[np.ndarray, str]:
        """A holdout, and in words what part of these rows it is."""
        rows = self.dataset.without_columns().take(among)
        holdout = among[cut_holdout(rows, share, self.project.spec.learn.seed)[1]]
        by_time = rows.times is not None and np.ptp(rows.times) > 0
        return holdout, f"{'the latest' if by_time else 'a random'} {len(holdout) / len(among):.0%}"

    def _with_copies(self, rows: np.ndarray) -> np.ndarray:
        """A mask of these rows and their copies."""
        marked = np.zeros(len(self.last), bool)
        marked[self.last[rows]] = True
        return marked[self.last]


def _repeats_across_batches(snapshot: Snapshot) -> bool:
    """Where equal rows are rare within a batch, those of different batches are copies."""
    if np.diff(np.sort(snapshot.contents)).all():
        return False
    in_batch = np.sort(snapshot.contents + (snapshot.row_ids >> ROW_BITS).astype(np.uint64))
    return 1 + int(np.count_nonzero(np.diff(in_batch))) > _DISTINCTIVE * len(in_batch)
