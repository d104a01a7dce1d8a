"""Pydantic's errors as problems with a line, in plain words."""

import re
from collections.abc import Iterator

from pydantic import ValidationError
from pydantic_core import ErrorDetails

from gateway.config.document import Document, did_you_mean
from gateway.config.problems import UNSET, Problem
from gateway.config.values import BadKey


def schema_problems(invalid: ValidationError, document: Document) -> Iterator[Problem]:
    errors = invalid.errors()
    may_hold_unset = bool(document.problems)
    bad_keys = [error for error in errors if isinstance(error["input"], BadKey)]
    misspelt = {(*error["loc"][:-1], error["input"].meant) for error in bad_keys}
    for error in errors:
        given = error["input"]
        if isinstance(given, BadKey):
            # A missing colon can make a secret part of a key, so only a leading word is shown.
            shown = re.sub(r"(?s)^([A-Za-z_-]{0,30}+).+", r"\1...", given.key)
            yield document.locate((*error["loc"][:-1], shown), given.problem, line_of=given.key)
            continue
        if error["type"] == "missing":
            if error["loc"] not in misspelt:
                yield document.locate(error["loc"], "missing; add it")
        elif not (may_hold_unset and UNSET in str(given)):
            below = error.get("ctx", {}).get("below", ())
            path = tuple(step for step in (*error["loc"], *below) if step != "[key]")
            yield document.locate(path, _explain(error))


def _explain(error: ErrorDetails) -> str:
    if error["type"] == "too_short":
        return "is empty; list at least one"
    if error["type"] == "string_pattern_mismatch":
        return "this name holds a space, slash or other character that it cannot; rename it"
    text = error["msg"].replace("Input should", "should").replace("dictionary", "mapping of 'name: settings'")
    if error["type"] == "literal_error":
        quoted_choices = error["ctx"]["expected"].split("'")[1::2]
        text += did_you_mean(str(error["input"]), quoted_choices)
    return text
