"""Every vendor, by the `type` that names it in the priority file."""

from providers.vendors.anthropic import Anthropic
from providers.vendors.azure import Azure
from providers.vendors.bedrock import Bedrock
from providers.vendors.google import Gemini, Vertex
from providers.vendors.openai import OpenAI
from providers.vendors.vendor import Vendor

VENDORS: dict[str, type[Vendor]] = {
    vendor.name: vendor for vendor in (OpenAI, Anthropic, Azure, Gemini, Vertex, Bedrock)
}
