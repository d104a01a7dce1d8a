"""Whether a model may work on a request for a long time before its stream shows anything."""

from providers.formats.endpoint import ClientRequest
from providers.profiles.models import ModelProfile
from providers.wire import dig, field


def may_reason(request: ClientRequest, profile: ModelProfile) -> bool:
    """A model that we know nothing of may."""
    if profile.never_reasons:
        return False
    fields = request.fields
    asked = (
        field(fields, "reasoning_effort")
        or dig(field(fields, "reasoning"), "effort")
        or dig(field(fields, "thinking"), "type")
    )
    if asked:
        return asked not in ("none", "disabled")
    return profile.reasons_by_default or not (profile.is_claude or profile.openai_reasoning)
