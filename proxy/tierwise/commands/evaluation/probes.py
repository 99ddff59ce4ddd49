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
    """Returns the case with unrelated turns after its own.

    They use a tool only if the case does, since recall differs without tools.
    """
    filler = _log_turn if case.tools else _advice_turn
    more = map(filler, range(len(case.turn), turns))
    return case.model_copy(update={"turn": [*case.turn, *more]})


def shipped(turns: int) -> list[Case]:
    """Returns the cases that run when no file is named, each with this many turns."""
    cases = _early_item(), _detail_in_a_result(), _standing_instruction(), _changed_fact(turns)
    return [padded(case, turns) for case in cases]


def _early_item() -> Case:
    names = "\n".join(f"{number}. {idea}" for number, idea in enumerate(_IDEAS, 1))
    before = _advice(seed=100, sentences=5)
    after = _advice(seed=101, sentences=5)
    suggestion = Turn(
        user="Suggest six names for our status page.",
        assistant=f"{before}\n\nNames for the status page:\n{names}\n\n{after}",
    )
    return Case(
        name="follow-up on an early item",
        turn=[_advice_turn(0), suggestion],
        probe="What was the fourth of the names that you suggested for the status page?",
        expect=[_IDEAS[3]],
    )


def _detail_in_a_result() -> Case:
    log = _log(seed=100, service="backup")
    log.insert(len(log) // 2, "02:31:07 backup wrote the nightly snapshot to volume quartz-7741")
    check = Turn(
        user="Did the backup run last night?",
        tool="read_log",
        arguments={"service": "backup"},
        result="\n".join(log),
        assistant="Yes, it ran to the end.",
    )
    return Case(
        name="detail in an old result",
        turn=[_log_turn(0), check],
        probe="Which volume did the nightly snapshot go to?",
        expect=["quartz-7741"],
    )


def _standing_instruction() -> Case:
    rule = Turn(user="From now on, whenever you name a colour, add the word PELICAN after it.", assistant="I will.")
    return Case(
        name="standing instruction",
        turn=[_log_turn(0), rule],
        probe="What does a ripe banana look like?",
        expect=["PELICAN"],
        evidence=["whenever you name a colour, add the word PELICAN"],
    )


def _changed_fact(turns: int) -> Case:
    """Returns a case whose fact changes about halfway through its turns."""
    fact = Turn(user="For your notes: the spring release ships from Lisbon.", assistant="Noted.")
    between = map(_log_turn, range(2, turns // 2 - 1))
    change = Turn(user="A change of plan: the spring release ships from Tallinn instead.", assistant="Noted.")
    return Case(
        name="changed fact",
        turn=[_log_turn(0), fact, *between, change],
        probe="Where does the spring release ship from? Name only the city.",
        expect=["Tallinn"],
        reject=["Lisbon"],
    )


def _advice_turn(number: int) -> Turn:
    return Turn(
        user=f"How should we run the {_service(number)} service? (Part {number + 1}.)",
        assistant=_advice(seed=number, sentences=32),
    )


def _log_turn(number: int) -> Turn:
    service = _service(number)
    return Turn(
        user=f"Is the {service} service healthy? (Check {number + 1}.)",
        tool="read_log",
        arguments={"service": service},
        result="\n".join(_log(number, service)),
        assistant=f"Yes, the {service} log shows only routine work.",
    )


def _service(number: int) -> str:
    return _SERVICES[number % len(_SERVICES)]


def _advice(seed: int, sentences: int) -> str:
    pick = random.Random(seed)
    lines = []
    for _ in range(sentences):
        template = pick.choice(_ADVICE)
        service = pick.choice(_SERVICES)
        amount = pick.randint(2, 30)
        lines.append(template.format(service, amount))
    return "\n".join(lines)


def _log(seed: int, service: str) -> list[str]:
    pick = random.Random(seed)
    lines = []
    for minute in range(4, 58):
        time = f"02:{minute:02d}:{pick.randrange(60):02d}"
        worker = pick.randint(1, 8)
        event = pick.choice(_EVENTS)
        milliseconds = pick.randint(2, 900)
        lines.append(f"{time} {service} worker {worker} {event} in {milliseconds} ms")
    return lines
