"""LiteLLM's tags become labels, and a name that it routes by tag becomes one route for each set of tags."""

import re

from gateway.cli.litellm.section import Section
from gateway.cli.litellm.variables import Variables

Tags = frozenset[str]


def read_tags(params: Section, variables: Variables) -> Tags:
    written = map(variables.redact, params.names("tags"))
    return frozenset(re.sub(r"[^\w.:-]", "-", tag).lower()[:64] for tag in written if tag)


def serves(own: Tags, wanted: Tags) -> bool:
    """A tagged deployment may be reserved for those who send its tag, so a route with none leaves it out."""
    return wanted <= own if wanted else not own


def tagged_name(name: str, tags: Tags) -> str:
    """The tags come first, so that a wildcard's name still ends with its `*`."""
    return f"{'+'.join(sorted(tags)) or 'untagged'}/{name}"
