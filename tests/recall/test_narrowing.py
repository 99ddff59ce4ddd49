"""Paths, patterns and offsets give exactly what was asked for, and work out no more than their page."""

import json
import re

import pytest
from jsonpath_ng import parse

from tierwise_core.apis import APIS
from tierwise_core.apis.body import Body
from tierwise_core.common.counting import rough_tokens
from tierwise_core.conversation.reader import Reader
from tierwise_core.recall.arguments import ToolError
from tierwise_core.recall.reading import read

CAP = 1000
SHOP = {"name": "shop", "rows": [{"id": n, "tags": ["a", None], "rows": [{"id": -n}]} for n in range(5)], "*": 0}


def history_of(*texts):
    messages = [{"role": "user", "content": text} for text in texts]
    body = Body(APIS["chat"], json.dumps({"model": "gpt-5.4", "messages": messages}).encode())
    return Reader(rough_tokens).read(body)


def nested(depth):
    tree = {"text": "leaf " * 100}
    for _ in range(depth):
        tree = {"children": [tree]}
    return history_of(json.dumps(tree))


def all_pages(history, **arguments):
    pages = []
    offset = "0"
    while True:
        page = read(history, CAP, offset=offset, **arguments).text
        more = re.search(r"\n\[tierwise: more follows at offset (\d+).*\Z", page)
        if not more:
            return "".join([*pages, page])
        pages.append(page[: more.start()])
        offset = more[1]


@pytest.mark.parametrize(
    "path",
    ["$", "name", "$.*", "$[*]", "$['*']", "$['name','rows']", "$..id", "$..*", "$..rows..id", "$..[0]", "$.name[0]"]
    + [f"$.rows[{selector}].id" for selector in ("*", "-1", "0,9,2", "1:3", "::-2", "::0")],
)
def test_a_path_picks_what_the_library_would(path):
    lines = read(history_of(json.dumps(SHOP)), CAP, "m1", json_path=path).text.splitlines()[1:]

    assert list(map(json.loads, lines)) == [match.value for match in parse(path).find(SHOP)]


def test_a_path_with_countless_matches_gives_its_first_page():
    page = read(nested(60), CAP, "m1", json_path="$" + "..children" * 10).text

    assert page.splitlines()[1].startswith('[{"children":') and "more follows" in page


@pytest.mark.parametrize(
    "arguments",
    [
        {"json_path": "$" + "..*" * 10 + ".missing"},
        {"json_path": "$" + "[0,0,0,0]".join([".children"] * 20) + ".missing"},
        {"json_path": "$" + "..*" * 10, "offset": "9" * 12},
        {"json_path": "$" + "..*" * 10, "pattern": "missing"},
    ],
)
def test_a_path_that_would_never_fill_its_page_is_refused(arguments):
    with pytest.raises(ToolError, match="too often"):
        read(nested(60), CAP, "m1", **arguments)


def test_one_descent_is_never_refused():
    zeros = history_of(json.dumps([0] * 100_000, separators=(",", ":")))

    assert read(zeros, CAP, "m1", json_path="$..*.missing").empty


def test_pages_add_up_to_the_whole_and_lines_keep_their_numbers():
    rows = [f"row {number}" for number in range(4000)]
    history = history_of(json.dumps(rows), "No JSON.", '["row 7"]')
    sevens = [f'{number}: "{row}"' for number, row in enumerate(rows, 1) if "7" in row]

    narrowed = all_pages(history, id="m1-m3", json_path="$[*]", pattern="7")
    assert narrowed.splitlines() == ["[m1 $[*]]", *sevens, "", "[m3 $[*]]", '1: "row 7"']
    assert all_pages(history, id="m1-m2") == f"[m1 user]\n{json.dumps(rows)}\n\n[m2 user]\nNo JSON."


def test_a_pattern_that_backtracks_without_end_is_refused():
    with pytest.raises(ToolError, match="takes too long"):
        read(history_of("a" * 5000), CAP, "m1", pattern=r"(.*)(.*)(.*)\1\2\3[bc]")
