"""The simulator keeps responses and their items for each key, as OpenAI does."""

import openai
import pytest

from tests.support import CLIENT_HEADER, tool
from tierwise.simulator import Answer
from tierwise.simulator.reading import whole_text


@pytest.fixture
def responses(provider):
    with openai.OpenAI(base_url=f"{provider.url}/v1", api_key="k", default_headers={CLIENT_HEADER: "sdk"}) as client:
        yield client.responses


def test_a_chain_is_read_and_billed_whole_but_for_its_instructions(provider, responses):
    first = responses.create(model="m", instructions="Be brief.", input="Name the queue heron.")
    second = responses.create(model="m", input="And now?", previous_response_id=first.id)
    read = whole_text(provider.requests[-1])
    assert "heron" in read and "Be brief." not in read
    assert second.previous_response_id == first.id and second.usage.input_tokens > first.usage.input_tokens


def test_a_call_in_the_chain_needs_its_output(provider, responses):
    provider.script(Answer(calls=[tool("run")]))
    first = responses.create(model="m", input="Go.")
    with pytest.raises(openai.BadRequestError, match="No tool output"):
        responses.create(model="m", input="And now?", previous_response_id=first.id)


def test_a_response_is_unknown_to_another_key_and_once_deleted_or_if_never_stored(responses):
    kept, deleted = (responses.create(model="m", input="Go.") for _ in range(2))
    responses.delete(deleted.id)
    unstored = responses.create(model="m", input="Go.", store=False)
    for response, key in [(kept, "other"), (deleted, "k"), (unstored, "k")]:
        asking = {"model": "m", "extra_headers": {"Authorization": f"Bearer {key}"}}
        with pytest.raises(openai.BadRequestError, match="Previous response"):
            responses.create(input="On.", previous_response_id=response.id, **asking)
        with pytest.raises(openai.NotFoundError, match="Item with id"):
            responses.create(input=[{"id": response.output[0].id}], **asking)


def test_a_reference_stands_for_its_item_once(provider, responses):
    provider.script(Answer("It is heron."))
    reference = {"type": "item_reference", "id": responses.create(model="m", input="Name?").output[0].id}
    responses.create(model="m", input=[reference, {"role": "user", "content": "Sure?"}])
    assert "It is heron." in whole_text(provider.requests[-1])
    with pytest.raises(openai.BadRequestError, match="Duplicate item"):
        responses.create(model="m", input=[reference, reference])


def test_a_background_answer_is_fetched_later(responses):
    queued = responses.create(model="m", input="Go.", background=True)
    assert (queued.status, queued.output) == ("queued", [])
    assert responses.retrieve(queued.id).output_text == "OK."
