"""Files count by the picture and the page, and their base64 is never taken for text."""

import base64
import io
import json
import random
import zlib

import pypdf
import pytest

from tests.support import BUDGET, text_of, tool
from tierwise.simulator import Answer
from tierwise_core.agents.names import names_of
from tierwise_core.apis import APIS
from tierwise_core.apis.body import Body
from tierwise_core.common.counting import MEDIA_TOKENS, PAGE_TOKENS, rough_tokens
from tierwise_core.common.pdfs import pages_in
from tierwise_core.conversation.reader import Reader
from tierwise_core.recall.passages import searchable
from tierwise_core.recall.reading import read


def encoded(data):
    return base64.b64encode(data).decode()


def picture(seed=0):
    return encoded(b"\x89PNG\r\n\x1a\n" + random.Random(seed).randbytes(60_000))


def pdf_file(pages, title="", password=None):
    writer = pypdf.PdfWriter()
    for _ in range(pages):
        writer.add_blank_page(200, 300)
    writer.add_metadata({"/Title": title})
    if password is not None:
        writer.encrypt(password, "owner", algorithm="RC4-128")
    file = io.BytesIO()
    writer.write(file)
    return file.getvalue()


def document(data):
    return {"type": "document", "source": {"type": "base64", "media_type": "application/pdf", "data": data}}


def user(*blocks):
    return {"role": "user", "content": list(blocks)}


def screenshot(number):
    output = {"type": "computer_screenshot", "image_url": f"data:image/png;base64,{picture(number)}"}
    return {"type": "computer_call_output", "call_id": f"look_{number}", "output": output}


def body_of(api, *messages):
    fields = {"model": "any", APIS[api].history_field: messages}
    return Body(APIS[api], json.dumps(fields).encode())


def history_of(api, *messages):
    return Reader(rough_tokens).read(body_of(api, *messages))


PDF = encoded(pdf_file(3))
PDF_URL = f"data:application/pdf;base64,{PDF}"
PNG = picture()
SOUND = encoded(random.Random(1).randbytes(60_000))
FETCHED = {"type": "web_fetch_tool_result", "content": {"type": "web_fetch_result", "content": document(PDF)}}
PAGES = 3 * PAGE_TOKENS
HOLDERS = {
    "a document": ("anthropic", user(document(PDF)), PAGES),
    "a result's document": ("anthropic", user({"type": "tool_result", "content": [document(PDF)]}), PAGES),
    "a fetched document": ("anthropic", {"role": "assistant", "content": [FETCHED]}, PAGES),
    "a file": ("chat", user({"type": "file", "file": {"file_data": PDF_URL}}), PAGES),
    "a PDF as an image": ("chat", user({"type": "image_url", "image_url": {"url": PDF_URL}}), PAGES),
    "Mistral's document": ("chat", user({"type": "document_url", "document_url": PDF_URL}), PAGES),
    "an input file": ("responses", user({"type": "input_file", "file_data": PDF}), PAGES),
    "an output's file": (
        "responses",
        {"type": "function_call_output", "output": [{"type": "input_file", "file_data": PDF_URL}]},
        PAGES,
    ),
    "a stored file": ("responses", user({"type": "input_file", "file_id": "file_1"}), MEDIA_TOKENS),
    "a screenshot": ("responses", screenshot(0), MEDIA_TOKENS),
    "a generated image": ("responses", {"type": "image_generation_call", "result": PNG}, MEDIA_TOKENS),
    "a sound": ("chat", user({"type": "input_audio", "input_audio": {"data": SOUND, "format": "wav"}}), MEDIA_TOKENS),
    "a drawn picture": (
        "chat",
        {"role": "assistant", "images": [{"type": "image_url", "image_url": {"url": f"data:image/png;base64,{PNG}"}}]},
        MEDIA_TOKENS,
    ),
    "speech": ("chat", {"role": "assistant", "audio": {"id": "a1", "data": SOUND, "transcript": "Hi."}}, MEDIA_TOKENS),
    "an unknown block": ("anthropic", user({"type": "clip", "mimeType": "video/mp4", "data": SOUND}), MEDIA_TOKENS),
    "a table": ("responses", user({"type": "input_file", "file_data": f"data:text/csv;base64,{SOUND}"}), 17_142),
}


@pytest.mark.parametrize(("api", "message", "tokens"), HOLDERS.values(), ids=HOLDERS)
def test_a_file_counts_as_what_it_is_and_is_neither_searched_nor_read_as_text(api, message, tokens):
    history = history_of(api, message)
    assert tokens <= history.info[0].tokens < tokens + 100
    assert len(searchable(history, 0)) < 300
    assert len(read(history, 4000, "m1").text) < 300


def test_a_document_of_plain_text_counts_as_its_text():
    text = "The fee is due in May. " * 2000
    block = {"type": "document", "source": {"type": "text", "media_type": "text/plain", "data": text}}
    assert history_of("anthropic", user(block)).info[0].tokens == pytest.approx(rough_tokens(text), abs=10)


def test_a_picture_in_the_system_prompt_counts_as_a_picture():
    logo = {"role": "developer", "content": [{"type": "input_image", "image_url": f"data:image/png;base64,{PNG}"}]}
    assert history_of("responses", logo, user()).preamble.tokens == pytest.approx(MEDIA_TOKENS, abs=50)


def test_a_file_that_a_tool_prints_is_billed_as_text_but_gives_no_words_or_names():
    history = history_of("chat", {"role": "tool", "content": f"Saved out/chart_1.png: {PNG}"})
    assert history.info[0].tokens > rough_tokens(PNG)
    assert searchable(history, 0) == "Saved out/chart_1.png: [image]"
    assert names_of(history, 0).seen == "out/chart_1.png"


def test_an_excerpt_holds_no_piece_of_a_printed_file(agent):
    agent.say("Draw it.", Answer(calls=[tool("run", command="plot")]))
    agent.report(f"{PNG[:4000]}\nError: the axis has no label", then=Answer("I see."))
    sent = text_of(agent.work_until_rewritten().messages)
    assert PNG[:40] not in sent


@pytest.mark.parametrize(
    ("name", "kind"),
    [("a screenshot", "input_image"), ("a generated image", "input_image"), ("a fetched document", "document")],
)
def test_a_file_inside_a_built_in_tools_item_is_recalled_as_a_file(name, kind):
    api, message, tokens = HOLDERS[name]
    outcome = read(history_of(api, message), 4000, "m1")
    [block] = outcome.media
    assert block["type"] == kind
    assert (PDF if kind == "document" else PNG) in json.dumps(block)
    assert outcome.media_tokens == pytest.approx(tokens, abs=10)


def swelling_pdf():
    """Its table of objects unpacks to 20 MB."""
    table = zlib.compress(bytes(20_000_000))
    head = b"1 0 obj\n<< /Type /XRef /Size 5000000 /W [1 2 1] /Filter /FlateDecode /Length %d >>" % len(table)
    return b"%PDF-1.5\n" + head + b"\nstream\n" + table + b"\nendstream\nendobj\nstartxref\n9\n%%EOF\n"


ODD_PDFS = {
    "with only an owner's password": (lambda: pdf_file(7, password=""), 7),
    "with a wrong table": (lambda: pdf_file(7).replace(b"startxref\n", b"startxref\n1"), 7),
    "locked": (lambda: pdf_file(7, password="secret"), 1),
    "cut short": (lambda: pdf_file(7)[:200], 1),
    "huge and broken": (lambda: b"%PDF-1.7\n" + b"1 0 obj\n" * 500_000 + b"startxref\n3\n%%EOF", 20),
    "swelling": (swelling_pdf, 1),
    "boasting": (lambda: pdf_file(7).replace(b"/Count 7", b"/Count 99999999"), 1000),
    "negative": (lambda: pdf_file(7).replace(b"/Count 7", b"/Count -7"), 1),
}


@pytest.mark.parametrize(("make", "pages"), ODD_PDFS.values(), ids=ODD_PDFS)
def test_an_odd_pdf_gets_its_count_or_a_bounded_guess(make, pages):
    assert pages_in(encoded(make())) == pages


def test_even_a_small_pdf_is_not_opened_on_the_event_loop():
    assert Reader(rough_tokens).read_if_quick(body_of("anthropic", user(document(PDF))), 100_000) is None


def test_a_broken_pdf_is_forwarded_and_never_quoted_in_the_log(proxy, caplog):
    broken = encoded(pdf_file(1).replace(b"/Type /Catalog", b"/Type /Catalog /Payroll 1 /Payroll 2"))
    exchange = proxy.agent(api="anthropic").say([document(broken)])
    assert broken in text_of(exchange.messages)
    assert "Payroll" not in caplog.text


def test_an_agent_that_reads_pdfs_stays_within_the_budget(proxy):
    agent = proxy.agent(api="anthropic")
    opening = Answer(calls=[tool("read", path="next.pdf")])
    agent.say("Compare the leases.", opening)
    for number in range(6):
        lease = encoded(pdf_file(2, title=f"Lease {number}"))
        exchange = agent.report([document(lease)], then=opening)
        assert lease in text_of(exchange.messages)
        assert 2 * PAGE_TOKENS < exchange.sent.usage.prompt < BUDGET * 1.2


def test_screenshots_stay_while_there_is_room_and_leave_with_their_calls(proxy):
    agent = proxy.agent(api="responses")
    agent.history.append({"role": "user", "content": "Renew the permit."})
    seen = []
    for number in range(12):
        call = {"type": "computer_call", "call_id": f"look_{number}", "action": {"type": "screenshot"}}
        agent.history += [call, screenshot(number)]
        items = agent.post(json.dumps(agent.body()).encode()).messages
        shots = [item for item in items if item.get("type") == "computer_call_output"]
        assert shots[-1] == screenshot(number)
        assert len(shots) == sum(item.get("type") == "computer_call" for item in items)
        seen.append(len(shots))
    assert seen[:3] == [1, 2, 3]
    assert max(seen) < 12


def test_a_call_of_an_unknown_shape_keeps_the_form_that_stored_hashes_are_made_of():
    message = {"role": "assistant", "tool_calls": [{"data": "A" * 600}]}
    assert APIS["chat"].canonical_form([message])[2] == ['{"data":"' + "A" * 100 + '"}']
