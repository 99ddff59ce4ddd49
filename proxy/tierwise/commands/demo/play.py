"""Plays the script as an agent would: it sends its whole history every time."""

from collections.abc import Iterator, Sequence

from tierwise.commands.caller import Conversation
from tierwise.commands.demo import model, project, story
from tierwise.commands.demo.stage import Stage
from tierwise.simulator import reading
from tierwise_core.apis import APIS

MODEL = "gpt-5.4"  # for its prices; it caches unasked, so the direct call that we compare with has a cache too
_STEP_SECONDS, _LUNCH_SECONDS = 20, 90 * 60


def play(stage: Stage, modules: Sequence[str] = project.MODULES, model_name: str = MODEL) -> Iterator[str]:
    """Yields a line for each thing worth telling, as it happens."""
    provider = stage.provider
    provider.improvise = model.improvise
    conversation = Conversation(APIS["chat"], model_name, story.SYSTEM, story.TOOLS)
    has_summary = False
    for number, beat in enumerate(story.beats(modules), 1):
        told: list[tuple[str, str]] = []
        stage.clock.skip(_LUNCH_SECONDS if beat.after_lunch else _STEP_SECONDS)
        if beat.said:
            conversation.say("user", beat.said)
            if not beat.answer:
                told.append(("user, after lunch" if beat.after_lunch else "user", beat.said))
        provider.script(*filter(None, [beat.answer]))
        earlier = len(provider.requests)
        reply = stage.proxy.ask(conversation)
        conversation.history += reply.answer
        if beat.result:
            conversation.report(reply.answer, beat.result)

        if reason := reply.headers.get("reason"):
            received, sent = (int(reply.headers[f"tokens-{kind}"]) for kind in ("received", "sent"))
            told.append((f"rewritten ({reason})", f"{received:,} tokens become {sent:,}"))
        if not has_summary and (has_summary := model.SUMMARY_START in reading.whole_text(provider.requests[-1])):
            told.append(("summary", "it now stands for the oldest steps; their originals stay in the archive"))
        if (rounds := len(provider.requests) - earlier - 1) > 0:
            told += [
                ("recall", f"{rounds} hidden rounds search the archive and read an original"),
                ("model", reply.text),
            ]
        yield from (f"  request {number:>3}  {what:<18}  {detail}" for what, detail in told)
