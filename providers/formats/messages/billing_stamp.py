"""Claude Code opens its system prompt with a line for Anthropic's billing, which can differ in each request.

Claude's Messages API takes it out, at the clouds too. Anywhere else it would spoil the prompt cache, and Bedrock's
Converse refuses it.
"""

from providers.wire import Json, dig, dumps, field

_STAMP = "x-anthropic-billing-header:"


def remove(fields: Json) -> None:
    if _STAMP.encode() not in dumps(fields.get("system")):
        return
    system = field(fields, "system")
    if isinstance(system, str):
        system = _unstamped(system)
    elif isinstance(system, list):
        system = [kept for block in system for kept in _unstamped_block(block)]
    if system:
        fields["system"] = system
    else:
        del fields["system"]


def _unstamped(text: str) -> str:
    if not text.startswith(_STAMP):
        return text
    _stamp, _, rest = text.partition("\n")
    return rest.lstrip()


def _unstamped_block(block: Json) -> list[Json]:
    text = dig(block, "text")
    if not (isinstance(text, str) and text.startswith(_STAMP)):
        return [block]
    rest = _unstamped(text)
    return [block | {"text": rest}] if rest else []
