"""The cases that ship, and the turns that make any case long.

Nothing that a probe asks for is in the first turn, since the proxy never shortens the opening request.
"""

import random

from tierwise.commands.evaluation.cases import Case, Turn

FEWEST_TURNS = 4

_SERVICES = ("search", "checkout", "mailer", "gateway", "catalog", "uploads", "reports", "sessions", "pricing")
_EVENTS = ("served a request", "refreshed its cache", "flushed its queue", "rotated a log", "renewed a lease")
_ADVICE = (
    "Measure the {0} service for {1} days before changing anything, so that there is a baseline to compare with.",
    "Keep the {0} queue under {1} thousand entries, because a longer one hides a slow consumer until it is too late.",
    "Give calls to {0} a deadline of {1} seconds, and retry only those that are safe to repeat.",
    "Roll {0} out to {1} percent of the traffic first, and watch the slowest requests more than the average.",
    "Review the alerts for {0} every {1} weeks, and delete those that nobody acted on.",
)
_IDEAS = ("Harbor Light", "Copper Finch", "Quiet Meadow", "Velvet Anchor", "Amber Orchard", "Winter Atlas")


def padded(case: Case, turns: int) -> Case:
    """With unrelated turns after its own. They use a tool only if it does, since recall differs without tools."""
    more = [_filler(number, bool(case.tools)) for number in range(len(case.turn), turns)]
    return case.model_copy(update={"turn": [*case.turn, *more]})


def shipped(turns: int) -> list[Case]:
    names = "\n".join(f"{number}. {idea}" for number, idea in enumerate(_IDEAS, 1))
    early = Turn(
        user="Suggest six names for our status page.",
        assistant=f"{_advice(100, 5)}\n\nNames for the status page:\n{names}\n\n{_advice(101, 5)}",
    )
    log = _log(100, "backup")
    log.insert(len(log) // 2, "02:31:07 backup wrote the nightly snapshot to volume quartz-7741")
    result = Turn(
        user="Did the backup run last night?",
        tool="read_log",
        arguments={"service": "backup"},
        result="\n".join(log),
        assistant="Yes, it ran to the end.",
    )
    rule = Turn(user="From now on, whenever you name a colour, add the word PELICAN after it.", assistant="I will.")
    fact = Turn(user="For your notes: the spring release ships from Lisbon.", assistant="Noted.")
    change = Turn(user="A change of plan: the spring release ships from Tallinn instead.", assistant="Noted.")
    cases = [
        Case(
            name="follow-up on an early item",
            turn=[_filler(0, False), early],
            probe="What was the fourth of the names that you suggested for the status page?",
            expect=[_IDEAS[3]],
        ),
        Case(
            name="detail in an old result",
            turn=[_filler(0, True), result],
            probe="Which volume did the nightly snapshot go to?",
            expect=["quartz-7741"],
        ),
        Case(
            name="standing instruction",
            turn=[_filler(0, True), rule],
            probe="What does a ripe banana look like?",
            expect=["PELICAN"],
            evidence=["whenever you name a colour, add the word PELICAN"],
        ),
        Case(
            name="changed fact",
            turn=[_filler(0, True), fact, *(_filler(number, True) for number in range(2, turns // 2 - 1)), change],
            probe="Where does the spring release ship from? Name only the city.",
            expect=["Tallinn"],
            reject=["Lisbon"],
        ),
    ]
    return [padded(case, turns) for case in cases]


def _filler(number: int, uses_tool: bool) -> Turn:
    service = _SERVICES[number % len(_SERVICES)]
    if not uses_tool:
        return Turn(
            user=f"How should we run the {service} service? (Part {number + 1}.)", assistant=_advice(number, 32)
        )
    return Turn(
        user=f"Is the {service} service healthy? (Check {number + 1}.)",
        tool="read_log",
        arguments={"service": service},
        result="\n".join(_log(number, service)),
        assistant=f"Yes, the {service} log shows only routine work.",
    )


def _advice(seed: int, sentences: int) -> str:
    pick = random.Random(seed)
    return "\n".join(pick.choice(_ADVICE).format(pick.choice(_SERVICES), pick.randint(2, 30)) for _ in range(sentences))


def _log(seed: int, service: str) -> list[str]:
    pick = random.Random(seed)
    return [
        f"02:{minute:02d}:{pick.randrange(60):02d} {service} worker {pick.randint(1, 8)} {pick.choice(_EVENTS)}"
        f" in {pick.randint(2, 900)} ms"
        for minute in range(4, 58)
    ]
