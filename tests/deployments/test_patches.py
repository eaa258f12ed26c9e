"""A change in Prefect's internals gives a warning, and stops nothing."""

import asyncio
import importlib
import inspect
from datetime import UTC, datetime

import pytest

from regrow.deployments import adhoc, patches
from tests.projects import churners

INTERNALS = [
    (patches.bypass_proxies_for_loopback.__wrapped__, "client.base", "PrefectHttpxSyncClient"),
    (patches.flush_logs_and_events, "events.worker", "EventsWorker"),
    (patches.validate_with_cronsim, "client.schemas.schedules", "validate_cron_string"),
    (patches.schedule_with_cronsim, "server.schemas.schedules", "CronSchedule"),
    (patches.use_bundled_views, "server.api.collections", "KNOWN_VIEWS"),
    (patches.delete_old_runs, "server.database", "provide_database_interface"),
]


@pytest.mark.parametrize(("patch", "module", "name"), INTERNALS, ids=[name for *_, name in INTERNALS])
def test_a_renamed_internal_gives_a_warning(patch, module, name, monkeypatch, caplog):
    importlib.import_module("regrow.flows")  # turns Prefect's analytics off
    monkeypatch.delattr(importlib.import_module(f"prefect.{module}"), name)
    if inspect.iscoroutine(result := patch()):
        asyncio.run(result)
    assert name in caplog.text


def test_a_scheduler_with_other_arguments_keeps_its_own_dates(monkeypatch, caplog):
    importlib.import_module("regrow.flows")
    from prefect.server.schemas.schedules import CronSchedule

    monkeypatch.setattr(CronSchedule, "_get_dates_generator", lambda self, **options: ["its own"])
    patches.schedule_with_cronsim()
    dates, start = CronSchedule(cron="0 3-3 * * *")._get_dates_generator, datetime(2025, 1, 1, tzinfo=UTC)
    assert list(dates(n=2, start=start, end=None)) == [start.replace(day=day, hour=3) for day in (1, 2)]
    assert dates(limit=2, start=start) == ["its own"]
    assert "by its own rules" in caplog.text


def test_training_goes_on_without_the_internals(folder, prefect, monkeypatch):
    importlib.import_module("regrow.flows.retrain")
    monkeypatch.delattr("prefect.events.worker.EventsWorker")
    monkeypatch.setattr(adhoc, "_defaults", None)
    result = folder.start(churners(300)).invoke("train")
    assert "v1 promoted" in result.stdout
    assert result.stderr.count("this version of Prefect") == 2


def test_without_pause_runs_its_block_if_the_context_lacks_the_field(monkeypatch):
    from regrow.tasks import base

    context = object()
    monkeypatch.setattr(base.FlowRunContext, "get", lambda: context)
    with base.without_pause():
        inside = base.FlowRunContext.get()
    assert inside is context
