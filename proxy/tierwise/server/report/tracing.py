"""Turns spans on if the standard OTEL_* variables ask for them.

What we can't do gets a warning and no refusal to start, since the variables may be meant for another program.
"""

import logging
import os
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from tierwise.server.report.spans import Spans

log = logging.getLogger("tierwise")


def spans_if_asked() -> "Spans | None":
    exporters = [name.strip() for name in _variable("TRACES_EXPORTER").split(",") if name]
    has_endpoint = bool(_of_otlp("ENDPOINT"))
    if _variable("SDK_DISABLED") == "true" or "none" in exporters or not (exporters or has_endpoint):
        return None
    if exporters and "otlp" not in exporters:
        log.warning("No spans are sent, since OTEL_TRACES_EXPORTER doesn't name otlp, the only exporter here.")
        return None
    if _of_otlp("PROTOCOL") not in ("", "http/protobuf"):
        log.warning("No spans are sent: set OTEL_EXPORTER_OTLP_TRACES_PROTOCOL to http/protobuf, the only one here.")
        return None
    try:
        from tierwise.server.report.spans import Spans

        return Spans()
    except ImportError:
        log.warning("OTEL_* variables ask for spans, but none are sent without the extra: pip install 'tierwise[otel]'")
    except (ValueError, RuntimeError) as error:
        log.warning("No spans are sent, since an OTEL_* variable can't be used: %s", str(error))
    return None


def _of_otlp(name: str) -> str:
    return _variable(f"EXPORTER_OTLP_TRACES_{name}") or _variable(f"EXPORTER_OTLP_{name}")


def _variable(name: str) -> str:
    return os.environ.get(f"OTEL_{name}", "").strip().lower()
