"""What the gateway asks of every vendor."""

from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar, Self
from urllib.parse import quote

from msgspec import Struct

from providers.errors import UntranslatableException
from providers.profiles.servers import ServerProfile
from providers.wire import Json

# Given the method, URL and body, returns the headers that authenticate them.
Signer = Callable[[str, str, bytes], Awaitable[dict[str, str]]]


class MissingSettingError(Exception):
    """The message continues a sentence that begins with the provider's name."""


@dataclass(frozen=True, slots=True, kw_only=True, repr=False)
class VendorSettings:
    """The settings of a provider that decide its address and credentials."""

    base_url: str | None
    has_key: bool
    headers: Mapping[str, str]
    environ: Mapping[str, str]
    api_version: str | None
    region: str | None
    profile: str | None
    project: str | None
    location: str | None
    credentials_file: Path | None


class ApiRequest(Struct, frozen=True):
    """A request before it is addressed and encoded."""

    operation: str
    fields: Json
    headers: Mapping[str, str]


class Vendor(ABC):
    """One vendor's API at one address."""

    name: ClassVar[str]
    may_serve_responses = False  # whether a provider's `responses` setting applies
    relays_prefill: ClassVar[bool] = True  # whether a final assistant message reaches the model as one to carry on
    resells_claude: ClassVar[bool] = False  # a cloud, which lacks some of the features of Anthropic's own API
    renamed_betas: ClassVar[Mapping[str, str]] = {}  # its own names for Anthropic's beta flags
    betas: ClassVar[tuple[str, ...] | None] = None  # if set, it takes only the beta flags that start with one of these
    missing_anthropic_tools: ClassVar[tuple[str, ...]] = ()  # how the types of the hosted tools that it lacks start
    takes_only_inline_media: ClassVar[bool] = False  # its Messages API takes no image or document by URL or file id
    uses_aws_event_stream: ClassVar[bool] = False  # in place of server-sent events

    def __init__(self, base_url: str, signer: Signer | None = None) -> None:
        self.base_url = base_url
        self.signer = signer  # authenticates calls where the provider has no key

    @classmethod
    def configure(cls, settings: VendorSettings) -> Self:
        if not settings.base_url:
            raise MissingSettingError("needs a base_url")
        return cls(settings.base_url)

    @abstractmethod
    def wire_format(self, model: str) -> str:
        """The format in which this model takes a conversation: a name in `providers.formats.table`."""

    def also_serves_messages(self, model: str) -> bool:
        """Whether a client's Messages request can pass as it is, though translations go to another format."""
        return False

    def counts_messages(self, model: str) -> bool:
        """Whether it can count the tokens of a Messages request."""
        return self.wire_format(model) == "messages"

    def server_of(self, model: str) -> ServerProfile | None:
        """For a model whose server is not the provider's usual one."""
        return None

    def repackage(self, request: ApiRequest) -> ApiRequest:
        """The request as this vendor wants it, where that departs from the format's own API."""
        return request

    def embeddings_format(self, model: str) -> str | None:
        """`openai`, a name in `providers.formats.embeddings.clouds`, or None if we know of none for this model."""
        return None

    @abstractmethod
    def url(self, model: str, operation: str) -> str:
        """`operation` is the format's name for what to do, such as `chat/completions` or `converse`."""

    def auth_headers(self, key: str) -> dict[str, str]:
        return {"authorization": f"Bearer {key}"}


def version_in_body(request: ApiRequest, cloud_version: str) -> str:
    """Each cloud has its own name for the 2023 version of the Messages API, and Anthropic's for later ones."""
    asked = request.headers.get("anthropic-version", "2023-06-01")
    return cloud_version if asked == "2023-06-01" else asked


def path_segment(model: str, safe: str = "") -> str:
    """A client can name the model, and must not reach another path with it."""
    if not model.strip("."):
        raise UntranslatableException("the model's name cannot stand in a URL")
    return quote(model, safe=safe)
