"""The APIs that clients speak to us, by path."""

from providers.formats.chat.endpoint import ChatDoor
from providers.formats.embeddings.endpoint import CompletionsDoor, EmbeddingsDoor
from providers.formats.endpoint import Door
from providers.formats.media.endpoint import MediaDoor
from providers.formats.messages.endpoint import CountTokensDoor, MessagesDoor
from providers.formats.responses.endpoint import ResponsesDoor


def all_doors() -> dict[str, Door]:
    doors = (
        ChatDoor("chat/completions"),
        ResponsesDoor("responses"),
        MessagesDoor("messages"),
        CountTokensDoor("messages/count_tokens"),
        CompletionsDoor("completions"),
        EmbeddingsDoor("embeddings"),
        *(
            MediaDoor(f"images/{verb}", "data", default_model="dall-e-2")
            for verb in ("generations", "edits", "variations")
        ),
        *(MediaDoor(f"audio/{kind}", "text", may_be_raw=True) for kind in ("transcriptions", "translations")),
        MediaDoor("audio/speech", may_be_raw=True),
        MediaDoor("moderations", "results", default_model="omni-moderation-latest"),
        MediaDoor("rerank", "results", "data"),
    )
    return {f"/v1/{door.operation}": door for door in doors}
