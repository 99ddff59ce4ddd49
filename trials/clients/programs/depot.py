"""An MCP server on standard input and output, with 100 tools of about the size that real servers' tools have."""

import json
import sys
from itertools import product

THINGS = ["crate", "pallet", "truck", "driver", "route", "invoice", "customer", "supplier", "shelf", "permit"]
VERBS = ["create", "list", "inspect", "update", "archive", "restore", "assign", "weigh", "label", "audit"]


def tool(verb: str, thing: str) -> dict:
    described = {
        "id": f"The identifier of the {thing}, as it is printed on the depot's papers.",
        "site": f"The depot that holds the {thing}. The default is the caller's own depot.",
        "reason": f"Why you {verb} the {thing}. It is written to the audit trail, and shown to the shift's manager.",
        "since": "Only changes from this day on are considered. Give the day as year, month and day, with hyphens.",
        "fields": f"The fields of the {thing} to return, separated by commas. The default is all but its history.",
    }
    properties = {name: {"type": "string", "description": text} for name, text in described.items()}
    return {
        "name": f"{verb}_{thing}",
        "description": (
            f"Use this to {verb} a {thing} in the depot's register. It answers with the {thing} as it then stands, "
            f"and fails if another shift has locked the {thing} or the caller may not see its site."
        ),
        "inputSchema": {"type": "object", "properties": properties, "required": ["id"]},
    }


def result(method: str, params: dict) -> dict | None:
    if method == "initialize":
        about = {"name": "depot", "version": "1"}
        return {"protocolVersion": params["protocolVersion"], "capabilities": {"tools": {}}, "serverInfo": about}
    if method == "tools/list":
        return {"tools": [tool(verb, thing) for verb, thing in product(VERBS, THINGS)]}
    if method == "tools/call":
        text = f"The depot did {params['name']} for {params['arguments']['id']}."
        return {"content": [{"type": "text", "text": text}]}
    return None


def main() -> None:
    for line in sys.stdin:
        request = json.loads(line)
        if "id" not in request:
            continue
        found = result(request["method"], request.get("params", {}))
        outcome = {"result": found} if found else {"error": {"code": -32601, "message": "Method not found"}}
        print(json.dumps({"jsonrpc": "2.0", "id": request["id"]} | outcome), flush=True)


if __name__ == "__main__":
    main()
