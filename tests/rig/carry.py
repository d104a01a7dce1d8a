"""Providers that break off, and backups that really carry on from what they are told."""

from tests.rig.behaviours import answers
from tests.rig.wire import pieces


def _text(content):
    return content if isinstance(content, str) else "".join(part.get("text", "") for part in content or ())


def turns(hit):
    """A request's conversation as (role, text) pairs, in any format."""
    history = hit.body.get("messages") or hit.body.get("contents") or hit.body["input"]
    said = [(turn["role"], _text(turn.get("content") or turn.get("parts"))) for turn in history if "role" in turn]
    return [("assistant" if role == "model" else role, text) for role, text in said]


def carries_on(*parts, **options):
    """Give what is left of the answer: straight after a prefill, or from the last few words after an instruction."""
    whole = "".join(part for part in parts if isinstance(part, str))

    async def behaviour(request, hit):
        history = turns(hit)
        if not (said := "".join(text for role, text in history if role == "assistant")):
            return await answers(*parts, **options)(request, hit)
        assert whole.startswith(said), said
        repeated = "" if history[-1][0] == "assistant" else "".join(pieces(said)[-4:]).lstrip()
        rest = repeated + whole[len(said) :]
        left = [rest if isinstance(part, str) else part for part in parts]
        return await answers(*filter(None, left), **options)(request, hit)

    return behaviour


def until(word, *then):
    """An `edit` that ends a stream after the first frame that holds `word`, and then takes these steps."""

    def edit(frames):
        last = next(index for index, frame in enumerate(frames) if word.encode() in frame)
        return [*frames[: last + 1], *then]

    return edit
