import base64
import json
import random

import pytest

from providers.formats.token_estimate import TOKENS_PER_MEDIA, tokens_in_json

IMAGE = base64.b64encode(random.Random(1).randbytes(300_000)).decode()
WORDS = "so many words " * 1000
ENCODED_FIELDS = ["data", "file_data", "bytes", "result", "signature", "thoughtSignature", "encrypted_content"]


@pytest.mark.parametrize(
    "medium",
    [
        {"url": f"data:image/png;base64,{IMAGE}"},
        {"data": IMAGE.replace("+", "-").replace("/", "_")},
        *({name: IMAGE} for name in ENCODED_FIELDS),
    ],
    ids=["data-url", "url-safe", *ENCODED_FIELDS],
)
def test_media_are_not_counted_as_text(medium):
    body = json.dumps([WORDS, medium, WORDS, medium]).encode()
    assert tokens_in_json(body) == pytest.approx(2 * len(WORDS) / 4 + 2 * TOKENS_PER_MEDIA, abs=30)


@pytest.mark.parametrize("text", [IMAGE, f"decode {IMAGE} please", "x" * 100_000], ids=["base64", "quoted", "one-word"])
def test_text_that_looks_like_base64_is_still_text(text):
    body = json.dumps({"content": text}).encode()
    assert tokens_in_json(body) == pytest.approx(len(body) / 4, abs=1)


@pytest.mark.parametrize(
    "part",
    [
        {"content": json.dumps({"url": f"data:image/png;base64,{IMAGE}"})},
        {"content": f"data: {IMAGE}"},
        {"type": "text", "data": f"{WORDS} {IMAGE}"},
    ],
    ids=["json-in-a-tool-result", "pasted-event", "text-document"],
)
def test_base64_that_the_model_reads_is_text(part):
    body = json.dumps(part).encode()
    assert tokens_in_json(body) == pytest.approx(len(body) / 4, abs=1)
