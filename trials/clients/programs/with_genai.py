"""An ordinary streaming chat of google-genai, which knows nothing of the proxy."""

import os
import sys
from pathlib import Path

from google import genai
from google.oauth2.credentials import Credentials


def read(path: str) -> str:
    """Read a file."""
    return Path(path).read_text()


model, prompt = sys.argv[1:]
token = os.environ.get("VERTEX_TOKEN")  # given outright, so that the SDK looks for no credentials
client = genai.Client(credentials=Credentials(token) if token else None)
config = {
    "system_instruction": "You are a careful engineer.",
    "tools": [read],
    "automatic_function_calling": {"disable": True},
}
chat = client.chats.create(model=model, config=config)
message = prompt
while message:
    calls = [call for chunk in chat.send_message_stream(message) for call in chunk.function_calls or []]
    message = [
        genai.types.Part(
            function_response={"id": call.id, "name": call.name, "response": {"output": read(**call.args)}}
        )
        for call in calls
    ]
parts = [part for content in chat.get_history() for part in content.parts]
print("".join(part.text or "" for part in parts))
print(*(part.model_dump_json(exclude_none=True) for part in parts), sep="\n")
