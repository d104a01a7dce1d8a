"""What must go from a request when the field that it depends on has gone."""

from providers.wire import Json, as_list, dig, field


def is_thinking(fields: Json) -> bool:
    return dig(field(fields, "thinking"), "type") in ("enabled", "adaptive")


def remove_thinking_edits(fields: Json) -> bool:
    """Claude refuses a context edit that clears thinking while thinking is off. Return whether there was one."""
    if "context_management" not in fields or is_thinking(fields):
        return False
    settings = field(fields, "context_management")
    edits = as_list(dig(settings, "edits"))
    kept = [edit for edit in edits if not str(dig(edit, "type")).startswith("clear_thinking")]
    if kept == edits:
        return False
    if kept:
        fields["context_management"] = settings | {"edits": kept}
    else:
        del fields["context_management"]
    return True


def without_empty_directives(messages: list[Json]) -> list[Json]:
    """A system message may be empty only while it sets an effort."""
    return [
        message
        for message in messages
        if dig(message, "role") != "system" or message.get("content") or message.get("output_config")
    ]
