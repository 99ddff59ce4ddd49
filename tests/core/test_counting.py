"""Token counts are exact, whatever the text."""

import pytest
import tiktoken
from hypothesis import given, settings
from hypothesis import strategies as st

from tierwise.common.catalog import token_counter
from tierwise_core.common.counting import FRAMING_TOKENS, tokens_of
from tierwise_core.common.transcript import Text


def tokens_of_message(text):
    return tokens_of([Text((), text)], token_counter())


@pytest.mark.parametrize(
    "text",
    [" " * 50_000, "=" * 50_000, "\n" * 50_000, "plain words " * 2000 + "0a9f" * 20, "日本語のテキスト" * 1000],
    ids=["spaces", "a rule", "line breaks", "prose", "unspaced"],
)
def test_a_long_message_is_counted_whole(text):
    counted = token_counter()(text)
    assert counted > 0
    assert tokens_of_message(text) == FRAMING_TOKENS + counted


@settings(deadline=None, max_examples=50)
@given(st.text(" =-\n#ab", min_size=1, max_size=3), st.integers(1, 3000))
def test_a_repeated_text_never_counts_as_nothing_or_less(unit, times):
    assert tokens_of_message(unit * times) > FRAMING_TOKENS


def test_a_text_that_comes_again_is_not_tokenized_again(monkeypatch):
    count = token_counter()
    first = count("The tide table is " + "late. " * 3)
    monkeypatch.setattr(tiktoken.Encoding, "encode_ordinary", lambda self, text: [0] * 99)

    assert count("The tide table is late. late. late. ") == first
    assert count("The tide table is late. late. late! ") == 99
