"""Puts into words a history item that only its own vendor knows, such as a past web search or code run."""

import re

from providers.errors import UntranslatableException
from providers.neutral.types import Media, Text
from providers.wire import Json, dumps

_BOOKKEEPING = ("type", "role", "id", "call_id", "tool_use_id", "container_id", "cache_control", "signature")
_ATTACHMENT_KEYS = ("file_id", "source", "data", "url", "image_url", "video_url", "audio_url", "file_url")
_REASONING_TYPE = re.compile("thinking|reasoning|thought")
_STEP_ENDINGS = ("_call", "_use", "_result", "_output", "_request", "_response")
_DEEPEST_INDENT = 8


def is_reasoning(kind: str) -> bool:
    """Whether a part's type is some vendor's word for reasoning."""
    return bool(_REASONING_TYPE.search(kind)) and not kind.endswith(_STEP_ENDINGS)


def in_words(item: Json) -> list[Text | Media]:
    """An outline of all that is readable in the item, and then the images and files that it holds."""
    kind = str(item.get("type"))[:60]
    said = {key: value for key, value in item.items() if key not in _BOOKKEEPING and value not in (None, "")}
    is_unreadable = all(key.startswith("encrypted_") for key in said)
    is_attachment = not kind.endswith(_STEP_ENDINGS) and any(key in said for key in _ATTACHMENT_KEYS)
    if is_unreadable or is_attachment:
        raise UntranslatableException(f"content of type '{kind}' cannot be translated for this provider")
    outline = _Outline()
    outline.add_fields(said, depth=0)
    return [Text("\n".join([f"[Earlier step: {kind}]", *outline.lines])), *outline.media]


class _Outline:
    """Strings stay as they are, where JSON would escape the code and pages in them."""

    def __init__(self) -> None:
        self.lines: list[str] = []
        self.media: list[Media] = []

    def add_fields(self, fields: Json, depth: int) -> None:
        for key, value in fields.items():
            if value is not None and not key.startswith("encrypted_"):
                self._add(f"{key}:", value, depth)

    def _add(self, label: str, value: object, depth: int) -> None:
        start = "  " * min(depth, _DEEPEST_INDENT) + label
        media = _as_media(value)
        if media:
            self.media.append(media)
            self.lines.append(f"{start} (attached)")
        elif isinstance(value, dict) and value:
            self.lines.append(start)
            self.add_fields(value, depth + 1)
        elif isinstance(value, list) and value:
            self.lines.append(start)
            for member in value:
                self._add("-", member, depth + 1)
        else:
            self.lines.append(f"{start} {value if isinstance(value, str) else dumps(value).decode()}")


def _as_media(value: object) -> Media | None:
    if isinstance(value, str) and value.startswith("data:image/"):
        return Media.from_url("image", value)
    if isinstance(value, dict) and value.get("type") == "base64" and isinstance(value.get("data"), str):
        mime = str(value.get("media_type"))
        return Media("image" if mime.startswith("image/") else "document", mime=mime, data=value["data"])
    return None
