"""The stage that saves a trained model as a version, and makes it the champion if the gate and the user allow."""

from collections.abc import Sequence
from dataclasses import replace
from importlib.metadata import version as installed

import msgspec
import numpy as np
import pyarrow as pa
from msgspec import structs

from regrow.checks.profile import profile
from regrow.clock import now
from regrow.evaluate.verdicts import Reason, Verdict
from regrow.pipeline.retrain.history import schema_with_history, with_paces
from regrow.pipeline.retrain.results import Baselines, Evaluated, Ingested, Registered, Split, Trained
from regrow.report.stats.facts import gather_facts
from regrow.score.bundle import holdout_table
from regrow.score.documents import Evaluation, Lineage, Metadata
from regrow.storage.project import Project
from regrow.storage.records import set_alert
from regrow.storage.redaction import redacted
from regrow.storage.registry.state import RegistryState, editing_registry
from regrow.storage.registry.versions import add_version, trained_entry
from regrow.storage.store.database import opened
from regrow.tables.names import match_columns


def report_facts(project: Project, split: Split, trained: Trained, threads: int | None) -> str:
    """As JSON text, because a version's other documents give each number a line, and these are many."""
    schema = schema_with_history(project, split, trained.scorer.preprocessing.encoder.inputs)
    dataset = split.snapshot.dataset
    dataset = replace(dataset, columns=dataset.columns.select(schema.features))
    facts = gather_facts(dataset, split.holdout, trained.predictions, trained.scorer, schema, threads)
    return msgspec.json.encode(facts).decode()


def register(
    project: Project,
    ingested: Sequence[Ingested],
    split: Split,
    baselines: Baselines,
    trained: Trained,
    evaluated: Evaluated,
    facts: str | None,
    warnings: Sequence[str],
) -> Registered:
    summary, plan = trained.learner.summary(split.holdout), split.plan
    results = [*ingested, split, baselines, trained, evaluated]
    notes = (*(note for result in results for note in result.notes), *summary.notes)
    evaluation = Evaluation(
        metric=project.metric.name,
        higher_is_better=project.metric.higher_is_better,
        score=evaluated.score,
        baselines=evaluated.baseline_scores,
        verdict=evaluated.verdict,
        holdout=plan.description,
        holdout_rows=len(plan.holdout),
        training_rows=len(plan.training),
        final_rows=len(trained.rows),
        learning=summary,
        warnings=(*(warning for result in results for warning in result.warnings), *warnings),
        notes=tuple(redacted(project, note) for note in notes),
        ingested=tuple(batch.receipt.sentence() for batch in ingested),
        checks=tuple(dict.fromkeys(check for batch in ingested for check in batch.checks)),
        unlisted=_unlisted_columns(project),
        outlook=evaluated.outlook,
        flagged=int(np.sum(trained.predictions >= summary.threshold))
        if split.holdout.task == "binary"
        else None,
    )
    files = _files(project, split, trained) | ({"report.json": facts} if facts else {})
    lineage = _lineage(split, trained)
    with editing_registry(project) as registry:
        verdict = _final_verdict(project, registry, evaluated.verdict, plan.champion_name)
        if set(project.schema.segments) & set(project.schema.key):  # `forget` could not take the key back
            alert = verdict.alert and redacted(project, verdict.alert)
            verdict = structs.replace(verdict, reason=redacted(project, verdict.reason), alert=alert)
        evaluation = structs.replace(evaluation, verdict=verdict)
        version = add_version(
            project, registry, {**files, "metrics.json": evaluation, "lineage.json": lineage}
        )
        if verdict.decision == "promoted":
            registry.make_champion(version, outright=verdict.outright, ends_rollback=bool(plan.new_rows))
        entry = trained_entry(version, now(), evaluation, lineage)
        registry.versions.append(structs.replace(entry, retracted=split.snapshot.retracted))
        registry.log(verdict.decision, version, verdict.reason, "gate", verdict.code)
    set_alert(project, "labels", verdict.alert)
    baselines.trial_log.clear()
    return Registered(version, evaluation, warnings=evaluation.warnings, notes=notes)


def _final_verdict(
    project: Project, registry: RegistryState, verdict: Verdict, champion: str | None
) -> Verdict:
    """A model that passed the gate against this `champion` may still have to wait."""
    if verdict.decision != "promoted":
        return verdict
    if registry.champion != champion:
        code, why = Reason("champion_changed", f"{registry.champion} became the champion meanwhile")
    elif registry.pinned:
        code, why = Reason("pinned", f"{registry.champion} is pinned")
    elif project.spec.gate.promotion == "manual":
        code, why = Reason("manual_promotion", "promotion is manual")
    else:
        return verdict
    reason = f"{verdict.reason.rstrip('.')}, but {why}, so it waits for `regrow promote {registry.next_version()}`."
    return structs.replace(verdict, decision="undecided", reason=reason, code=code)


def _lineage(split: Split, trained: Trained) -> Lineage:
    snapshot, times = split.snapshot, split.snapshot.dataset.times
    return Lineage(
        snapshot=snapshot.name,
        fingerprint=snapshot.fingerprint,
        first_time=None if times is None else float(times[trained.rows].min()),
        last_time=None if times is None else float(times[trained.rows].max()),
        champion=split.plan.champion_name,
        spoilt_batches=split.plan.spoilt_batches,
        libraries={name: installed(name) for name in ("regrow", "lightgbm")},
    )


def _files(project: Project, split: Split, trained: Trained) -> dict[str, object]:
    snapshot, scorer, folds = split.snapshot, trained.scorer, trained.learner.out_of_fold
    inputs = scorer.preprocessing.encoder.inputs
    schema = with_paces(schema_with_history(project, split, inputs), snapshot.dataset, inputs)
    holdout_ids = snapshot.row_ids[split.plan.holdout]
    out_of_fold = holdout_table(folds.ids, folds.target, folds.predictions)
    return {
        "model.txt": scorer.model_text,
        "model.json": Metadata(schema, scorer.preprocessing, trained.kernel_agrees),
        "trials.json": trained.learner.trials,
        "profile.json": profile(snapshot.dataset.columns.select(inputs), snapshot.dataset.words),
        "rows.parquet": pa.table({"row_id": np.sort(snapshot.row_ids[trained.rows])}),
        "holdout.parquet": holdout_table(holdout_ids, split.holdout.target, trained.predictions),
        "folds.parquet": out_of_fold.append_column("fold", pa.array(folds.folds)),
        "regrow.toml": project.spec_text,
    }


def _unlisted_columns(project: Project) -> tuple[str, ...]:
    """Those that stored batches have, and the spec does not."""
    with opened(project) as database:
        used = database.run("""
            SELECT names FROM layouts WHERE layout IN (SELECT layout FROM batches WHERE NOT retracted)
            ORDER BY layout
        """)
    found = []
    for (names,) in used:
        listed = set(match_columns(project.schema.types, names).values())
        found += [name for name in names if name not in listed]
    return tuple(dict.fromkeys(found))
