"""The APIs that clients speak to us, by path."""

from gateway.doors.base import Door
from gateway.doors.chat import ChatDoor
from gateway.doors.compatible import CompletionsDoor, EmbeddingsDoor


def all_doors() -> dict[str, Door]:
    doors = (ChatDoor("chat/completions"), CompletionsDoor("completions"), EmbeddingsDoor("embeddings"))
    return {f"/v1/{door.operation}": door for door in doors}
