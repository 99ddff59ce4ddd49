"""The providers that the simulator can imitate, as data."""

import math
from dataclasses import dataclass, replace

from tierwise.simulator import cache
from tierwise.simulator.rules import Rule, anthropic, chat, converse, gemini, hosts, markers, responses


@dataclass(frozen=True)
class Flavour:
    """How one provider caches prompts, and what it refuses."""

    caching: cache.Policy = cache.any_prefix
    min_cached: int = 1024
    chat_rules: tuple[Rule, ...] = chat.COMMON
    anthropic_rules: tuple[Rule, ...] = anthropic.COMMON + markers.COMMON
    responses_rules: tuple[Rule, ...] = responses.COMMON
    gemini_rules: tuple[Rule, ...] = gemini.COMMON
    converse_rules: tuple[Rule, ...] = converse.COMMON
    signs_calls: bool = False
    refusal_status: int = 400
    most_bytes: float = math.inf
    cuts_in_silence: bool = False  # a prompt beyond the window loses its oldest messages

    def rules(self, api: str) -> tuple[Rule, ...]:
        by_api = {
            "chat": self.chat_rules,
            "anthropic": self.anthropic_rules,
            "responses": self.responses_rules,
            "gemini": self.gemini_rules,
            "converse": (*self.converse_rules, converse.behind_it(self.anthropic_rules)),
        }
        return by_api[api]


OPENAI = Flavour()

OPENAI_BREAKPOINTS = Flavour(caching=cache.at_breakpoints)
"""GPT-5.6 and later."""

GPT_5_6 = replace(
    OPENAI_BREAKPOINTS,
    chat_rules=(*chat.COMMON, chat.tools_are_few, chat.limit_has_its_new_name, chat.tools_go_without_reasoning),
)
"""With the rules that it has over Chat for a request's other fields."""

CHATGPT_SIGN_IN = Flavour(responses_rules=(*responses.COMMON, hosts.no_breakpoints))

ANTHROPIC = Flavour(
    caching=cache.at_markers,
    min_cached=512,
    chat_rules=chat.COMMON + markers.COMMON,
)
"""Over Chat, this is Claude through OpenRouter."""

ANTHROPIC_BOUND_THINKING = replace(
    ANTHROPIC,
    anthropic_rules=(*ANTHROPIC.anthropic_rules, anthropic.thinking_is_bound),
)

DEEPSEEK = Flavour(
    chat_rules=(*chat.COMMON, chat.every_answer_has_reasoning),
    anthropic_rules=(*anthropic.COMMON, hosts.messages_think_before_calls),
    responses_rules=(*responses.COMMON, hosts.items_reason_before_calls),
)

LLAMA_ON_BEDROCK = Flavour(
    caching=cache.at_markers,
    converse_rules=(
        *converse.COMMON,
        converse.no_cache_points,
        converse.roles_alternate,
        converse.results_are_plain_and_alone,
    ),
)
"""It has no cache, since it takes no marker."""

GROQ = Flavour(chat_rules=(*chat.COMMON, hosts.only_known_fields))

KIMI = Flavour(chat_rules=(*chat.COMMON, chat.calls_have_reasoning))

GEMINI = Flavour(
    min_cached=4096,
    chat_rules=(*chat.COMMON, chat.current_turn_is_signed, chat.calls_follow_input),
    signs_calls=True,
)

LOCAL = Flavour(
    min_cached=0,
    chat_rules=(*chat.COMMON, chat.arguments_are_json, chat.roles_alternate),
)
"""A local server with a strict chat template."""

MISTRAL_TEMPLATE = replace(
    LOCAL,
    chat_rules=(*LOCAL.chat_rules, hosts.spoken_turns_alternate, hosts.call_ids_have_nine_characters),
    refusal_status=500,
)
"""llama.cpp, which gives a template's error as its own."""

OLLAMA = replace(LOCAL, cuts_in_silence=True)
