# regrow's flows on a team's own Prefect server, in place of `regrow serve`. Edit the project's name and folder
# and the schedules ([schedule]'s cron lines are not read here). Then, with PREFECT_API_URL set:
#   prefect work-pool create regrow --type process
#   prefect deploy --all
#   prefect worker start --pool regrow    # where regrow is installed, with the folder on a local disk
name: regrow

definitions:
  project: &project
    # The three deployments share this name: that is how monitoring finds the retrain to ask for.
    name: churn
    parameters:
      project: /srv/churn
    work_pool:
      name: regrow
      job_variables:
        env:
          DO_NOT_TRACK: "1"
    # Missed runs, and those that come due during a long one, are dropped instead of piling up.
    concurrency_limit:
      limit: 1
      collision_strategy: CANCEL_NEW

# The flows are installed with regrow, so there is no code to fetch.
pull:
  - prefect.deployments.steps.set_working_directory:
      directory: /

deployments:
  - <<: *project
    entrypoint: regrow.flows.retrain.retrain
    schedules:
      - cron: "0 3 * * *"
        timezone: UTC
  - <<: *project
    entrypoint: regrow.flows.score.score
    schedules:
      - cron: "0 6 * * *"
        timezone: UTC
  - <<: *project
    entrypoint: regrow.flows.monitor.monitor
    schedules:
      - cron: "0 7 * * *"
        timezone: UTC
