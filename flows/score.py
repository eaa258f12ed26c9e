"""The batch scoring flow."""

from prefect import flow

from regrow.errors import DataError, SpecError
from regrow.flows.ingesting import ingest_all
from regrow.pipeline.ingest.intake import Intake
from regrow.spec.serving import require_output_pattern
from regrow.storage.project import Project
from regrow.storage.registry.versions import load_model
from regrow.tasks import scoring
from regrow.tasks.base import name_flow_run, project_name, tidy
from regrow.tasks.notices import notify_on_failure


@flow(name="score", flow_run_name=project_name, persist_result=False, retries=0)
def score(
    project: str,
    source: str | None = None,
    output: str | None = None,
    version: str | None = None,
    again: bool = False,
) -> list[str]:
    """Score each file that has not been scored yet. A file that looks broken fails the run.

    Waiting events are ingested first. A project that is made from a log needs no source: it scores every entity.

    Args:
        project: The folder that holds regrow.toml.
        source: A file, folder or glob, in place of the spec's score_source.
        output: Where scores go, in place of score_output. It may hold {date}, {time}, {name} and {version}.
        version: A version such as v3, in place of the champion.
        again: If nothing is new, score the newest file again.
    """
    here = Project(project)
    with notify_on_failure(here.folder):
        source, output = source or here.spec.schedule.score_source, output or here.spec.schedule.score_output
        if not source and here.spec.within is None:
            raise SpecError(
                f"Give a source to score, or set score_source under [schedule] in {here.spec_path}."
            )
        require_output_pattern(output)
        with here.lock("score", "Waiting for another scoring of this project to end"):
            tidy(here)
            if here.schema.events:
                ingest_all(Intake(here), None, only_events=True)
            if not source:
                return scoring.score_entities(here, version or None, output, again=again)
            if not (files := scoring.find_files(here, source, again=again)):
                name_flow_run("(nothing new)")
                scoring.report_nothing_new(here, source)
                return []
            model, written, errors = load_model(here, version or None), [], []
            name_flow_run(model.version)
            for file in files:  # a bad file fails the run, but only after the good ones are scored
                try:
                    written.append(scoring.score_file(here, model, file, output))
                except DataError as error:
                    errors.append(error)
        if errors:
            raise errors[0]
        return written
