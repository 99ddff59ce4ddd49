"""Plays the script as an agent would: it sends its whole history every time."""

from collections.abc import Iterator, Sequence

from tierwise.commands.caller import Conversation, Reply
from tierwise.commands.demo import model, project, story
from tierwise.commands.demo.stage import Stage
from tierwise.simulator import reading
from tierwise_core.apis import APIS

MODEL = "gpt-5.4"  # for its prices; it caches unasked, so the direct call that we compare with has a cache too
_STEP_SECONDS = 20
_LUNCH_SECONDS = 90 * 60

_Event = tuple[str, str]  # what happened, and a detail


def play(stage: Stage, modules: Sequence[str] = project.MODULES, model_name: str = MODEL) -> Iterator[str]:
    """Plays the story, and yields a line for each thing worth telling as it happens."""
    stage.provider.improvise = model.improvise
    agent = _Agent(stage, model_name)
    for number, step in enumerate(story.steps(modules), 1):
        for what, detail in agent.take(step):
            yield f"  request {number:>3}  {what:<18}  {detail}"


class _Agent:
    """Sends the story's requests, and notices what the proxy does with them."""

    def __init__(self, stage: Stage, model_name: str) -> None:
        self._stage = stage
        self._provider = stage.provider
        system = f"{story.SYSTEM}\n\n{project.guide()}"
        self._conversation = Conversation(APIS["chat"], model_name, system, story.TOOLS)
        self._has_seen_summary = False

    def take(self, step: story.Step) -> Iterator[_Event]:
        """Sends one request, and yields what is worth telling of it."""
        earlier_requests = len(self._provider.requests)
        reply = self._send(step)
        hidden_rounds = len(self._provider.requests) - earlier_requests - 1

        if step.after_lunch:
            yield "after lunch", "the cache has expired, and a direct call would pay for its whole history again"
        if step.said and not step.answer:
            yield "user", step.said
        if "reason" in reply.headers:
            yield _rewrite(reply)
        if not self._has_seen_summary and self._was_summary_sent():
            self._has_seen_summary = True
            yield "summary", "it now stands for the oldest steps; their originals stay in the archive"
        if hidden_rounds > 0:
            yield "recall", f"{hidden_rounds} hidden rounds search the archive and read an original"
            yield "model", reply.text

    def _send(self, step: story.Step) -> Reply:
        conversation = self._conversation
        pause = _LUNCH_SECONDS if step.after_lunch else _STEP_SECONDS
        self._stage.clock.skip(pause)
        if step.said:
            conversation.say("user", step.said)
        if step.answer:
            self._provider.script(step.answer)

        reply = self._stage.proxy.ask(conversation)
        conversation.history += reply.answer
        if step.result:
            conversation.report(reply.answer, step.result)
        return reply

    def _was_summary_sent(self) -> bool:
        prompt = reading.whole_text(self._provider.requests[-1])
        return model.SUMMARY_START in prompt


def _rewrite(reply: Reply) -> _Event:
    reason = reply.headers["reason"]
    received = int(reply.headers["tokens-received"])
    sent = int(reply.headers["tokens-sent"])
    return f"rewritten ({reason})", f"{received:,} tokens become {sent:,}"
