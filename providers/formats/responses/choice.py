"""When a model that has chat completions is spoken to in Responses.

That is when the model refuses tools while reasoning, for a web search, for more than 128 tools, and for tools with a
stated effort. A chat request stays on chat if Responses cannot express it, or if the target's `override` names a field
that only chat has. An overridden effort is the exception, where chat refuses it beside tools.
"""

from enum import Enum, auto

from providers.destination import Destination
from providers.profiles.efforts import nearest_effort

# A target whose `override` names one of these was set up for chat completions.
_CHAT_SETTINGS = (
    "reasoning_effort max_tokens max_completion_tokens response_format verbosity stop seed n logit_bias logprobs"
    " presence_penalty frequency_penalty stream_options web_search_options"
)


class Need(Enum):
    NONE = auto()
    KEEPS_MORE = auto()  # chat completions would answer, but forget the reasoning between tool calls
    REQUIRED = auto()


def need_for_responses(destination: Destination, *, has_tools: bool, effort: object, searches_web: bool) -> Need:
    profile = destination.profile
    if "responses" not in destination.wire_formats:
        return Need.NONE
    if not profile.chat_api:
        return Need.REQUIRED
    forced_effort = destination.override.get("reasoning_effort")
    if has_tools and forced_effort not in (None, "none") and not profile.chat_tools_with_reasoning:
        return Need.REQUIRED
    if destination.override and destination.override.keys() & _CHAT_SETTINGS.split():
        return Need.NONE
    if searches_web and not profile.always_searches:  # only a search model searches in chat completions
        return Need.REQUIRED
    sent_effort = nearest_effort(str(effort), profile.missing_efforts) if effort else None
    if not (has_tools and profile.reasons_with(sent_effort)):
        return Need.NONE
    if not profile.chat_tools_with_reasoning:
        return Need.REQUIRED
    return Need.NONE if effort in (None, "none") else Need.KEEPS_MORE
