"""What a deployment's `model` says: its provider, the model's name there, and at times a region or an API."""

import re
from typing import NamedTuple

from gateway.cli.litellm.section import Section
from gateway.cli.litellm.variables import Template, Variables

_PREFIX_OF_BARE_MODEL = {
    "openai": re.compile(r"gpt-|chatgpt-|o\d|text-embedding-(3|ada)|ft:|dall-e|whisper|tts-"),
    "anthropic": re.compile(r"claude-"),
    "vertex_ai": re.compile(r"gemini-"),
    "bedrock": re.compile(r"(\w+\.)?(anthropic|amazon|meta|mistral|cohere)\."),
}
_SPOKEN_API = re.compile(r"^(converse|invoke|responses|o_series|gpt5_series)/")
_AWS_REGION = re.compile(r"[a-z]{2,4}(-[a-z]+)+-\d")
_VERTEX_PARTNER = re.compile(r"llama|mi[sx]tral|codestral|jamba|qwen|deepseek|gpt-oss|minimax|moonshot|zai-org")


class UnsupportedError(Exception):
    """Why a deployment cannot be carried over."""


class Model(NamedTuple):
    prefix: str
    name: str
    region: str | None = None


def read_model(params: Section, variables: Variables) -> Model:
    model = _split(params, variables)
    if isinstance(model.name, Template):
        return model
    name = _SPOKEN_API.sub("", model.name)
    if model.prefix in ("bedrock", "bedrock_converse"):
        return _on_bedrock(model.prefix, name)
    if model.prefix in ("vertex_ai", "vertex_ai_beta") and _VERTEX_PARTNER.search(name):
        raise UnsupportedError("it is a partner's model, and on Vertex the gateway calls only Google's and Claude")
    if model.prefix == "fireworks_ai" and name != "*" and not name.startswith("accounts/"):
        name = f"accounts/fireworks/models/{name}"
    return Model(model.prefix, name)


def _on_bedrock(prefix: str, name: str) -> Model:
    first, slash, rest = name.partition("/")
    if not slash or first.startswith("arn:"):
        return Model(prefix, name)
    if _AWS_REGION.fullmatch(first):
        return _on_bedrock(prefix, _SPOKEN_API.sub("", rest))._replace(region=first)
    raise UnsupportedError("its model chooses an API of Bedrock's that the gateway does not speak")


def _split(params: Section, variables: Variables) -> Model:
    model = variables.plain(params, "model")
    if not model:
        raise UnsupportedError("it has no litellm_params.model")
    declared = params.text("custom_llm_provider")
    if isinstance(model, Template):
        if not declared:
            raise UnsupportedError("its model is in a variable, so the provider is unknown; write it out")
        return Model(declared.lower(), model)
    if declared:
        return Model(declared.lower(), model.removeprefix(f"{declared}/"))
    prefix, slash, name = model.partition("/")
    if slash:
        return Model(prefix.lower(), name)
    for prefix, pattern in _PREFIX_OF_BARE_MODEL.items():
        if pattern.match(model):
            return Model(prefix, model)
    if params.values.get("api_base"):
        return Model("openai", model)
    raise UnsupportedError("its model names no provider")
