"""Where the fields that only tune an answer stand in a request, in any format.

Tools, input and required output formats are not among them. The search never enters a schema, a tool's arguments or
a tool's result, where a field of the same name would be the client's own data.
"""

from collections.abc import Iterator
from typing import NamedTuple

from providers.wire import Json

# Names are compared in lower case and without underscores, so that snake case and camel case are one.
CAPS = frozenset({"maxtokens", "maxcompletiontokens", "maxoutputtokens"})
EFFORTS = frozenset({"reasoningeffort", "effort", "thinkinglevel"})
CACHE_MARKS = frozenset({"cachecontrol", "cachepoint"})
_SAMPLING = "temperature topp topk minp seed randomseed presencepenalty frequencypenalty repetitionpenalty verbosity"
_THINKING = "reasoning thinking thinkingconfig thinkingbudget includethoughts summary contextmanagement"
_BOOKKEEPING = (
    "user metadata safetyidentifier servicetier promptcachekey promptcacheretention promptcacheoptions streamoptions"
    " prediction speed"
)
_SETTINGS = CAPS | EFFORTS | CACHE_MARKS | frozenset(f"{_SAMPLING} {_THINKING} {_BOOKKEEPING}".split())
_NO_OPS = {"n": 1, "candidatecount": 1, "paralleltoolcalls": True, "logprobs": False, "store": False}
_ECHOED = frozenset({"reasoning", "reasoningcontent", "reasoningdetails"})

_GROUPS = "generationconfig inferenceconfig additionalmodelrequestfields outputconfig reasoning thinkingconfig text"
_HOLDER_NAMES = "messages input system content tools toolconfig function toolspec responseformat jsonschema text format"
_SETTING_GROUPS = frozenset(_GROUPS.split())
_HOLDERS = frozenset(_HOLDER_NAMES.split())  # of cache marks, `strict` and echoed reasoning


class Place(NamedTuple):
    holder: Json
    key: str

    @property
    def name(self) -> str:
        return fold(self.key)


def fold(name: str) -> str:
    return name.replace("_", "").lower()


def tuning_places(body: Json) -> list[Place]:
    """Inner settings come before their group, so that the least is given up."""
    return [*_settings(body, depth=0), *_marks(body, parent="")]


def _settings(group: Json, depth: int) -> Iterator[Place]:
    for key, value in group.items():
        name = fold(key)
        if name in _SETTING_GROUPS and isinstance(value, dict) and depth < 2:
            yield from _settings(value, depth + 1)
        # Without `store: false`, the Responses API would store what the client asked it not to.
        is_no_op = name in _NO_OPS and value == _NO_OPS[name] and not (name == "store" and "input" in group)
        if name in _SETTINGS or is_no_op:
            yield Place(group, key)


def _marks(holder: Json, parent: str) -> Iterator[Place]:
    for key, value in holder.items():
        name = fold(key)
        if parent and (name in CACHE_MARKS or name == "strict" or (name in _ECHOED and parent == "messages")):
            yield Place(holder, key)
        elif name in _HOLDERS and not (parent and name == "input"):  # an inner `input` holds a tool's arguments
            for inner in value if isinstance(value, list) else [value]:
                if isinstance(inner, dict):
                    yield from _marks(inner, parent=name)
