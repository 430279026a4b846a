"""What is particular to Amazon Bedrock: signed requests, and its own framing of a stream."""

import base64
import json
from collections.abc import AsyncIterator
from typing import Any

from worktrial.core.errors import SettingError
from worktrial.gateway.access import NoCredentials, in_thread
from worktrial.gateway.wire import as_text, parse_object

EVENT_STREAM = "application/vnd.amazon.eventstream"


class Signer:
    origin = "your AWS sign-in"

    def __init__(self, region: str, service: str) -> None:
        self.secrets: set[str] = set()
        self._region = region
        self._service = service
        self._credentials: Any = None

    async def signed(self, url: str, headers: dict[str, str], body: bytes) -> dict[str, str]:
        def sign() -> dict[str, str]:
            from botocore.auth import SigV4Auth
            from botocore.awsrequest import AWSRequest
            from botocore.session import get_session

            self._credentials = self._credentials or get_session().get_credentials()
            if self._credentials is None:
                raise NoCredentials(
                    "none was found. Set $AWS_PROFILE, or $AWS_BEARER_TOKEN_BEDROCK"
                )
            now = self._credentials.get_frozen_credentials()  # It renews those that expire.
            self.secrets = self.secrets | {now.access_key, now.secret_key, now.token or ""}
            request = AWSRequest("POST", url, headers, body)
            SigV4Auth(now, self._service, self._region).add_auth(request)
            return dict(request.headers)

        signed: dict[str, str] = await in_thread(self.origin, sign)
        return signed


def default_region() -> str | None:
    from botocore.exceptions import BotoCoreError
    from botocore.session import get_session

    try:
        region: str | None = get_session().get_config_variable("region")
    except BotoCoreError as error:
        raise SettingError("model", f"{error}. Mend your AWS settings.") from None
    return region


async def as_server_sent_events(chunks: AsyncIterator[bytes]) -> AsyncIterator[bytes]:
    """Each of its frames wraps one event of the Messages API. Raises ValueError for a bad one."""
    from botocore.eventstream import EventStreamBuffer, ParserError

    frames = EventStreamBuffer()
    async for data in chunks:
        frames.add_data(data)
        try:
            arrived = list(frames)
        except (ParserError, KeyError) as error:
            raise ValueError(str(error)) from None
        for frame in arrived:
            payload = parse_object(frame.payload)
            if frame.headers.get(":message-type") == "event":
                event = parse_object(base64.b64decode(as_text(payload.get("bytes"))))
            else:
                error_type = str(frame.headers.get(":exception-type"))
                event = {"type": "error", "error": payload | {"type": error_type}}
            name = "".join(as_text(event.get("type")).split())
            yield f"event: {name}\ndata: {json.dumps(event)}\n\n".encode()
