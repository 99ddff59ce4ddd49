"""Seeded and quick. `python -m trials.fuzz` holds the same properties against far more inputs."""

import pytest

from tests.faults.fuzzing import check_body, check_stream, sample_body, sample_stream, variants


def test_a_body_is_read_as_the_standard_library_reads_it_or_refused(api):
    taken = [check_body(api, raw) for raw in variants(sample_body(api), 500)]
    assert 100 < sum(taken) < 400


def test_no_bytes_break_a_stream(api):
    for raw in variants(sample_stream(api), 200):
        check_stream(api, raw)


@pytest.mark.parametrize(
    ("api", "raw"),
    [
        ("chat", b'data: {"choices":[{"delta":{"role":7,"content":"a"}}]}\n\n'),
        ("chat", b'data: {"choices":[{"delta":{},"message":7,"finish_reason":"stop"}]}\n\n'),
        ("anthropic", b'data: {"type":"message_start"}\n\n' * 2),
        ("anthropic", b'data: {"type":"message_delta"}\n\ndata: {"type":"error"}\n\n'),
        ("responses", b'data: {"type":"half \\ud83d"}\n\ndata: {"type":"two\\n\\nlines"}\n\n'),
    ],
)
def test_odd_streams(api, raw):
    check_stream(api, raw)
