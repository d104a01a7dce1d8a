from abc import ABC, abstractmethod

from providers.history import portable_name
from providers.neutral import Answer, Conversation, Event, Finish, Usage
from providers.provider import Destination
from providers.wire import Json


class Writer(ABC):
    """Words one answer, given in the neutral form, in the client's dialect."""

    def __init__(self, request: Json, conversation: Conversation, destination: Destination, created: float) -> None:
        self.request = request
        self.model = destination.model
        self.issuer = destination.provider.name
        self.created = int(created)
        self._tool_names = {portable_name(tool.name): tool.name for tool in conversation.tools}

    def tool_name(self, portable: str) -> str:
        return self._tool_names.get(portable, portable)

    @abstractmethod
    def whole(self, answer: Answer) -> Json: ...

    @abstractmethod
    def write(self, events: list[Event]) -> bytes: ...

    @abstractmethod
    def end(self, finish: Finish, usage: Usage) -> bytes: ...
