"""The neutral form in which different formats meet: a conversation going out, and events coming back.

A long history has many thousands of parts. They form no cycles, so the garbage collector is spared the frequent ones.
"""

from collections.abc import Mapping, Sequence
from typing import Any, Literal

from msgspec import Struct, field
from msgspec.structs import replace

from providers.errors import UntranslatableException
from providers.wire import Json

MAX_TOKENS = 100_000_000  # in one call; more is the provider's mistake, and would use up a budget

EFFORT_BUDGETS = {"minimal": 1024, "low": 2048, "medium": 8192, "high": 16_384, "xhigh": 24_576, "max": 24_576}


class Text(Struct, frozen=True, gc=False):
    text: str
    cache: Json | None = None  # Anthropic's cache_control mark
    is_system: bool = False  # in a user's turn: it came as a system message in mid-conversation


class Media(Struct, frozen=True):
    kind: Literal["image", "document", "audio", "video"]
    mime: str = ""
    data: str = ""  # base64
    url: str = ""
    name: str = ""
    detail: str | None = None

    @classmethod
    def from_url(
        cls, kind: Literal["image", "document", "video"], url: str, name: str = "", detail: str | None = None
    ) -> "Media":
        if not url.startswith("data:"):
            return cls(kind, url=url, name=name, detail=detail)
        head, _, data = url.partition(",")
        mime, _, _ = head.removeprefix("data:").partition(";")
        return cls(kind, mime=mime.lower().replace("/jpg", "/jpeg"), data=data, name=name, detail=detail)

    def as_url(self) -> str:
        return self.url or f"data:{self.mime};base64,{self.data}"


class Thought(Struct, frozen=True, gc=False):
    """Readable reasoning."""

    text: str


class SignedReasoning(Struct, frozen=True):
    """Signed or encrypted reasoning. `block` is what its issuer wants back, in the issuer's format."""

    wire_format: str = field(name="dialect")  # clients keep envelopes that hold it under this name
    signature: str
    block: Json
    issuer: str = ""


class ToolCall(Struct, frozen=True, gc=False):
    """In an answer, `arguments` is the first piece of the JSON text, and any ToolArguments follow directly."""

    id: str
    name: str
    arguments: str = ""


class ToolArguments(Struct, frozen=True, gc=False):
    text: str


class ToolResult(Struct, frozen=True, gc=False):
    id: str
    parts: list[Text | Media]
    is_error: bool = False
    cache: Json | None = None


class Citation(Struct, frozen=True):
    """A source of the answer. An `end` of 0 means that the vendor did not say which characters rest on it."""

    url: str
    title: str = ""
    quote: str = ""
    start: int = 0
    end: int = 0

    def located(self, text_length: int) -> Json:
        """As OpenAI's formats write it."""
        place = {"url": self.url, "title": self.title, "start_index": self.start, "end_index": self.end or text_length}
        return place | {"content": self.quote} if self.quote else place


class Opaque(Struct, frozen=True):
    """Output with no neutral form. It can be passed on, never continued.

    If it is part of the answer, as audio is, `lost` names it and the answer cannot be translated.
    For a hosted tool's working steps, which can be left out, `lost` is empty.
    """

    lost: str = ""
    is_refusal: bool = False  # the text beside it is the model's refusal


class Progress(Struct, frozen=True):
    """A sign of life that is not output."""


Part = Text | Media | Thought | SignedReasoning | ToolCall | ToolResult
Event = Text | Media | Citation | Thought | SignedReasoning | ToolCall | ToolArguments | Opaque | Progress
HostedTool = Literal["code_execution", "web_fetch"]
Finish = Literal["stop", "length", "tool_calls", "content_filter"]


class Turn(Struct, gc=False):
    role: Literal["user", "assistant"]
    parts: list[Part]


class Tool(Struct, frozen=True):
    name: str
    description: str | None
    schema: Json
    strict: bool = False
    cache: Json | None = None


class WebSearch(Struct, frozen=True):
    """The provider's own search. An encoder that sends it sets `Draft.searches_web`, and `translate` does the rest."""

    allowed_domains: list[str] = []
    blocked_domains: list[str] = []
    location: dict[str, str] = {}  # any of city, region, country and timezone
    max_uses: int | None = None
    is_offline: bool = False  # it may read only the provider's index, and fetch no page
    is_forced: bool = False  # `tool_choice` then stays "auto", as it speaks of the client's own tools


class Format(Struct, frozen=True):
    """A JSON answer, of any shape when there is no schema."""

    schema: Json | None = None
    name: str = "answer"
    strict: bool = False
    description: str = ""  # what the answer is for


class Conversation(Struct):
    system: list[Text] = field(default_factory=list)
    turns: list[Turn] = field(default_factory=list)
    tools: list[Tool] = field(default_factory=list)
    web_search: WebSearch | None = None
    hosted_tools: list[HostedTool] = field(default_factory=list)  # besides the search
    tool_choice: Literal["auto", "none", "required"] = "auto"
    forced_tool: str | None = None
    parallel_tools: bool = True
    format: Format | None = None
    max_tokens: int | None = None
    stop: list[str] = field(default_factory=list)
    sampling: dict[str, Any] = field(default_factory=dict)  # under chat completions' names
    effort: str | None = None
    thinking_budget: int | None = None
    ignored: list[str] = field(default_factory=list)  # request fields with no neutral form and no bearing on meaning

    def add(self, role: str, parts: Sequence[Part]) -> None:
        """System messages at the start are the system prompt. A later one stays in place, so the prefix is stable."""
        if role in ("user", "assistant"):
            if self.turns and self.turns[-1].role == role:
                self.turns[-1].parts += parts
            else:
                self.turns.append(Turn("user" if role == "user" else "assistant", [*parts]))
        elif role not in ("system", "developer"):
            raise UntranslatableException(f"a message with role '{str(role)[:40]}' cannot be translated")
        elif self.turns:
            self.add("user", [replace(part, is_system=True) if type(part) is Text else part for part in parts])
        else:
            self.system += [part for part in parts if type(part) is Text]
            if not all(type(part) is Text for part in parts):
                raise UntranslatableException("a system message holds more than text")

    @property
    def plain_effort(self) -> str:
        """The nearest of the three levels that every reasoning model knows."""
        if self.budget < 4096:
            return "low"
        return "medium" if self.budget < 16_000 else "high"

    @property
    def budget(self) -> int:
        return self.thinking_budget or EFFORT_BUDGETS.get(self.effort or "", 8192)


class Billing(Struct, frozen=True, kw_only=True):
    """What a reply says of its bill, beyond the totals of tokens."""

    shape: str = ""  # the format that `usage` is in
    usage: Any = None  # as the provider wrote it, for the kinds of token
    units: Mapping[str, float] = {}  # seconds, characters and tool calls, under the catalog's names
    cost: float | None = None  # in US dollars, where the vendor states it
    model: str = ""
    is_fallback: bool = False  # the vendor had `model` answer in place of the one asked for
    service_tier: str = ""
    speed: str = ""
    geography: str = ""
    steps: tuple["Usage", ...] = ()  # billed too, and left out of the totals


class Usage(Struct, frozen=True):
    """`input` includes cache reads and writes, and `output` includes reasoning."""

    input: int = 0
    output: int = 0
    cached: int = 0
    cache_written: int = 0
    cache_written_1h: int = 0  # the part of `cache_written` that is kept for an hour, at a higher price
    reasoning: int = 0
    billing: Billing | None = None

    def __add__(self, other: "Usage") -> "Usage":
        """Billing is by the reply, so a sum has none."""
        counts = (name for name in self.__struct_fields__ if name != "billing")
        return Usage(**{name: getattr(self, name) + getattr(other, name) for name in counts})

    @property
    def is_blank(self) -> bool:
        """It holds nothing to bill."""
        billing = self.billing
        has_more = billing and (billing.cost or billing.steps or any(billing.units.values()))
        return not (self.input or self.output or has_more)

    def with_steps(self) -> "Usage":
        """All the tokens that are billed."""
        return sum(self.billing.steps, self) if self.billing else self


class Answer(Struct, frozen=True):
    events: list[Event]
    finish: Finish
    usage: Usage


class Inspected(Struct, frozen=True):
    """A plain reply that is fit for the client, with what the gateway needs to know of it."""

    body: bytes
    usage: Usage = Usage()
    signed_reasoning: Sequence[SignedReasoning] = ()
    content_type: str = "application/json"
    estimated: bool = False  # worked out by the gateway, with no call
    is_empty: bool = False  # it claims a normal end, and holds nothing but perhaps reasoning
    is_refusal: bool = False  # it holds nothing but a refusal on grounds of content
    answer: Answer | None = None  # enough of a model's answer to judge it by


def says_something(events: Sequence[Event]) -> bool:
    return any(isinstance(event, Text | Media | ToolCall | Opaque) for event in events)


def only_refuses(events: Sequence[Event], finish: Finish | None) -> bool:
    if any(type(event) is Opaque and event.is_refusal for event in events):
        return True
    return finish == "content_filter" and not says_something(events)


def count(value: Any) -> int:
    """A token count as a provider reported it. Odd usage is no reason to lose an answer."""
    return value if type(value) is int and 0 < value <= MAX_TOKENS else 0
