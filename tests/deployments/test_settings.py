"""[schedule] and [notify], and the names of deployments."""

from datetime import UTC, datetime

import pytest

from regrow.deployments.schedules import deployment_names
from regrow.errors import SpecError
from regrow.spec.loading import parse_spec
from regrow.spec.serving import ScheduleSettings
from regrow.storage.project import Project
from regrow.tasks.artifacts import artifact_key

SPEC = 'target = "y"\ntask = "regression"\n[columns]\nnumber = ["x", "y"]\n'


@pytest.mark.parametrize(
    ("lines", "said"),
    [
        ('[schedule]\nretrain = "nightly"', "retrain is 'nightly', which is not a cron line"),
        ('[schedule]\nmonitor = "0 25 * * *"', "bad hour"),
        ('[schedule]\nretrain = "0 0 30 2 *"', "bad day-of-month"),
        ('[schedule]\nretrain = "0 0 3 * * *"', "five fields"),
        ('[schedule]\ntime_zone = "Europe/Pariss"', "Did you mean 'Europe/Paris'"),
        ('[schedule]\ntime_zone = "Europe"', "is unknown"),
        ('[schedule]\nscore = "0 6 * * *"', "Add score_source"),
        ('[schedule]\nscore_output = "{day}.csv"', "has '{day}'"),
        ('[schedule]\nscore_output = "scores/"', "must end in .csv"),
        ('[notify]\nwebhook_env = "https://example.org/s3cret"', "name of an environment variable"),
        ("[retention]\nversions = 0", "retention.versions"),
    ],
)
def test_a_bad_setting_is_refused_when_the_spec_is_read(lines, said):
    with pytest.raises(SpecError) as refusal:
        parse_spec(SPEC + lines)
    assert said in str(refusal.value)
    assert "s3cret" not in str(refusal.value)


def test_a_time_in_the_repeated_hour_of_autumn_is_due_once():
    second_0210 = datetime(2025, 10, 26, 1, 10, tzinfo=UTC)
    schedule = ScheduleSettings(retrain="30 2 * * *", time_zone="Europe/Paris")
    assert schedule.next_due("retrain", second_0210) == datetime(2025, 10, 27, 1, 30, tzinfo=UTC)


def test_projects_with_one_name_do_not_collide():
    projects = [
        Project(path) for path in ("/a/eu/churn", "/b/eu/churn", "/us/churn", "/r&d", "/顧客", "/売上")
    ]
    names = deployment_names(projects)
    assert names[2:] == ["us-churn", "r-d", "顧客", "売上"]
    assert len(set(names)) == len({artifact_key(project, "verdict") for project in projects}) == len(projects)
