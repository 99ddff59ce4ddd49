"""Which of the routes that we only relay have a model write an answer, so that a user would expect savings."""

import re

from tierwise_core.common.unsaved import Unsaved

# The first match counts. Embeddings, rankings, media and counts of tokens have no history to shorten.
_ROUTES: dict[str, Unsaved | None] = {
    r"(?i)/models?/[^/]*(embed|rerank|stability\.|image|canvas|reel|count-tokens)": None,
    r"/interactions$": "interactions",
    r"(?<!/chat)/completions$|/(complete|completion|infill)$": "completions",
    r"/(batches|batchPredictionJobs|model-invocation-job)$|:batchGenerateContent$": "batch",
    r"/api/(chat|generate)$": "ollama",
    r"anthropic\.claude-[^/]*/invoke(-with-response-stream)?$": "unreadable",
    r"/model/.+/invoke(-with-response-stream)?$": "other_vendor",
    r"/publishers/(?!anthropic/)[^/]+/models/[^/]+:(rawPredict|streamRawPredict)$": "other_vendor",
    r"/threads/([^/]+/)?runs$|/submit_tool_outputs$": "thread",
    r"/(chat|chat/completions|responses|converse|converse-stream)$|(?<!/threads)/[^/]+/messages$": "other_api",
    r":(generateContent|streamGenerateContent|rawPredict|streamRawPredict)$": "other_api",
}
_PATTERNS = {re.compile(pattern): reason for pattern, reason in _ROUTES.items()}
_LONGEST_PATH = 4096  # twice the longest name of a model at AWS


def why_unsaved(method: str, path: str) -> Unsaved | None:
    if method != "POST":
        return None
    end = path.removesuffix("/")[-_LONGEST_PATH:]
    for pattern, reason in _PATTERNS.items():
        if pattern.search(end):
            return reason
    return None


def why_refused(websocket_path: str) -> Unsaved:
    return "gemini_live" if "BidiGenerate" in websocket_path else "websocket"
