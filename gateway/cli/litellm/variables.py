"""Keeps secrets out of the result: each becomes a variable, and the user is told where its value stands."""

import re
from collections import Counter
from collections.abc import Iterator
from typing import Any

from gateway.cli.litellm.section import Section
from providers.wire import as_dict

_REFERENCE = re.compile(r"os\.environ/([A-Za-z_][A-Za-z0-9_]*)")
_SECRET_NAME = re.compile(r"(key|token|secret|password|authorization|credentials)$", re.IGNORECASE)
_LOOKS_SECRET = re.compile(r"^(sk-|Bearer |Basic )|://\S*[@?]")
_WORD = re.compile(r"[\w-]{8,}")


class Template(str):
    """Text whose `${...}` is ours, and is to be filled in. Any other text is escaped when it is written."""


class Variables:
    def __init__(self, config: dict[Any, Any]) -> None:
        self.to_set: dict[str, str] = {}  # each name, with what to set it to if LiteLLM did not read it too
        self._by_literal: dict[str, Template] = {}
        self._name_counts: Counter[str] = Counter()
        self._taken = set(_REFERENCE.findall(" ".join(_texts(config))))
        self._secrets = set(_texts(config, only_secrets=True))
        defined = config.get("environment_variables")
        self._defined_in_file = as_dict(defined)

    def reference(self, name: str) -> Template:
        origin = "its value under environment_variables" if name in self._defined_in_file else ""
        self.to_set.setdefault(name, origin)
        return Template(f"${{{name}}}")

    def first_defined(self, *names: str) -> str | None:
        """LiteLLM reads some variables without being told to, and the file can set them."""
        return next((name for name in names if name in self._defined_in_file), None)

    def plain(self, section: Section, key: str) -> str | None:
        """A value that is no secret, such as a region."""
        value = section.text(key)
        if value and (is_reference(value) or self.redact(value) != value):
            return self.secret(section, key, name=key)
        return value

    def secret(self, section: Section, key: str, *, name: str, advice: str = "") -> Template | None:
        value = section.text(key)
        if value is None:
            return None
        found = _REFERENCE.fullmatch(value)
        if found and self.redact(found[1]) == found[1]:
            return self.reference(found[1])
        if value not in self._by_literal:
            variable = self._unused(name)
            self.to_set[variable] = f"the value of {section.path_of(key)}{advice}"
            self._by_literal[value] = Template(f"${{{variable}}}")
        return self._by_literal[value]

    def structure(self, section: Section, key: str) -> Any:
        """A value of any shape. Text in it that may be a secret becomes a variable."""
        section.use(key)
        return self._without_secrets(section.values.get(key), key, section.path, in_headers=False)

    def _without_secrets(self, value: Any, key: str, path: str, *, in_headers: bool) -> Any:
        holder = Section({key: value}, path)
        if isinstance(value, dict):
            in_headers = in_headers or key.lower().endswith("headers")
            return {
                self.redact(str(name)): self._without_secrets(
                    inner, str(name), holder.path_of(key), in_headers=in_headers
                )
                for name, inner in value.items()
            }
        if isinstance(value, list):
            return [self._without_secrets(inner, key, path, in_headers=in_headers) for inner in value]
        if value is None or isinstance(value, int | float):
            return value
        text = str(value)
        is_secret = in_headers or _SECRET_NAME.search(key) or _LOOKS_SECRET.search(text) or self.redact(text) != text
        return self.secret(holder, key, name="BODY_SECRET") if is_secret or is_reference(text) else text

    def redact(self, text: str) -> str:
        """For a secret that also stands where none is expected."""
        return _WORD.sub(lambda word: "REDACTED" if word[0] in self._secrets else word[0], text)

    def _unused(self, wanted: str) -> str:
        stem = re.sub(r"[^A-Z0-9]+", "_", wanted.upper())
        while True:
            self._name_counts[stem] += 1
            count = self._name_counts[stem]
            name = stem if count == 1 else f"{stem}_{count}"
            if name not in self._taken and name not in self.to_set:
                return name


def is_reference(value: str) -> bool:
    return value.startswith("os.environ/")


def _texts(value: Any, *, only_secrets: bool = False, key: str = "") -> Iterator[str]:
    if isinstance(value, dict):
        for inner_key, inner in value.items():
            yield from _texts(inner, only_secrets=only_secrets, key=str(inner_key))
    elif isinstance(value, list):
        for inner in value:
            yield from _texts(inner, only_secrets=only_secrets, key=key)
    elif isinstance(value, str) and (not only_secrets or _SECRET_NAME.search(key)):
        yield value.strip().removeprefix("Bearer ")
