"""Prices the prompts of one policy, as a provider with a prompt cache would."""

from typing import NamedTuple

from tierwise.commands.replay.cache import Cache
from tierwise.commands.replay.policies import Prompt
from tierwise.commands.replay.requests import RecordedRequest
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

    def __init__(self, profile: Profile, side_profile: Profile, token_ratio: float, overhead: int = 0) -> None:
        """`overhead` is what the provider itself adds to each prompt, in our tokens."""
        self._profile = profile
        self.side_profile = side_profile
        self._token_ratio = token_ratio
        self._cache = Cache(token_ratio, overhead)

    def usage(self, request: RecordedRequest, prompt: Prompt) -> Usage:
        """Returns the usage that the provider would report for a prompt, which is in its cache from then on."""
        caching = request.caching
        marks = None
        if caching.field:
            marks = [*prompt.marks, len(prompt.blocks) - 1]
            if request.history.preamble.markers:
                marks.append(0)
        lifetime = max(self._profile.cache_seconds, caching.long_life)
        usage = self._cache.bill(prompt.blocks, marks, request.now, lifetime)
        return usage._replace(output=self._output(request))

    def charge(self, request: RecordedRequest, prompt: Prompt, usage: Usage) -> Sent:
        """Prices a prompt's usage, and its side calls."""
        is_long_lived = costs_more(request.caching.long_life)
        bill = self._input_bill(usage, is_long_lived)
        side_dollars = 0.0
        for call in prompt.side_calls:
            counted = call._replace(prompt=self._as_counted(call.prompt), cached=self._as_counted(call.cached))
            bill += self._side_bill(counted)
            side_dollars += dollars(self.side_profile, counted)
        total = dollars(self._profile, usage, is_long_lived) + side_dollars
        whole_tokens = bill + _USUAL_OUTPUT_PRICE * usage.output
        return Sent(prompt, usage, bill, total, side_dollars, whole_tokens, self._recall(usage, is_long_lived))

    def _output(self, request: RecordedRequest) -> int:
        """Returns the reported size of an answer, which includes hidden reasoning, or else our own count.

        A report far below our count was made as the stream began, as many in Claude Code's logs are.
        """
        counted = self._as_counted(request.answer_tokens)
        if request.reported_output < counted / 2:
            return counted
        return request.reported_output

    def _recall(self, usage: Usage, is_long_lived: bool) -> Price:
        """Prices a round in which the model asks for an original, and reads its prompt again with that added."""
        prompt_tokens = usage.prompt + _FETCHED_TOKENS
        extra_round = Usage(prompt_tokens, cached=usage.prompt, written=_FETCHED_TOKENS, output=_ASKING_TOKENS)
        read_later = _LATER_READS * _FETCHED_TOKENS
        later = Usage(read_later, cached=read_later)

        in_dollars = 0.0
        in_tokens = 0.0
        for each in (extra_round, later):
            in_dollars += dollars(self._profile, each, is_long_lived)
            in_tokens += self._input_bill(each, is_long_lived) + _USUAL_OUTPUT_PRICE * each.output
        return Price(in_dollars, in_tokens)

    def _as_counted(self, our_tokens: int) -> int:
        return round(our_tokens * self._token_ratio)

    def _input_bill(self, usage: Usage, is_long_lived: bool) -> float:
        profile = self._profile
        write_price = profile.long_cache_write if is_long_lived else profile.cache_write
        discount = (1 - profile.cache_read) * usage.cached
        surcharge = (write_price - 1) * usage.written
        return usage.prompt - discount + surcharge

    def _side_bill(self, usage: Usage) -> float:
        """Returns a side call's cost in input tokens. Its answer counts too, since a direct call has no such cost."""
        input_price = self._profile.input_price
        if input_price:
            return dollars(self.side_profile, usage) * _PRICED_TOKENS / input_price
        return self._input_bill(usage, is_long_lived=False) + _USUAL_OUTPUT_PRICE * usage.output
