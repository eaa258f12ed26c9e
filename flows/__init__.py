"""Prefect flows: order and branching only."""

import regrow.tasks  # noqa: F401 (turns Prefect's analytics off before a flow imports Prefect)
