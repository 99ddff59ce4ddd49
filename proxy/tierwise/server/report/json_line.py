"""A request's line in a log that programs read. Every request has exactly one."""

import logging

from tierwise.server.report.facts import facts, route
from tierwise.server.report.record import Record

log = logging.getLogger("tierwise")

_LEVELS = {"refused": logging.WARNING, "upstream_error": logging.WARNING, "failed": logging.ERROR}


def write(record: Record, trace_id: str | None) -> None:
    client = record.client
    fields: dict[str, object] = {"method": client.method, "route": route(client.path)}
    if client.status:
        fields["status"] = client.status
    fields |= facts(record)
    if trace_id:
        fields["trace_id"] = trace_id
    log.log(_LEVELS.get(record.outcome, logging.INFO), "request", extra=fields)
