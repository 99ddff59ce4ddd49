"""The x-tierwise headers of a response."""

from tierwise.common import unsaved
from tierwise.server.report.record import Record


def own_headers(record: Record) -> list[tuple[bytes, bytes]]:
    progress = record.progress
    assert progress
    fields: dict[str, object] = {"action": progress.action, "retry": ",".join(progress.retried)}
    fields["fallback"] = ",".join(record.fallbacks)
    decision = progress.decision
    if decision:
        fields["conversation"] = progress.conversation
        fields["tokens-received"] = decision.tokens_received
        fields["tokens-sent"] = decision.tokens_planned
        fields["reason"] = decision.reason
        fields["stopped"] = decision.stopped
        if progress.policy.mode != "on":
            fields["tokens-sent"] = decision.tokens_received
            fields["tokens-planned"] = decision.tokens_planned
    own = [(f"x-tierwise-{name}".encode(), str(value).encode()) for name, value in fields.items() if value]
    return own + unsaved.headers(progress.unsaved)
