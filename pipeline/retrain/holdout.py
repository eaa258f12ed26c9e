"""Chooses the training rows, the holdout, and the versions that a challenger is compared with."""

from dataclasses import dataclass, replace

import numpy as np

from regrow.datasets.copies import last_copies, last_equal
from regrow.datasets.holdouts import (
    apart_from,
    held_out_from,
    next_period,
    start_with_enough_cases,
    too_little_history,
)
from regrow.datasets.periods import latest_believable, periods_of
from regrow.datasets.splits import boundary, cut_holdout, split_times
from regrow.errors import DataError
from regrow.evaluate.label_checks.earlier_rows import Past
from regrow.evaluate.label_checks.new_labels import LEAST_ROWS
from regrow.evaluate.verdicts import Reason
from regrow.figures import percent
from regrow.pipeline.retrain.earlier_versions import EarlierVersion, obstacle
from regrow.score.bundle import Bundle, DamagedVersionError
from regrow.storage.project import Project
from regrow.storage.registry.state import Entry, RegistryState
from regrow.storage.store.database import ROW_BITS
from regrow.storage.store.earlier_snapshots import name_at, past_of
from regrow.storage.store.snapshot import Snapshot

_FEW_NEW_ROWS = 1000
_DISTINCTIVE = 0.9
_FEWEST_TRAINING_ROWS = 10


@dataclass(frozen=True, eq=False)
class HoldoutPlan:
    """Rows are positions in the snapshot."""

    training: np.ndarray
    holdout: np.ndarray
    refit: np.ndarray
    """What a winner is refitted on."""
    description: str
    """The holdout, in words."""
    champion_name: str | None
    """The champion's name, whether or not it can be compared."""
    past: Past
    """What today's rows are checked against: the champion's rows or, without those, the first batch."""
    new: np.ndarray
    """The rows that the past does not have, with one of each set of copies."""
    champion: EarlierVersion | None = None
    anchor: EarlierVersion | None = None
    new_rows: int = 0
    """How many rows are new to the champion, if the holdout is cut from them."""
    why_not_champion: str | None = None
    """Why there is a champion but no comparison with it."""
    objection: Reason | None = None
    """Why the challenger cannot be promoted, however it scores."""
    champion_is_ahead: bool = False
    """It has trained on rows of the holdout's gap, periods or groups, so its recipe is fitted again without them."""
    period: float | None = None
    """How long the next period is taken to be, if the holdout is later than the training rows."""
    spoilt_batches: tuple[int, ...] = ()
    alert: str | None = None


def plan_holdout(
    project: Project, snapshot: Snapshot, registry: RegistryState, spoilt: np.ndarray | None = None
) -> HoldoutPlan:
    """The `spoilt` rows are left out of everything."""
    planner = _Planner(project, snapshot, registry, spoilt)
    if (champion := planner.champion) is None:
        return planner.first(registry.champion and f"The champion {registry.champion} is damaged")
    plan = _plan_against(champion, planner)
    rolled_back = [entry for entry in registry.versions if entry.version in registry.rolled_back]
    alike = [entry.version for entry in rolled_back if not planner.setting_changed(entry)]
    if alike and not plan.new_rows:
        why = plan.why_not_champion or "No labelled rows are new since then"
        sentence = f"{alike[-1]} was rolled back, and the spec is unchanged. {why}, so {champion.name} stays."
        return replace(plan, objection=Reason("rolled_back", sentence))
    return plan


def _plan_against(champion: EarlierVersion, planner: _Planner) -> HoldoutPlan:
    registry, schema = planner.registry, planner.project.schema
    if why := obstacle(champion.bundle, schema):
        return planner.first(why)
    anchor = planner.load(registry.anchor) if registry.anchor and registry.anchor != champion.name else None
    if anchor and obstacle(anchor.bundle, schema):
        anchor = None

    new_rows = planner.new_to(champion, *filter(None, map(planner.load, registry.rolled_back)))
    is_few = len(new_rows) < min(len(champion.saved_rows), _FEW_NEW_ROWS)
    backfill = planner.before_holdout(new_rows, champion)
    if len(new_rows) > len(backfill) and not (is_few and planner.setting_changed(registry.last_trained)):
        return planner.on_new_rows(new_rows[~np.isin(new_rows, backfill)], champion, anchor)
    if champion.bundle.evaluation is None:
        sentence = f"No labelled rows are newer than {champion.name}, so there is no holdout to compare on."
        return replace(planner.first(None), objection=Reason("no_new_rows", sentence))
    if why := champion.stale_holdout(schema):
        return planner.first(why)
    return planner.on_saved_holdout(backfill, champion, anchor)


def deliveries_of(snapshot: Snapshot, registry: RegistryState) -> np.ndarray:
    """For each row, a number for its delivery: the batches that came between two retrains."""
    return np.searchsorted(
        sorted(entry.last_batch for entry in registry.versions), snapshot.row_ids >> ROW_BITS
    )


class _Planner:
    """Of each set of copies, one row stands for all in a holdout, and none is then trained on."""

    def __init__(
        self, project: Project, snapshot: Snapshot, registry: RegistryState, spoilt: np.ndarray | None
    ) -> None:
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
        self.counts = (self.last == self.everything) & self.dataset.has_weight()
        """Whether a row can be in a holdout, and in the data checks."""
        self.is_sound = np.ones(len(self.dataset), bool) if spoilt is None else ~self._with_copies(spoilt)
        self.counts &= self.is_sound
        self.times = split_times(self.dataset)
        self.champion = self.load(registry.champion) if registry.champion else None

    def load(self, version: str) -> EarlierVersion | None:
        try:
            return EarlierVersion(self.project, Bundle(self.project.versions / version), self.snapshot)
        except DamagedVersionError:
            return None

    def new_to(self, *versions: EarlierVersion) -> np.ndarray:
        trained_on = np.logical_or.reduce([version.trained_on for version in versions])
        return np.flatnonzero(self.counts & ~self._with_copies(trained_on))

    def setting_changed(self, since: Entry | None) -> bool:
        """Whether the spec was edited, or a batch retracted, since this version was trained."""
        return bool(
            since and (since.spec, since.retracted) != (self.snapshot.name.spec, self.snapshot.retracted)
        )

    def before_holdout(self, rows: np.ndarray, champion: EarlierVersion) -> np.ndarray:
        """Older history, from a backfill or a wider window, is for training: a holdout is never in the past."""
        times = self.dataset.times
        if times is None or not len(champion.saved_rows):
            return rows[:0]
        return rows[times[rows] < times[champion.saved_rows].min()]

    def first(self, why: str | None) -> HoldoutPlan:
        counted = np.flatnonzero(self.counts)
        holdout = self._cut(counted, self.project.spec.holdout)
        return replace(
            self._plan(holdout, self.everything, self._part(holdout, counted)), why_not_champion=why
        )

    def on_new_rows(
        self, new_rows: np.ndarray, champion: EarlierVersion, anchor: EarlierVersion | None
    ) -> HoldoutPlan:
        if (times := self.times) is None:
            holdout, among = self._drawn(new_rows, champion)
        elif len(among := new_rows if champion.has_recipe else self._past_the_gap(times, new_rows, champion)):
            holdout = self._latest(times, among, may_reach_back=champion.has_recipe)
        else:
            sentence = f"No labelled rows are past the gap after those of {champion.name}, so it stays."
            return replace(self.first(None), objection=Reason("no_new_rows", sentence))
        description = f"{self._part(holdout, among)} that are new to {champion.name}"
        if not np.isin(holdout, among).all():
            description = self._part(holdout, np.flatnonzero(self.counts))
        is_too_near = ~apart_from(self.dataset, holdout)
        return replace(
            self._plan(holdout, self.everything, description),
            champion=champion,
            anchor=None if anchor is None or (anchor.trained_on & is_too_near).any() else anchor,
            new_rows=len(new_rows),
            champion_is_ahead=champion.has_recipe and bool((champion.trained_on & is_too_near).any()),
        )

    def _drawn(self, new_rows: np.ndarray, champion: EarlierVersion) -> tuple[np.ndarray, np.ndarray]:
        """Half of the new rows, of new groups if most are. Also the rows that it is drawn from."""
        if (groups := self.dataset.groups) is not None:
            of_new_groups = new_rows[~np.isin(groups[new_rows], groups[champion.trained_on])]
            new_rows = of_new_groups if len(of_new_groups) >= len(new_rows) / 2 else new_rows
        return self._cut(new_rows, 0.5), new_rows

    def _past_the_gap(self, times: np.ndarray, new_rows: np.ndarray, champion: EarlierVersion) -> np.ndarray:
        last = champion.bundle.lineage.last_time
        if champion.bundle.evaluation and champion.trained_on.any():
            last = latest_believable(times[champion.trained_on])
        return new_rows if last is None else new_rows[self.dataset.gap.last_known(times[new_rows]) >= last]

    def _latest(self, times: np.ndarray, new_rows: np.ndarray, *, may_reach_back: bool) -> np.ndarray:
        """The periods of the later half of the new rows, and earlier ones if those are too few to decide."""
        spec, among, start = self.project.spec, new_rows, boundary(periods_of(times)[new_rows], 0.5)
        # Fewer new rows cannot be checked, and after a rollback only new rows can tell.
        if may_reach_back and len(new_rows) >= LEAST_ROWS and not self.registry.rolled_back:
            among = np.flatnonzero(self.counts)
            start = min(start, start_with_enough_cases(self.dataset, times, among, spec.holdout))
        return held_out_from(self.dataset, times, start, among, spec.learn.seed)

    def on_saved_holdout(
        self, backfill: np.ndarray, champion: EarlierVersion, anchor: EarlierVersion | None
    ) -> HoldoutPlan:
        """Newer rows stay out, since they may lie in the holdout's future. They stay new for later."""
        saved = champion.saved_rows
        holdout = saved[np.sort(np.unique(self.last[saved], return_index=True)[1])]
        is_usable = champion.trained_on.copy()
        is_usable[backfill] = is_usable[holdout] = True
        usable = np.flatnonzero(self._with_copies(is_usable))
        plan = self._plan(holdout, usable, f"the rows that {champion.name} was evaluated on")
        return replace(plan, champion=champion, anchor=anchor)

    def _plan(self, holdout: np.ndarray, usable: np.ndarray, description: str) -> HoldoutPlan:
        usable, dated = usable[self.is_sound[usable]], self.project.schema.dated
        others = usable[~self._with_copies(holdout)[usable]]
        training, past = others[apart_from(self.dataset, holdout)[others]], self._past()
        if len(training) < max(min(_FEWEST_TRAINING_ROWS, len(others)), 1):
            raise DataError(too_little_history(self.dataset, dated=dated))
        # A copy of an earlier row is that row again, perhaps with a corrected label.
        of_copies = np.full(len(self.last), -1)
        np.maximum.at(of_copies, self.last, past.earlier_positions)
        positions = np.where(past.earlier_positions < 0, of_copies[self.last], past.earlier_positions)
        had_weight = past.rows.has_weight()
        is_kept = self.dataset.has_weight() & np.isin(positions, np.flatnonzero(had_weight), kind="table")
        past = Past(past.rows, past.known[had_weight[past.known]], np.where(is_kept, positions, -1))
        new = np.flatnonzero(self.counts & ~is_kept)
        period = next_period(self.dataset, deliveries_of(self.snapshot, self.registry), holdout, dated=dated)
        return HoldoutPlan(
            training, holdout, usable, description, self.registry.champion, past, new, period=period
        )

    def _past(self) -> Past:
        batches = self.snapshot.row_ids >> ROW_BITS
        # The store may hold none of an adopted champion's rows.
        if self.champion and (len(self.champion.past.known) >= LEAST_ROWS or not np.ptp(batches)):
            return self.champion.past
        if self.registry.champion and not self.champion:
            then = name_at(self.project, self.snapshot, self.registry.entry().created)
            return past_of(self.project, self.snapshot, then)
        return Past.unchanged(self.dataset, batches == batches.min())

    def _cut(self, among: np.ndarray, share: float) -> np.ndarray:
        rows = self.dataset.without_columns().take(among)
        return among[cut_holdout(rows, share, self.project.spec.learn.seed)[1]]

    def _part(self, holdout: np.ndarray, among: np.ndarray) -> str:
        """In words, what part of these rows the holdout is."""
        if len(holdout) == len(among):
            return "all of the rows"
        kind = "a random" if self.times is None else "the latest"
        share = len(holdout) / len(among)
        return f"{kind} {percent(round(share, 2) or share)} of the rows"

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
