"""How old each step is, in the model's answers since and in the user's tasks."""

from typing import NamedTuple

from tierwise_core.agents.records import Record
from tierwise_core.common.transcript import Step


class Dated(NamedTuple):
    step: Step
    record: Record
    age: int  # how many answers the model has given since
    is_in_task: bool  # the user has set no other task since

    def is_live(self, answers: int) -> bool:
        """Whether its task still runs. A new message often only corrects the task, so it also lasts some answers."""
        return self.is_in_task or self.age <= answers


def timeline(records: dict[Step, Record]) -> list[Dated]:
    """Dates each step, and lists the newest first."""
    dated = []
    age = 0
    is_in_task = True
    has_task_begun = False
    for step, record in reversed(records.items()):
        if has_task_begun and step.role == "assistant":  # the user's turn may be several messages
            is_in_task = False
        dated.append(Dated(step, record, age, is_in_task))
        age += step.role == "assistant"
        has_task_begun |= step.role == "user" and record.sets_a_task
    return dated
