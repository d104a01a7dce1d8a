"""The address and credentials of Vertex and Bedrock, which are made from a project or a region."""

import re
from collections.abc import Mapping
from pathlib import Path

from gateway.config.schema import ProviderSettings
from providers.provider import Signer
from providers.vendors.credentials import AwsSigner, GoogleSigner


class MissingSettingError(Exception):
    pass


def bedrock(given: ProviderSettings, environ: Mapping[str, str], has_key: bool) -> tuple[str, Signer | None]:
    in_host = re.search(r"bedrock-runtime[\w-]*\.([\w-]+)\.", given.base_url or "")
    region = given.region or (in_host and in_host[1]) or environ.get("AWS_REGION") or environ.get("AWS_DEFAULT_REGION")
    if given.base_url and has_key:
        return given.base_url, None
    if not region:
        raise MissingSettingError("needs a region, or the variable AWS_REGION")
    base_url = given.base_url or f"https://bedrock-runtime.{region}.amazonaws.com"
    return base_url, None if has_key else AwsSigner(region, given.profile, given.headers)


def vertex(
    given: ProviderSettings, environ: Mapping[str, str], has_key: bool, folder: Path
) -> tuple[str, Signer | None]:
    project = given.project or environ.get("GOOGLE_CLOUD_PROJECT")
    location = given.location or environ.get("GOOGLE_CLOUD_LOCATION") or "global"
    hosts = {"global": "aiplatform", "us": "aiplatform.us.rep", "eu": "aiplatform.eu.rep"}
    base_url = given.base_url or f"https://{hosts.get(location, f'{location}-aiplatform')}.googleapis.com"
    if "/projects/" not in base_url:
        if not (project or has_key):
            raise MissingSettingError("needs a project, or the variable GOOGLE_CLOUD_PROJECT")
        base_url += "" if base_url.endswith(("/v1", "/v1beta1")) else "/v1"
        base_url += f"/projects/{project}/locations/{location}" if project else ""
    return base_url, None if has_key else GoogleSigner(given.credentials_file and str(folder / given.credentials_file))
