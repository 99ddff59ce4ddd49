"""Says aloud that a request went on without something of ours."""

import logging

from tierwise.archive.databases.database import StoreError
from tierwise.common.metrics import Metrics

log = logging.getLogger("tierwise")


def report_failure(metrics: Metrics, stage: str, error: Exception) -> None:
    if isinstance(error, StoreError):
        stage = "store" if stage == "plan" else stage
        log.error("fail-open (%s): %s", stage, error)
    else:
        log.error("fail-open (%s): a fault in Tierwise; please report it", stage, exc_info=error)
    metrics.fail_opens.labels(stage).inc()
