"""Random conversations for property tests. A seed fixes everything, so a failure can be run again."""

import json
import random

from tests.support.material import prose, source_file, tool
from tierwise.simulator import Answer


class Improviser:
    """Plays both sides through an agent, one request at a time."""

    def __init__(self, agent, seed, *, thinking=False, alternates=False):
        self.agent, self.rng = agent, random.Random(seed)
        self.thinking = thinking
        self.alternates = alternates
        self.eagerness = self.rng.choice([0.3, 0.8, 0.97])

    def step(self):
        agent, rng = self.agent, self.rng
        if agent.open_calls:
            agent.add_results(*(self.result() for _ in agent.open_calls))
            if not self.alternates and rng.random() < 0.08:
                agent.history.append({"role": "user", "content": self.request()})
        else:
            agent.history.append({"role": "user", "content": self.request()})
            if not self.alternates and rng.random() < 0.15:
                agent.history.append({"role": rng.choice(["user", "system"]), "content": self.words()})
        return agent.send(self.answer())

    def size(self):
        return self.rng.choice([0, 20, 20, 100, 300, 300, 900])

    def words(self):
        return prose(self.rng.getrandbits(32), self.size() // 3) + self.rng.choice(["", "", " é😀", ' "\\', " \ud83d"])

    def request(self):
        return self.rng.choice([self.words(), self.words(), f"<output>\n{self.result()}\n</output>"])

    def result(self):
        name, size = self.rng.getrandbits(32), self.size()
        rows = json.dumps([{"id": n, "note": prose(name + n, 20)} for n in range(size // 30)])
        return self.rng.choice(
            [source_file(name, size), source_file("repeated", 300), rows, f"Error: {prose(name, size)}", "ok", ""]
        )

    def answer(self):
        rng, calls = self.rng, []
        if self.agent.tools and rng.random() < self.eagerness:
            calls = [self.call() for _ in range(rng.choice([1, 1, 1, 2, 3]))]
        thinks = self.thinking or rng.random() < 0.3
        return Answer("" if calls and rng.random() < 0.5 else self.words(), self.words() if thinks else "", calls)

    def call(self):
        path = f"src/part_{self.rng.randrange(12)}.py"
        write = tool("write", path=path, text=source_file(self.rng.getrandbits(32), self.size()))
        return self.rng.choice([tool("read", path=path), write, tool("run")])
