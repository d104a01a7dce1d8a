"""What an image, audio or rerank call used: as its reply says, or else as its request suggests."""

import math
import re

from msgspec.structs import replace

from providers.formats.billing import audio_seconds, stated_cost
from providers.formats.chat.reply import read_input_usage, read_usage
from providers.formats.token_estimate import tokens_in_text
from providers.neutral.types import Billing, Usage, count
from providers.wire import as_dict, dig, field, split_fields

# The guesses, for replies that count nothing.
AUDIO_BYTES_PER_SECOND = 16_000  # an MP3 at 128 kbit/s
AUDIO_TOKENS_PER_SECOND = 20
SPOKEN_CHARACTERS_PER_SECOND = 15
IMAGE_TOKENS = 1056  # 1024 by 1024 pixels at medium quality
MAX_IMAGES = 10

_IMAGES_IN_FORM = re.compile(rb'name="?n"?\r\n\r\n(\d{1,2})\r\n')


def reported(operation: str, given: object, duration: object = None) -> Usage:
    usage = as_dict(given)
    if operation in ("rerank", "moderations"):
        return read_input_usage(usage)
    if "input_tokens" in usage:
        tokens = Usage(input=count(usage["input_tokens"]), output=count(usage.get("output_tokens")))
    else:
        tokens = read_usage(usage)
    units: dict[str, float] = {}
    if operation == "audio/speech":
        units = {"output_audio_tokens": tokens.output} if tokens.output else {}
    elif operation.startswith("audio/"):
        units = audio_seconds(usage.get("seconds") or usage.get("prompt_audio_seconds") or duration)
        heard = dig(usage, "input_token_details", "audio_tokens") or dig(usage, "prompt_tokens_details", "audio_tokens")
        units |= {"input_audio_tokens": count(heard)} if count(heard) else {}
    elif tokens.output and "output_tokens_details" not in usage:
        units = {"output_image_tokens": tokens.output}
    shape = "images" if operation.startswith("images/") else ""
    return replace(tokens, billing=Billing(shape=shape, usage=usage, units=units, cost=stated_cost(usage)))


def of_transcript(seconds: float) -> Usage:
    heard = math.ceil(seconds * AUDIO_TOKENS_PER_SECOND)
    written = tokens_in_text(math.ceil(seconds * SPOKEN_CHARACTERS_PER_SECOND))
    units = audio_seconds(seconds) | {"input_audio_tokens": heard}
    return Usage(input=heard, output=written, billing=Billing(units=units))


def estimated(operation: str, request: bytes) -> Usage:
    """Both in tokens and in characters or seconds, since a model is sold by one or the other."""
    is_json = request.startswith(b"{")
    fields = split_fields(request) if is_json else {}
    if operation == "audio/speech":
        characters = len(str(field(fields, "input") or ""))
        spoken = characters * AUDIO_TOKENS_PER_SECOND // SPOKEN_CHARACTERS_PER_SECOND
        units: dict[str, float] = {"input_characters": characters, "output_audio_tokens": spoken}
        return Usage(input=tokens_in_text(characters), output=spoken, billing=Billing(units=units))
    if operation.startswith("audio/"):
        return of_transcript(max(len(request) // AUDIO_BYTES_PER_SECOND, 1))
    in_form = None if is_json else _IMAGES_IN_FORM.search(request)
    images = int(in_form[1]) if in_form else count(field(fields, "n"))
    drawn = min(images or 1, MAX_IMAGES) * IMAGE_TOKENS
    prompt = tokens_in_text(len(str(field(fields, "prompt") or "")))
    return Usage(input=prompt, output=drawn, billing=Billing(units={"output_image_tokens": drawn}))
