"""Images, audio, moderations, rerank and token counts fail over like any other request."""

import email

import openai
import pytest

from tests.rig import CLAUDE, CUT, GEMINI, HELLO, OPENAI, chain, fails, refusal, replies, says, streams, wire

BINARY = bytes(range(256)) * 2000 + b"\r\n--not-the-boundary\r\n"
FILE = ("clip.bin", BINARY)
IMAGES = {"created": 1, "data": [{"b64_json": "aGk="}]}
BACKUP = {"type": "openai", "model": "backup-model"}

# path: (the SDK's method, its arguments, an answer)
CALLS = {
    "images/generations": (lambda client: client.images.generate, {"prompt": "A cat"}, IMAGES),
    "images/edits": (lambda client: client.images.edit, {"image": FILE, "prompt": "A cat"}, IMAGES),
    "images/variations": (lambda client: client.images.create_variation, {"image": FILE}, IMAGES),
    "audio/transcriptions": (lambda client: client.audio.transcriptions.create, {"file": FILE}, {"text": "Hi"}),
    "audio/translations": (lambda client: client.audio.translations.create, {"file": FILE}, {"text": ""}),
    "moderations": (lambda client: client.moderations.create, {"input": "Hi"}, {"results": [{"flagged": False}]}),
    "rerank": (
        lambda client: lambda **body: client.post("/rerank", body=body, cast_to=openai.BaseModel),
        {"query": "a", "documents": ["a"]},
        {"results": [{"index": 0, "relevance_score": 0.5}]},
    ),
}


def form_of(hit):
    message = email.message_from_bytes(f"Content-Type: {hit.headers['content-type']}\r\n\r\n".encode() + hit.raw)
    assert not message.defects
    parts = message.get_payload()
    return [(part.get_param("name", header="content-disposition"), part.get_payload(decode=True)) for part in parts]


def speak(route, **options):
    return route.client.audio.speech.create(model=route.name, input="Hi", voice="alloy", **options)


def transcribe(route, **options):
    return route.client.audio.transcriptions.create(model=route.name, file=FILE, **options)


@chain(CLAUDE, OPENAI, OPENAI, BACKUP)
@pytest.mark.filterwarnings("ignore:deprecated")  # the SDK's image variations
@pytest.mark.parametrize("path", CALLS)
async def test_request_passes_targets_that_cannot_serve_it_and_arrives_whole(route, path):
    method, arguments, answer = CALLS[path]
    route.b.will(fails(503))
    route.c.will(replies(200, {"object": "nothing"}))
    route.d.will(replies(200, answer))
    assert (await method(route.client)(model=route.name, **arguments)).to_dict() == answer
    assert (route.calls, route.d.hits[0].path) == ([0, 1, 1, 1], f"/v1/{path}")
    sent = {"model": "backup-model", **arguments}
    if FILE in arguments.values():
        expected = [(name, BINARY if value is FILE else value.encode()) for name, value in sent.items()]
        assert sorted(form_of(route.d.hits[0])) == sorted(expected)
    else:
        assert route.d.body == sent


@pytest.mark.parametrize(
    "broken",
    [
        streams(b"ID3", 0.01, CUT, content_type="audio/mpeg"),
        replies(200, b"", content_type="audio/mpeg"),
        replies(200, wire.error(), content_type="application/octet-stream"),
        replies(200, "<html>Sign in</html>", content_type="text/html"),
        replies(200, "", content_type="text/plain"),
    ],
    ids=["cut", "empty", "error", "page", "empty text"],
)
async def test_speech_is_whole_audio_or_comes_from_the_backup(route, broken):
    route.a.will(broken)
    route.b.will(replies(200, BINARY, content_type="audio/mpeg"))
    reply = await speak(route)
    assert (reply.content == BINARY, reply.response.headers["content-type"]) == (True, "audio/mpeg")


@pytest.mark.parametrize("transcript", ["1\n00:00:00,000 --> 00:00:01,000\nHi\n", ""], ids=["subtitles", "silence"])
async def test_transcript_can_be_plain_text(route, transcript):
    route.a.will(replies(200, transcript, content_type="text/plain"))
    assert await transcribe(route, response_format="srt") == transcript


@chain({"target": {"drop": ["prompt"], "override": {"temperature": 0}}})
async def test_target_drops_and_overrides_the_parts_of_a_form(route):
    route.a.will(replies(200, {"text": "Hi"}))
    create = route.client.audio.transcriptions.with_raw_response.create
    reply = await create(model=route.name, file=FILE, prompt="Names", temperature=1)
    assert sorted(form_of(route.a.hits[0])) == [("file", BINARY), ("model", b"gpt-4o-mini"), ("temperature", b"0")]
    assert reply.headers["x-gateway-dropped"] == "prompt"


@pytest.mark.parametrize(
    ("call", "kinds"),
    [
        (transcribe, ["transcript.text.delta", "transcript.text.done"]),
        (
            lambda route, **options: route.client.images.generate(model=route.name, prompt="A cat", n=2, **options),
            ["image_generation.completed"] * 2,
        ),
    ],
    ids=["transcript", "images"],
)
async def test_stream_fails_over_before_its_first_event_and_raises_if_cut_after(route, call, kinds):
    frames = [wire.event(kind) for kind in kinds]
    route.a.will(streams(wire.data(wire.error())), streams(frames[0]))
    route.b.will(streams(*frames))

    async def read():
        return [event.type async for event in await call(route, stream=True)]

    assert await read() == kinds
    assert (await refusal(read())).body["error_category"] == "stream_error"


async def test_speech_streams_as_events(route):
    frames = [wire.data({"type": f"speech.audio.{step}"}) for step in ("delta", "done")]
    route.a.will(fails(503))
    route.b.will(streams(*frames))
    assert (await speak(route, stream_format="sse")).text == "".join(frames)


async def test_target_that_lacks_an_endpoint_keeps_its_other_traffic(route):
    route.a.will(*[replies(404, "Not Found")] * 4, says("from a"))
    route.b.will(replies(200, {"text": "Hi"}))
    assert [(await transcribe(route)).text for _ in range(4)] == ["Hi"] * 4
    assert await route.ask() == "from a"


@pytest.mark.parametrize(
    ("boundary", "body"),
    [("", b"x"), ("; boundary=b", b'--b\r\nContent-Disposition: form-data; name="model"\r\n\r\nm')],
)
async def test_broken_form_is_a_400(route, boundary, body):
    headers = {"Content-Type": f"multipart/form-data{boundary}"}
    response = await route.gateway.request("POST", "/v1/audio/transcriptions", data=body, headers=headers)
    assert (response.status, (await response.json())["error"]["code"]) == (400, "invalid_body")


@chain(GEMINI)
@pytest.mark.parametrize(
    ("path", "name"),
    [
        ("audio/speech", "stream_format"),
        ("responses", "previous_response_id"),
        ("chat/completions", "prompt_cache_key"),
        ("embeddings", "dimensions"),
    ],
)
async def test_number_that_no_float_holds_is_the_clients_mistake(route, path, name):
    body = f'{{"model": "{route.name}", "input": "Hi", "{name}": 1e999}}'
    assert (await route.gateway.request("POST", f"/v1/{path}", data=body)).status == 400


@pytest.fixture
async def count(route):
    async with route.gateway.anthropic() as client:

        async def count(messages=HELLO, **options):
            reply = await client.messages.with_raw_response.count_tokens(model=route.name, messages=messages, **options)
            return reply.http_response.json()["input_tokens"], "x-gateway-estimated" in reply.headers

        yield count


@chain(CLAUDE, CLAUDE, CLAUDE)
async def test_tokens_are_counted_by_the_first_anthropic_target_that_can(route, count):
    route.a.will(fails(529))
    route.b.will(replies(200, {"input_tokens": None}))
    route.c.will(replies(200, {"input_tokens": 42}))
    assert await count(extra_headers={"anthropic-beta": "new-thing"}) == (42, False)
    hit = route.c.hits[0]
    assert (hit.path, hit.headers["anthropic-beta"]) == ("/v1/messages/count_tokens", "new-thing")
    assert hit.body == {"model": route.c.model, "messages": HELLO}


@chain(CLAUDE, OPENAI)
async def test_count_for_another_format_is_a_marked_estimate_and_says_nothing_of_health(route, count):
    route.a.will(*[fails(500)] * 3, says("from a"))
    image = {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": "AAAA" * 50_000}}
    for content, about in ("word " * 700, 1000), ([image], 1600), ("Hi", 5):
        assert await count([{"role": "user", "content": content}]) == (pytest.approx(about, abs=10), True)
    assert (await route.ask(), route.calls) == ("from a", [4, 0])
