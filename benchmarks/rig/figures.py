"""Figures beside their limits, and the exit status that sums them up."""

import operator
from collections.abc import Coroutine
from typing import NamedTuple

import aiohttp
import uvloop

from benchmarks.rig.servers import Failed
from tierwise.commands.replay.skips import LogError

_RELATIONS = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}


class Figure(NamedTuple):
    name: str
    value: float
    relation: str
    limit: float
    detail: str = ""

    def show(self) -> bool:
        """Prints it, and says whether it held."""
        held = _RELATIONS[self.relation](self.value, self.limit)
        limit = f"{self.relation} {self.limit:g}"
        print(f"{'ok' if held else 'MISSED':7}{self.name:46}{self.value:8.2f}  {limit:8}{self.detail}", flush=True)
        return held


def conclude(benchmark: Coroutine[None, None, bool]) -> None:
    try:
        raise SystemExit(0 if uvloop.run(benchmark) else 1)
    except (Failed, LogError, aiohttp.ClientError) as error:
        raise SystemExit(f"No figure: {error}") from None
