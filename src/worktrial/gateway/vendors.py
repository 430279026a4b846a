"""The services that a model's name can start with, and where each is found."""

import os
import re
from importlib.util import find_spec
from typing import NamedTuple
from urllib.parse import urlsplit

from worktrial.core.agent import Api
from worktrial.core.errors import SettingError
from worktrial.core.extras import how_to_install
from worktrial.gateway import bedrock
from worktrial.gateway.access import Access, from_azure, from_google

SCRIPTED = "scripted"


class Vendor(NamedTuple):
    apis: tuple[Api, ...]  # The best first.
    base_url: str = ""
    url_variable: str = ""
    key_variables: tuple[str, ...] = ()
    version: str = ""  # Its libraries take a base URL without this. Both forms are accepted.
    library: str = ""  # For a cloud, the module that signs in. Its extra has the vendor's name.


VENDORS = {
    "anthropic": Vendor(
        ("messages",),
        "https://api.anthropic.com",
        "ANTHROPIC_BASE_URL",
        ("ANTHROPIC_API_KEY",),
        "/v1",
    ),
    "openai": Vendor(
        ("responses", "chat"), "https://api.openai.com/v1", "OPENAI_BASE_URL", ("OPENAI_API_KEY",)
    ),
    "google": Vendor(
        ("gemini",),
        "https://generativelanguage.googleapis.com",
        "GOOGLE_GEMINI_BASE_URL",
        ("GEMINI_API_KEY", "GOOGLE_API_KEY"),
        "/v1beta",
    ),
    "openrouter": Vendor(
        ("chat", "messages", "responses"),
        "https://openrouter.ai/api/v1",
        key_variables=("OPENROUTER_API_KEY",),
    ),
    "azure": Vendor(
        ("responses", "chat"),
        url_variable="AZURE_OPENAI_ENDPOINT",
        key_variables=("AZURE_OPENAI_API_KEY",),
        library="azure.identity",
    ),
    "bedrock": Vendor(
        ("chat", "responses"), key_variables=("AWS_BEARER_TOKEN_BEDROCK",), library="botocore"
    ),
    "vertex": Vendor(("gemini",), library="google.auth"),
    SCRIPTED: Vendor(("chat", "messages", "responses", "gemini")),
}


def apis_of(name: str, model: str) -> tuple[Api, ...]:
    is_claude = name in ("bedrock", "vertex") and "claude" in model
    return ("messages",) if is_claude else VENDORS[name].apis


def cloud_url(name: str, model: str, given: str) -> str:
    """What comes before a route's path, from what the user gave, if anything."""
    if name == "azure":
        if not given:
            raise SettingError(
                "base_url",
                "give the resource's address, such as https://NAME.openai.azure.com, here or in "
                "$AZURE_OPENAI_ENDPOINT.",
            )
        return given
    if name == "bedrock":
        _require_library(name)
        return given or f"https://bedrock-runtime.{_aws_region('')}.amazonaws.com"
    if "/projects/" in given:
        return given
    project = os.environ.get("GOOGLE_CLOUD_PROJECT", "")
    location = os.environ.get("GOOGLE_CLOUD_LOCATION") or "global"
    if not re.fullmatch(r"[\w.:-]+/[a-z0-9-]+", f"{project}/{location}"):
        raise SettingError(
            "model", "set $GOOGLE_CLOUD_PROJECT, and $GOOGLE_CLOUD_LOCATION if it is not global."
        )
    hosts = {"global": "aiplatform", "us": "aiplatform.us.rep", "eu": "aiplatform.eu.rep"}
    host = given or f"https://{hosts.get(location, f'{location}-aiplatform')}.googleapis.com"
    version = "v1" if "claude" in model else "v1beta1"  # As each maker's own library has it.
    return f"{host}/{version}/projects/{project}/locations/{location}"


def cloud_sign_in(name: str, base_url: str) -> Access:
    """For a user who gives no key: whatever the cloud's own library finds."""
    _require_library(name)
    if name == "bedrock":
        service = "bedrock-mantle" if is_mantle(base_url) else "bedrock"
        return Access(signer=bedrock.Signer(_aws_region(base_url), service))
    token = from_azure() if name == "azure" else from_google()
    return Access("authorization", token)


def is_mantle(base_url: str) -> bool:
    """Bedrock's second endpoint, which speaks each maker's API unchanged."""
    return (urlsplit(base_url).hostname or "").startswith("bedrock-mantle.")


def _aws_region(base_url: str) -> str:
    if named := re.search(r"bedrock-[a-z-]+\.([a-z]{2}(?:-[a-z]+)+-\d+)\.", base_url):
        return named[1]
    region = os.environ.get("AWS_REGION") or bedrock.default_region() or ""
    if not re.fullmatch(r"[a-z0-9-]+", region):
        raise SettingError("model", "Bedrock needs a region. Set it: export AWS_REGION=us-east-1")
    return region


def _require_library(name: str) -> None:
    library = VENDORS[name].library
    if not (find_spec(library.partition(".")[0]) and find_spec(library)):
        raise SettingError("model", f"{name} needs more packages. {how_to_install(name)}")
