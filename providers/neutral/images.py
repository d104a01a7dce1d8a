"""An image's real type. OpenAI ignores the label, so clients get it wrong; Claude checks it against the bytes."""

import base64
import re

from providers.neutral.types import Media

_SIGNATURES = {
    "image/jpeg": re.compile(rb"\xff\xd8\xff"),
    "image/png": re.compile(rb"\x89PNG"),
    "image/gif": re.compile(rb"GIF8"),
    "image/webp": re.compile(rb"RIFF....WEBP", re.DOTALL),
}


def media_type(media: Media) -> str:
    if media.kind != "image":
        return media.mime
    try:
        opening = base64.b64decode(media.data[:16])
    except ValueError:
        return media.mime
    return next((mime for mime, signature in _SIGNATURES.items() if signature.match(opening)), media.mime)
