"""Embeddings on Gemini, Vertex and Bedrock. Each takes fewer inputs a call than OpenAI, so a batch is split."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

from msgspec import Raw

from providers.errors import EmbeddingsCountMismatchException, UntranslatableException
from providers.formats.embeddings.compatible import encoded
from providers.formats.embeddings.vectors import judge_vector
from providers.http.transport import Reply
from providers.neutral.types import Inspected, Usage, count
from providers.wire import Json, dig, dumps, loads, present
from providers.wire.checked import array_of, checked, required, required_objects

MAX_INPUTS = 2048


class Vectors(NamedTuple):
    rows: list[list[float]]
    tokens: int


@dataclass(frozen=True, slots=True, kw_only=True)
class Embedder:
    operation: str
    batch_size: int
    encode: Callable[[list[str], str, int | None], Json]  # texts, model, dimensions
    decode: Callable[[Json], Vectors]

    def rows(self, reply: Reply, first: int, expected: int, *, packed: bool) -> Inspected:
        """One call's vectors as OpenAI's rows, without the brackets, ready to be joined."""
        vectors, tokens = self.decode(checked(loads(reply.body), dict, "reply"))
        if len(vectors) != expected or not all(vectors):
            raise EmbeddingsCountMismatchException(f"{len(vectors)} vectors for {expected} inputs", provider_status=200)
        written = [dumps(encoded(vector, packed)) for vector in vectors]
        for vector in written:
            judge_vector(vector, may_be_zero=False)
        rows = [
            {"object": "embedding", "index": index, "embedding": Raw(vector)}
            for index, vector in enumerate(written, first)
        ]
        return Inspected(dumps(rows)[1:-1], Usage(input=tokens or _tokens_in_header(reply)))


def join(parts: list[Inspected], model: str) -> Inspected:
    tokens = sum(part.usage.input for part in parts)
    rest = dumps({"model": model, "usage": {"prompt_tokens": tokens, "total_tokens": tokens}})[1:]
    return Inspected(
        b'{"object":"list","data":[%b],%b' % (b",".join(part.body for part in parts), rest), Usage(input=tokens)
    )


def texts_of(given: Any) -> list[str]:
    texts = [given] if isinstance(given, str) else given
    if not (isinstance(texts, list) and 0 < len(texts) <= MAX_INPUTS and all(isinstance(one, str) for one in texts)):
        raise UntranslatableException(f"this provider embeds 1 to {MAX_INPUTS} texts, and no token arrays")
    return texts


def _gemini(texts: list[str], model: str, dimensions: int | None) -> Json:
    shared = present(model=f"models/{model.removeprefix('models/')}", outputDimensionality=dimensions)
    return {"requests": [shared | {"content": {"parts": [{"text": one}]}} for one in texts]}


def _vertex_content(texts: list[str], model: str, dimensions: int | None) -> Json:
    config = dimensions and {"outputDimensionality": dimensions}
    return present(content={"parts": [{"text": texts[0]}]}, embedContentConfig=config)


def _from_gemini(reply: Json) -> Vectors:
    rows = required_objects(reply, "embeddings") if "embeddings" in reply else [required(reply, "embedding", dict)]
    tokens = _tokens(dig(reply, "usageMetadata", "promptTokenCount"))
    return Vectors([required(row, "values", list) for row in rows], tokens)


def _vertex(texts: list[str], model: str, dimensions: int | None) -> Json:
    parameters = dimensions and {"outputDimensionality": dimensions}
    return present(instances=[{"content": one} for one in texts], parameters=parameters)


def _from_vertex(reply: Json) -> Vectors:
    rows = [required(prediction, "embeddings", dict) for prediction in required_objects(reply, "predictions")]
    tokens = sum(_tokens(dig(row, "statistics", "token_count")) for row in rows)
    return Vectors([required(row, "values", list) for row in rows], tokens)


def _titan(texts: list[str], model: str, dimensions: int | None) -> Json:
    return present(inputText=texts[0], dimensions=dimensions)


def _cohere(texts: list[str], model: str, dimensions: int | None) -> Json:
    return present(texts=texts, input_type="search_document", output_dimension=dimensions)


def _from_cohere(reply: Json) -> Vectors:
    given = reply.get("embeddings")
    rows = given.get("float") if isinstance(given, dict) else given
    return Vectors(array_of(rows, list, "embeddings"), tokens=0)


def _from_titan(reply: Json) -> Vectors:
    return Vectors([required(reply, "embedding", list)], _tokens(reply.get("inputTextTokenCount")))


def _tokens_in_header(reply: Reply) -> int:
    """Bedrock reports them here for Cohere, whose body has no count."""
    given = reply.headers.get("x-amzn-bedrock-input-token-count", "")
    return int(given) if given.isdecimal() and len(given) < 10 else 0


def _tokens(value: object) -> int:
    """Vertex writes its counts as floats."""
    return count(int(value)) if isinstance(value, int | float) else 0


# By the name that a vendor's `embeddings_format` gives.
EMBEDDERS = {
    "gemini": Embedder(operation="batchEmbedContents", batch_size=100, encode=_gemini, decode=_from_gemini),
    "vertex_content": Embedder(operation="embedContent", batch_size=1, encode=_vertex_content, decode=_from_gemini),
    # A call takes 20,000 tokens in all.
    "vertex_predict": Embedder(operation="predict", batch_size=8, encode=_vertex, decode=_from_vertex),
    "cohere": Embedder(operation="invoke", batch_size=96, encode=_cohere, decode=_from_cohere),
    "titan": Embedder(operation="invoke", batch_size=1, encode=_titan, decode=_from_titan),
}
