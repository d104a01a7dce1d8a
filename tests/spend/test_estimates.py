import base64
import json
import random

import pytest

from gateway.spend.estimates import tokens_in_json
from providers.formats.token_estimate import TOKENS_PER_MEDIA

IMAGE = base64.b64encode(random.Random(1).randbytes(300_000)).decode()
WORDS = "so many words " * 1000


@pytest.mark.parametrize(
    "medium",
    [{"url": f"data:image/png;base64,{IMAGE}"}, {"data": IMAGE}, {"bytes": IMAGE}],
    ids=["data-url", "data", "bedrock"],
)
def test_media_are_not_counted_as_text(medium):
    body = json.dumps([WORDS, medium, WORDS, medium]).encode()
    assert tokens_in_json(body) == pytest.approx(2 * len(WORDS) / 4 + 2 * TOKENS_PER_MEDIA, abs=20)


@pytest.mark.parametrize("text", [IMAGE, f"decode {IMAGE} please", "x" * 100_000], ids=["base64", "quoted", "one-word"])
def test_text_that_looks_like_base64_is_still_text(text):
    body = json.dumps({"content": text}).encode()
    assert tokens_in_json(body) == pytest.approx(len(body) / 4, abs=1)
