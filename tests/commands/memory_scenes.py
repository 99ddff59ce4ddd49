"""`tierwise memory` against a data directory, and a model that knows who owns what."""

import json
import re

from click.testing import CliRunner

from tierwise.cli import main
from tierwise.simulator import Answer

ANN = ("--tenant", "acme", "--user", "ann")


class Operator:
    def __init__(self, data_dir):
        self.data_dir = data_dir

    def __call__(self, *arguments, status=0, typed=None):
        command = ["memory", *map(str, arguments), "--data-dir", str(self.data_dir)]
        self.result = CliRunner().invoke(main, command, input=typed, catch_exceptions=False)
        assert self.result.exit_code == status, self.result.output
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
