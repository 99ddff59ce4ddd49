"""Show that a real llama.cpp server's summary is made in the background, stored, and adopted by a later rewrite."""

import argparse
import os
import shutil
import time
from collections.abc import Iterator
from pathlib import Path
from urllib.request import ProxyHandler, build_opener

from openai import OpenAI
from prometheus_client.parser import text_string_to_metric_families

from tierwise.archive.browse import Archive
from tierwise.archive.databases.sqlite import Sqlite
from tierwise.archive.reassembly import restored
from tierwise.archive.tables import attachments, conversion
from tierwise.common.catalog import token_counter
from tierwise_core.conversation.reader import Reader
from tierwise_core.conversation.view import Summary
from trials import rig
from trials.llama import llama_server
from trials.smollm import ensure_model

BUDGET = 2400
PATIENCE = 150  # seconds, which is more than a side call may take
# Left alone, a model this small writes until it is cut off. The grammar bounds its length, and gives it no words.
SAMPLING = ("--temp", 0, "--predict", 200, "--grammar", r'root ::= [A-Z] [^\n]{40,200} [^\n.]{0,100} "."')
CITIES = ("Lisbon", "Oslo", "Vienna", "Prague", "Dublin", "Madrid", "Athens", "Riga")
# It is too short to set off a rewrite.
SHORT_TURN = ({"role": "assistant", "content": "We rest."}, {"role": "user", "content": "Go on."})


def turns() -> Iterator[list[dict]]:
    """The answers are scripted, so that the server's time goes to the summary."""
    for day in range(1, 1000):
        city = CITIES[day % len(CITIES)]
        plan = f"On day {day} we take the train to {city}."
        hours = " ".join(f"At {hour} o'clock we walk through another part of {city}." for hour in range(8, 22))
        yield [{"role": "assistant", "content": f"{plan} {hours}"}, {"role": "user", "content": "Go on."}]


def ask(client: OpenAI, messages: list[dict]) -> tuple[str, str]:
    response = client.chat.completions.with_raw_response.create(model="smollm2", messages=messages, max_tokens=4)
    action = response.headers["x-tierwise-action"]
    print(f"{len(messages):3} messages, {action}, a prompt of {response.parse().usage.prompt_tokens} tokens")
    return action, response.headers["x-tierwise-conversation"]


def outcome(base_url: str) -> str | None:
    with build_opener(ProxyHandler({})).open(f"{base_url.removesuffix('/v1')}/metrics") as page:
        samples = [s for family in text_string_to_metric_families(page.read().decode()) for s in family.samples]
    return next((s.labels["outcome"] for s in samples if s.name == "tierwise_summaries_total" and s.value), None)


def stored(database: Sqlite) -> list[Summary]:
    with database.read() as db:
        found = attachments.at(db, [node for (node,) in db.execute("SELECT node FROM attachments")], "summary")
    return [conversion.unpack_summary(attached.data) for attached in found]


def converse(upstream: str, directory: Path) -> None:
    script, messages = turns(), [{"role": "user", "content": "Plan our journey through Europe, a day at a time."}]

    def go_on(client: OpenAI, days: int) -> tuple[str, str]:
        messages.extend(message for _ in range(days) for message in next(script))
        return ask(client, messages)

    with rig.tierwise(upstream, directory, "--budget", BUDGET) as url:
        client = OpenAI(base_url=url, api_key="trial", max_retries=0)
        go_on(client, 13)
        go_on(client, 1)  # a summary waits until the view has begun to fill again
        deadline = time.monotonic() + PATIENCE
        while not outcome(url) and time.monotonic() < deadline:
            time.sleep(0.5)
        rig.require(outcome(url) == "made", f"the summary was {outcome(url)}; see {directory / 'tierwise.log'}")
        database = Sqlite(directory / "data")
        while not stored(database) and time.monotonic() < deadline:
            time.sleep(0.1)
    rig.require(stored(database), "the summary was not stored")
    summary = stored(database)[0]
    print(f"Stored, for m{summary.start + 1}-m{summary.end}: {summary.text!r}\nTierwise restarts")

    def is_adopted(name: str) -> bool:
        archive = Archive(database)
        conversation = archive.find(name)
        history, view = restored(archive, Reader(token_counter()), conversation, archive.requests(conversation)[-1])
        sent = (history.api.parts(history.api.items(piece.raw)) for piece in view.pieces(history))
        return any(summary.text in part.text for parts in sent for part in parts)

    with rig.tierwise(upstream, directory, "--budget", BUDGET) as url:
        client = OpenAI(base_url=url, api_key="trial", max_retries=0)
        messages.extend(SHORT_TURN)
        action, name = ask(client, messages)
        rig.require(action == "appended" and not is_adopted(name), "the summary did not wait for a rewrite")
        action, name = go_on(client, 12)
        rig.require(action == "rewritten" and is_adopted(name), "the next rewrite did not adopt the summary")
    database.close()
    print("The summary was made, stored, and adopted at the next rewrite.")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--llama-server", default="llama-server", help="the program (default: found on PATH)")
    parser.add_argument("--model", type=Path, help="a GGUF file (default: SmolLM2-135M, fetched on first use)")
    options = parser.parse_args()
    program = shutil.which(options.llama_server)
    rig.require(program, f'{options.llama_server} was not found. Pass ARGS="--llama-server PATH".')
    model = options.model.resolve() if options.model else ensure_model(rig.FILES / "models")
    directory = rig.FILES / "llama" / "summary"
    shutil.rmtree(directory, ignore_errors=True)
    with llama_server(os.path.abspath(program), model, directory, *SAMPLING) as upstream:
        converse(upstream, directory)


if __name__ == "__main__":
    main()
