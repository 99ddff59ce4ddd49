"""`tierwise memory` against a data directory, and a model that knows who owns what."""

import json
import re

from tests.support.command_line import run_command
from tierwise.simulator import Answer

ANN = ("--tenant", "acme", "--user", "ann")


class Operator:
    def __init__(self, data_dir):
        self.data_dir = data_dir

    def __call__(self, *arguments, status=0, typed=None):
        self.result = run_command("memory", *arguments, "--data-dir", self.data_dir, status=status, typed=typed)
        return self.result.output

    def records(self, *arguments):
        self(*arguments, "--json")
        return [json.loads(line) for line in self.result.stdout.splitlines()]

    def values(self, *arguments):
        return [fact["value"] for fact in self.records(*(arguments or ["list"]))]

    def hand_over(self):
        """Priya is f1, and Marco f2."""
        self("add", "Acme renewal", "owner", "Priya", "--since", "2024-01-10", *ANN)
        self("add", "Acme renewal", "owner", "Marco", "--since", "2024-03-01")


def finds_owners(request):
    """Proposes a fact for each 'X owns the Y.' in the record."""
    record = json.dumps(request.body).rpartition("<record>")[2].replace("\\\\n", " ")
    facts = [
        {"subject": found[2], "attribute": "owner", "value": found[1], "quote": found[0]}
        for found in re.finditer(r"(\w+) owns the ([\w ]+)\.", record)
    ]
    return Answer(json.dumps({"facts": facts}))
