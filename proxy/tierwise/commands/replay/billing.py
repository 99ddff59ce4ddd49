"""Prices the prompts of one policy, as a provider with a prompt cache would."""

from collections.abc import Sequence
from itertools import takewhile
from typing import NamedTuple

from tierwise.commands.replay.cache import Cache
from tierwise.commands.replay.policies import Prompt, direct
from tierwise.commands.replay.reported_cache import CacheLuck
from tierwise.commands.replay.requests import Block, RecordedRequest, without_old_reasoning
from tierwise_core.apis.caching import costs_more
from tierwise_core.common.profiles import Profile
from tierwise_core.common.usage import Usage, dollars

_USUAL_OUTPUT_PRICE = 5  # times the input price
_PRICED_TOKENS = 1e6  # prices are for this many
# What a round of recall is taken to be.
_ASKING_TOKENS = 100
_FETCHED_TOKENS = 2500
_LATER_READS = 15  # of what was fetched, from the cache


class Price(NamedTuple):
    """A whole cost, in two units, since not every model has a known price."""

    dollars: float = 0
    tokens: float = 0  # of input, at the full price


def sum_of(prices: Sequence[Price]) -> Price:
    return Price(sum(price.dollars for price in prices), sum(price.tokens for price in prices))


class Sent(NamedTuple):
    """A prompt that was sent, and what it cost."""

    prompt: Prompt
    usage: Usage
    bill: float  # for the prompt and any side call, in input tokens at the full price
    dollars: float  # the answer, any side call and price cliffs included
    side_dollars: float
    whole_tokens: float  # `bill` with the answer
    recall: Price  # of one round of recall on top, should it be needed


class Billing:
    """One policy's account with a provider, which has a cache of its own."""

    def __init__(self, side_profile: Profile, token_ratio: float, overhead: int = 0) -> None:
        """`overhead` is what the provider itself adds to each prompt, in our tokens."""
        self.side_profile = side_profile
        self._token_ratio = token_ratio
        self._cache = Cache(token_ratio, overhead)
        self._now = 0.0
        self._vouched_for = 0.0  # seconds over which the log, and not the clock, says what the cache lost

    def usage(self, request: RecordedRequest, prompt: Prompt) -> Usage:
        """Returns the usage that the provider would report for a prompt, which is in its cache from then on."""
        caching = request.caching
        marks = None
        if caching.field:
            marks = [*prompt.marks, len(prompt.blocks) - 1]
            if request.history.preamble.markers:
                marks.append(0)
        lifetime = max(request.profile.cache_seconds, caching.long_life)
        if request.luck:
            self._vouched_for += request.now - self._now
        self._now = request.now
        blocks = _as_read(request, prompt.blocks)
        usage = self._cache.bill(blocks, marks, self._now - self._vouched_for, lifetime)
        if request.luck:
            usage = self._with_luck(usage, request, blocks, request.luck)
        return usage._replace(output=self._output(request), terms=request.reported.usage.terms)

    def _with_luck(self, usage: Usage, request: RecordedRequest, blocks: Sequence[Block], luck: CacheLuck) -> Usage:
        """Has a prompt fare in the cache as the recorded one did."""
        whole = _as_read(request, direct(request).blocks)
        alike = 1  # the preamble, which a policy's earlier conversations would have warmed as the client's did
        if luck.missed is None:
            alike += sum(takewhile(bool, (a.key == b.key for a, b in zip(blocks[1:], whole[1:], strict=False))))
        tokens = self._cache.tokens
        cached = luck.cached(usage.cached, tokens(whole), tokens(blocks[:1]), tokens(blocks[:alike]))
        written = usage.prompt - cached if request.reported.usage.written else 0
        return usage._replace(cached=cached, written=written)

    def charge(self, request: RecordedRequest, prompt: Prompt, usage: Usage) -> Sent:
        """Prices a prompt's usage, and its side calls."""
        is_long_lived = costs_more(request.caching.long_life)
        bill = _input_bill(usage, request.profile, is_long_lived)
        side_dollars = 0.0
        for call in prompt.side_calls:
            counted = call._replace(prompt=self._as_counted(call.prompt), cached=self._as_counted(call.cached))
            bill += self._side_bill(request, counted)
            side_dollars += dollars(self.side_profile, counted)
        total = dollars(request.profile, usage, is_long_lived) + side_dollars
        whole_tokens = bill + _USUAL_OUTPUT_PRICE * usage.output
        return Sent(
            prompt, usage, bill, total, side_dollars, whole_tokens, _recall(usage, request.profile, is_long_lived)
        )

    def _output(self, request: RecordedRequest) -> int:
        """Returns the reported size of an answer, which includes hidden reasoning, or else our own count.

        A report far below our count was made as the stream began, as many in Claude Code's logs are.
        """
        counted = self._as_counted(request.answer_tokens)
        reported = request.reported.usage.output
        return counted if reported < counted / 2 else reported

    def _as_counted(self, our_tokens: int) -> int:
        return round(our_tokens * self._token_ratio)

    def _side_bill(self, request: RecordedRequest, usage: Usage) -> float:
        """Returns a side call's cost in input tokens. Its answer counts too, since a direct call has no such cost."""
        input_price = request.profile.input_price
        if input_price:
            return dollars(self.side_profile, usage) * _PRICED_TOKENS / input_price
        return price_of(usage, request.profile, is_long_lived=False).tokens


def price_of(usage: Usage, profile: Profile, is_long_lived: bool) -> Price:
    tokens = _input_bill(usage, profile, is_long_lived) + _USUAL_OUTPUT_PRICE * usage.output
    return Price(dollars(profile, usage, is_long_lived), tokens)


def _recall(usage: Usage, profile: Profile, is_long_lived: bool) -> Price:
    """Prices a round in which the model asks for an original, and reads its prompt again with that added."""
    prompt_tokens = usage.prompt + _FETCHED_TOKENS
    extra_round = Usage(prompt_tokens, cached=usage.prompt, written=_FETCHED_TOKENS, output=_ASKING_TOKENS)
    read_later = _LATER_READS * _FETCHED_TOKENS
    later = Usage(read_later, cached=read_later)

    prices = [price_of(each, profile, is_long_lived) for each in (extra_round, later)]
    return sum_of(prices)


def _input_bill(usage: Usage, profile: Profile, is_long_lived: bool) -> float:
    write_price = profile.long_cache_write if is_long_lived else profile.cache_write
    discount = (1 - profile.cache_read) * usage.cached
    surcharge = (write_price - 1) * usage.written
    return usage.prompt - discount + surcharge


def _as_read(request: RecordedRequest, blocks: Sequence[Block]) -> Sequence[Block]:
    """Returns a prompt as the provider reads it. Reasoning that it drops ends a cache hit."""
    if not request.recorded.drops_old_reasoning:
        return blocks
    read = without_old_reasoning(blocks)
    if request.luck:  # the log shows that miss already
        return [each._replace(key=block.key) for each, block in zip(read, blocks, strict=True)]
    return read
