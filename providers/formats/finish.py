"""Whether an answer ended well. One rule serves every format, since relays pass on the words of the vendor behind.

- A finish reason that the gateway knows, in any vendor's words, ends a whole answer, even with no `[DONE]` after it.
- Any other reason is a failure. Only a Messages client of a Messages provider gets a new reason as it came, unless it
  names a failure.
- `[DONE]` with no reason is whole after complete tool calls, or from a server that is not known to send a reason.
- An answer with nothing in it, or only reasoning, is a failure unless the request invites silence or the target is the
  route's last. Even then it fails if the provider counts no output token.
"""

import json
import re
from collections.abc import Sequence

from providers.errors import InvalidResponseException, ProviderAuthException
from providers.neutral.types import Finish

_REASONS: dict[Finish, str] = {
    "stop": "stop end_turn stop_sequence stop_word eos eos_token end end_of_turn complete completed finished"
    " tool_calls tool_call tool_use function_call",
    # The last three are turns that their vendor could resume. To any other client they are unfinished.
    "length": "length max_tokens max_output_tokens model_length token_limit model_context_window_exceeded"
    " continuation pause_turn compaction",
    "content_filter": "content_filter content_filtered refusal guardrail_intervened safety recitation blocklist spii"
    " prohibited_content language model_armor escalation sensitive image_safety image_recitation"
    " image_prohibited_content",
}
_MEANINGS = {reason: finish for finish, reasons in _REASONS.items() for reason in reasons.split()}
_PROVIDER_FAILURE = re.compile("error|fail|abort|cancel|time_?out|insufficient|overload")
_MODEL_SLIP = re.compile("malformed|unexpected")  # which a prompt can bring about


def meaning_of(reason: str) -> Finish | None:
    return _MEANINGS.get(reason.lower())


def judge_ending(reason: str, calls: Sequence[str], *, may_be_new: bool = False) -> Finish:
    """Return what a finish reason means, or raise if the answer is not whole.

    `calls` holds the arguments of each tool call. `may_be_new` is for a client that will see the reason as it came,
    in an API whose owner adds reasons for features that clients opt into.
    """
    word = reason.lower()
    finish = meaning_of(word)
    if word == "pup_limited_disabled":
        raise ProviderAuthException("the provider has limited or disabled the account", provider_status=200)
    if finish is None and may_be_new and not (_PROVIDER_FAILURE.search(word) or _MODEL_SLIP.search(word)):
        return "length"
    if finish is None:
        shown = f"the finish reason '{reason}'" if re.fullmatch(r"\w{1,40}", reason) else "an unknown finish reason"
        if _PROVIDER_FAILURE.search(word):
            raise InvalidResponseException(f"the answer ended with {shown}", provider_status=200)
        raise InvalidResponseException(f"the answer ended with {shown}", provider_status=200, scope="request")
    if finish != "stop":
        return finish  # which also explains arguments that are cut
    if not calls:
        return "stop"
    if not all(is_json(arguments) for arguments in calls if arguments.strip()):
        raise InvalidResponseException("a tool call's arguments are not JSON", provider_status=200, scope="request")
    return "tool_calls"


def is_json(text: str) -> bool:
    try:
        json.loads(text)  # as lenient as a client's parser, which takes half an emoji
    except (ValueError, RecursionError):
        return False
    return True
