"""Traffic and archives that give the metrics of groups something to show."""

import contextlib

from tests.stats.scenes import add_drawn
from tests.support import source_file, tool
from tierwise.archive.opening import open_database
from tierwise.settings import Settings
from tierwise.simulator import Answer

SUBSCRIPTION = "sk-ant-oat01-a-plans-token"


def stumble(agent, task="totals"):
    """Five requests, with one user turn, one failed call and one repeated read."""
    read = Answer(calls=[tool("read", path="src/totals.py")])
    agent.say(f"Fix the {task}.", read)
    agent.report(source_file(1, 100), then=Answer(calls=[tool("run", command="make test")]))
    agent.report("Exit code: 2\nboom", then=read)
    agent.report(source_file(1, 100), then=Answer(calls=[tool("run", command="make test")]))
    agent.finish()


def add_sessions(data_dir, count):
    """Archives sessions from both sides in turn. The rewritten ones cost half as much, and stumble more."""
    with contextlib.closing(open_database(Settings(data_dir=data_dir))) as database, database.write() as db:
        for number in range(count):
            is_held_out = number % 2 == 1
            direct = 1 + number // 2 % 7
            share = 1 if is_held_out else 0.5
            slips = int(number // 2 % (5 if is_held_out else 2) == 0)
            figures = {"cost": share * direct, "direct_cost": direct, "sent": int(share * direct * 1000)}
            figures |= {"original": direct * 1000, "repeated_reads": slips, "failed_calls": slips}
            on_a_plan = figures | {"payment": "subscription", "user_turns": 1 - slips}
            add_drawn(db, is_held_out, figures, on_a_plan)
