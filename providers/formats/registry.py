"""The APIs that clients speak to us, by path."""

from providers.formats.chat.endpoint import ChatEndpoint
from providers.formats.completions.endpoint import CompletionsEndpoint
from providers.formats.embeddings.endpoint import EmbeddingsEndpoint
from providers.formats.endpoint import Endpoint
from providers.formats.media.endpoint import MediaEndpoint
from providers.formats.messages.endpoint import CountTokensEndpoint, MessagesEndpoint
from providers.formats.responses.endpoint import CompactEndpoint, InputTokensEndpoint, ResponsesEndpoint


def all_endpoints() -> dict[str, Endpoint]:
    endpoints = (
        ChatEndpoint("chat/completions"),
        ResponsesEndpoint("responses"),
        CompactEndpoint("responses/compact"),
        InputTokensEndpoint("responses/input_tokens"),
        MessagesEndpoint("messages"),
        CountTokensEndpoint("messages/count_tokens"),
        CompletionsEndpoint("completions"),
        EmbeddingsEndpoint("embeddings"),
        *(
            MediaEndpoint(f"images/{verb}", "data", default_model="dall-e-2")
            for verb in ("generations", "edits", "variations")
        ),
        *(MediaEndpoint(f"audio/{kind}", "text", may_be_raw=True) for kind in ("transcriptions", "translations")),
        MediaEndpoint("audio/speech", may_be_raw=True),
        MediaEndpoint("moderations", "results", default_model="omni-moderation-latest"),
        MediaEndpoint("rerank"),
    )
    return {f"/v1/{endpoint.operation}": endpoint for endpoint in endpoints}
