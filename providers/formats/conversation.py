"""An endpoint whose requests can be translated for a provider of any format."""

from abc import abstractmethod
from collections.abc import Iterable

from providers.destination import Destination
from providers.draft import Draft
from providers.errors import UntranslatableException
from providers.formats.endpoint import ClientRequest, Endpoint, Plan, Upstream, json_call, own_draft
from providers.formats.side_effects import Effect, effect_of
from providers.formats.table import choose_format
from providers.formats.translate import translate
from providers.formats.wire_format import WireFormat
from providers.formats.writer import Writer
from providers.http.transport import Reply
from providers.neutral.types import Conversation, Inspected, only_refuses, says_something
from providers.wire import Json, as_list, dig, dumps, field, last_item, load_object, parsed
from providers.wire.checked import array_of, optional

# A translation runs in a thread, but collecting and freeing its objects stops every thread, for longer the more it has.
MAX_TRANSLATED_PARTS = 100_000  # a million tokens in messages of 20 take half of that
MAX_TRANSLATED_TOOLS = 20_000

_HANDLED_ELSEWHERE = ("model", "stream", "stream_options")


class ConversationEndpoint(Endpoint):
    format_name: str  # of the format that its clients speak
    writer: type[Writer]
    history_field = "messages"
    cap_fields: tuple[str, ...] = ("max_tokens",)
    least_cap = 1

    @abstractmethod
    def pass_through(self, request: ClientRequest, upstream: Upstream) -> Plan: ...

    @abstractmethod
    def parse(self, body: Json) -> Conversation:
        """Take from `body` each field that is understood, and leave the rest."""

    @abstractmethod
    def is_structured(self, request: ClientRequest) -> bool: ...

    def can_continue(self, request: ClientRequest) -> bool:
        """Whether the answer is one run of text, which another model can carry on."""
        return True

    def forces_call(self, request: ClientRequest) -> bool:
        choice = field(request.fields, "tool_choice")
        if isinstance(choice, dict):
            choice = dig(choice, "allowed_tools", "mode") or choice.get("mode") or choice.get("type")
        return choice not in (None, "auto", "none")

    def effect(self, request: ClientRequest) -> Effect:
        if request.effect is None:
            request.effect = effect_of(request.fields) if self.runs_model else Effect.NONE
        return request.effect

    def invites_silence(self, request: ClientRequest) -> bool:
        """A stop string can come first, a prefill can be complete, and a tool's result can settle the matter."""
        if field(request.fields, "stop") or field(request.fields, "stop_sequences"):
            return True
        last = last_item(request.fields, self.history_field)
        parts = as_list(dig(last, "content"))
        is_result = any(str(dig(part, "type")).endswith(("_result", "_output")) for part in (last, *parts))
        return is_result or dig(last, "role") in ("assistant", "tool", "function")

    def capped(self, fields: Json, caps: dict[str, int]) -> Json:
        """The request with lower output caps."""
        return fields | caps

    def continued(self, fields: Json, said: str, instruction: str | None) -> Json:
        """The request with the answer so far as the assistant's turn. The system prompt is left alone."""
        history = field(fields, self.history_field)
        if isinstance(history, str):
            history = [{"role": "user", "content": history}]
        history = list(array_of(history, dict, self.history_field))
        if history and history[-1].get("role") == "assistant" and not history[-1].get("tool_calls"):
            said = _text_of(history.pop()) + said  # the client's own prefill
        if instruction:
            history += [{"role": "assistant", "content": said}, {"role": "user", "content": instruction}]
        else:
            history.append(self._prefill(said))
        return fields | {self.history_field: history}

    def _prefill(self, said: str) -> Json:
        return {"role": "assistant", "content": said}

    def plan(self, request: ClientRequest, upstream: Upstream) -> Plan | Inspected:
        if self.format_name in upstream.destination.wire_formats:
            return self.pass_through(request, upstream)
        return self.translated(request, upstream)

    def conversation(self, request: ClientRequest, destination: Destination) -> Conversation:
        """A target's `drop` list comes first, since it can waive a field that would rule the target out."""
        if request.conversation and not destination.drop:
            return request.conversation
        own = own_draft(request, destination)
        body = parsed(own.fields)
        conversation = self.parse(body)
        _check_size(conversation)
        conversation.ignored += own.dropped + [name for name in body if name not in _HANDLED_ELSEWHERE]
        if not destination.drop:
            request.conversation = conversation
        return conversation

    def translated(self, request: ClientRequest, upstream: Upstream) -> Plan | Inspected:
        destination = upstream.destination
        conversation = self.conversation(request, destination)
        wire_format = choose_format(destination, conversation)
        draft = translate(conversation, destination, wire_format, upstream.reasoning_filter, stream=request.stream)
        return self._translated_plan(request, conversation, wire_format, draft)

    def new_writer(self, request: ClientRequest, conversation: Conversation, draft: Draft) -> Writer:
        return self.writer(request.fields, conversation, draft, created=request.received, wall_clock=request.wall_clock)

    def _translated_plan(
        self, request: ClientRequest, conversation: Conversation, wire_format: WireFormat, draft: Draft
    ) -> Plan:
        writer = self.new_writer(request, conversation, draft)

        def inspect(reply: Reply) -> Inspected:
            answer = wire_format.decode(load_object(reply.body))
            is_empty = answer.finish == "stop" and not says_something(answer.events)
            return Inspected(
                dumps(writer.whole(answer)),
                answer.usage,
                answer=answer,
                is_empty=is_empty,
                is_refusal=only_refuses(answer.events, answer.finish),
            )

        operation = wire_format.stream_operation if request.stream else wire_format.plain_operation
        call = json_call(draft, operation, wire_format.headers)
        return Plan(call=call, draft=draft, inspect=inspect, reader=wire_format.reader, writer=writer)


def _check_size(conversation: Conversation) -> None:
    if len(conversation.system) + sum(len(turn.parts) for turn in conversation.turns) > MAX_TRANSLATED_PARTS:
        raise UntranslatableException(f"more than {MAX_TRANSLATED_PARTS:,} parts of messages cannot be translated")
    if len(conversation.tools) > MAX_TRANSLATED_TOOLS:
        raise UntranslatableException(f"more than {MAX_TRANSLATED_TOOLS:,} tools cannot be translated")


def _text_of(message: Json) -> str:
    content = message.get("content")
    if isinstance(content, str):
        return content
    return "".join(optional(part, "text", str) or "" for part in array_of(content, dict, "content"))


def refuse(body: Json, names: Iterable[str]) -> None:
    """These fields change what the answer is, and no other format can honour them."""
    for name in names:
        if body.pop(name, None) not in (None, False, [], {}):
            raise UntranslatableException(f"'{name}' cannot be translated for this provider")


def unsupported(what: str, kind: object) -> UntranslatableException:
    return UntranslatableException(f"{what} of type '{str(kind)[:40]}' cannot be translated for this provider")


def take(body: Json, *names: str) -> Json:
    return {name: body.pop(name) for name in names if name in body}
