"""Show from llama.cpp's own cached-token counts that the prompt's prefix holds between rewrites."""

import argparse
import json
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path

from openai import OpenAI
from openai.lib.streaming.chat import ChatCompletionStreamState
from openai.types.chat import ChatCompletionMessage

from trials import rig
from trials.smollm import ensure_model

BUDGET = 2400
REPEATED_STREAMS = 20
# A prompt ends in a newline, which may merge with the answer's first characters into another token.
# The server also evaluates the last token of a repeated prompt again.
SEAM_TOKENS = 1
# The server has one slot, so a summary would push the conversation out of its cache.
NO_SUMMARIES = {"TIERWISE_SUMMARIES": "false"}

# The model is too small to call a tool until it has seen two calls.
EXAMPLE_LOGS = ["login", "search"]
LOGS_BEFORE_RESTART = ["billing", "orders", "mail", "cache", "upload", "reports", "queue"]
LOGS_AFTER_RESTART = ["backup", "export", "images", "users", "audit"]

READ_LOG = {
    "type": "function",
    "function": {
        "name": "read_log",
        "description": "Read the log of a service.",
        "parameters": {"type": "object", "properties": {"service": {"type": "string"}}, "required": ["service"]},
    },
}


@dataclass(frozen=True)
class Exchange:
    action: str
    prompt_tokens: int
    cached_tokens: int


class Conversation:
    """An agent that reads one log after another, and keeps the server's token counts for each request."""

    def __init__(self, *, streamed: bool) -> None:
        self.streamed = streamed
        self.exchanges: list[Exchange] = []
        self.calls_by_model = 0
        self.messages: list[dict] = [{"role": "system", "content": "You read logs for an engineer. Be brief."}]
        for service in EXAMPLE_LOGS:
            self._request_log(service)
            self._run_calls("", [_scripted_call(service)], lines=2)
            self.messages.append({"role": "assistant", "content": f"The {service} service is healthy."})

    def read_log(self, client: OpenAI, service: str) -> None:
        self._request_log(service)
        answer = self.ask(client, self.messages, max_tokens=48)
        calls = [_echo(call) for call in answer.tool_calls or [] if _is_json(call.function.arguments)]
        self.calls_by_model += bool(calls)
        self._run_calls(answer.content or "", calls or [_scripted_call(service)], lines=14)
        answer = self.ask(client, self.messages, max_tokens=16)
        self.messages.append({"role": "assistant", "content": answer.content or "Done."})

    def ask(self, client: OpenAI, messages: list[dict], *, max_tokens: int) -> ChatCompletionMessage:
        request = {"model": "smollm2", "messages": messages, "tools": [READ_LOG], "max_tokens": max_tokens}
        if self.streamed:
            request |= {"stream": True, "stream_options": {"include_usage": True}}
        response = client.chat.completions.with_raw_response.create(**request, temperature=0)
        completion = response.parse()
        if self.streamed:
            state = ChatCompletionStreamState()
            for chunk in completion:
                state.handle_chunk(chunk)
            completion = state.current_completion_snapshot
        usage = completion.usage
        exchange = Exchange(
            response.headers["x-tierwise-action"], usage.prompt_tokens, usage.prompt_tokens_details.cached_tokens
        )
        self.exchanges.append(exchange)
        row = f"{len(self.exchanges):7}  {exchange.action:9}  {exchange.prompt_tokens:6}  {exchange.cached_tokens:6}"
        print(row, flush=True)
        return completion.choices[0].message

    def _request_log(self, service: str) -> None:
        self.messages.append({"role": "user", "content": f"Read the log of the {service} service."})

    def _run_calls(self, text: str, calls: list[dict], *, lines: int) -> None:
        self.messages.append({"role": "assistant", "content": text, "tool_calls": calls})
        for call in calls:
            log = _log_text(first_job=len(self.messages) * 20, lines=lines)
            self.messages.append({"role": "tool", "tool_call_id": call["id"], "content": log})


def _scripted_call(service: str) -> dict:
    function = {"name": "read_log", "arguments": json.dumps({"service": service})}
    return {"id": f"call_{service}", "type": "function", "function": function}


def _echo(call) -> dict:
    function = {"name": call.function.name, "arguments": call.function.arguments}
    return {"id": call.id, "type": "function", "function": function}


def _is_json(text: str) -> bool:
    try:
        json.loads(text)
    except ValueError:
        return False
    return True


def _log_text(*, first_job: int, lines: int) -> str:
    return "\n".join(
        f"The worker took job {job} from the queue, checked it, and wrote the result to the store."
        for job in range(first_job, first_job + lines)
    )


@contextmanager
def llama_server(program: str, model: Path, directory: Path, *flags: object) -> Iterator[str]:
    port = rig.free_port()
    template = Path(__file__).with_name("chatml_tools.jinja")
    command = [program, "--model", model, "--host", rig.HOST, "--port", port, "--offline", "--threads", 1]
    command += ["--jinja", "--chat-template-file", template, "--ctx-size", 8192]
    # One slot and no saved prompts, so that a cached token can only come from the request before.
    command += ["--parallel", 1, "--cache-ram", 0, *flags]
    with rig.server(command, port=port, health_path="/health", log=directory / "llama.log") as origin:
        yield origin


@contextmanager
def client_through_tierwise(upstream: str, directory: Path) -> Iterator[OpenAI]:
    # No retries: they would hide a request that failed on a stale connection.
    with (
        rig.tierwise(upstream, directory, "--budget", BUDGET, env=NO_SUMMARIES) as base_url,
        OpenAI(base_url=base_url, api_key="trial", max_retries=0) as client,
    ):
        yield client


def converse(upstream: str, directory: Path, *, streamed: bool) -> Conversation:
    conversation = Conversation(streamed=streamed)
    print("request  action     prompt  cached")
    with client_through_tierwise(upstream, directory) as client:
        for service in LOGS_BEFORE_RESTART:
            conversation.read_log(client, service)
    print("Tierwise restarts")
    with client_through_tierwise(upstream, directory) as client:
        for service in LOGS_AFTER_RESTART:
            conversation.read_log(client, service)
        if streamed:
            # The server closes its connection after each stream, though it offers to keep it.
            print("The last request again, back to back")
            for _ in range(REPEATED_STREAMS):
                conversation.ask(client, conversation.messages[:-1], max_tokens=2)
    return conversation


def check_prefix(conversation: Conversation) -> None:
    exchanges = conversation.exchanges
    rewrites = sum(exchange.action == "rewritten" for exchange in exchanges)
    rig.require(rewrites >= 2, f"expected at least two rewrites, saw {rewrites}")
    rig.require(any(exchange.action == "appended" for exchange in exchanges), "no request extended a rewritten history")
    held = 0
    for number, (before, after) in enumerate(pairwise(exchanges), start=2):
        reused = after.cached_tokens >= before.prompt_tokens - SEAM_TOKENS
        counts = f"{after.cached_tokens} of the previous {before.prompt_tokens} tokens were cached"
        if after.action == "rewritten":
            # The control: counts that missed a real change would prove nothing about the other requests.
            rig.require(not reused, f"request {number} was rewritten, yet {counts}")
        else:
            rig.require(after.action in {"forwarded", "appended"}, f"request {number} was {after.action}")
            rig.require(reused, f"request {number} was {after.action}, yet only {counts}")
            held += 1
    turns = len(LOGS_BEFORE_RESTART + LOGS_AFTER_RESTART)
    print(
        f"{len(exchanges)} requests, {rewrites} rewrites; the prefix held on the other {held} after the first.\n"
        f"Largest prompt: {max(exchange.prompt_tokens for exchange in exchanges)} tokens. "
        f"The model made the tool call itself in {conversation.calls_by_model} of {turns} turns."
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--llama-server", default="llama-server", help="the program (default: found on PATH)")
    name = parser.parse_args().llama_server
    program = shutil.which(name)
    rig.require(program, f'{name} was not found. Install llama.cpp, or pass ARGS="--llama-server PATH".')
    model = ensure_model(rig.FILES / "models")
    for mode in ("whole", "streamed"):
        directory = rig.FILES / "llama" / mode
        shutil.rmtree(directory, ignore_errors=True)
        print(f"\nAnswers {mode}, budget {BUDGET}; logs in {directory}")
        with llama_server(os.path.abspath(program), model, directory) as upstream:
            check_prefix(converse(upstream, directory, streamed=mode == "streamed"))


if __name__ == "__main__":
    main()
