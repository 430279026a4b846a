"""Every wire API that the gateway speaks."""

from worktrial.gateway.chat import Chat
from worktrial.gateway.gemini import Gemini
from worktrial.gateway.messages import Messages
from worktrial.gateway.responses import Responses
from worktrial.gateway.wire import Wire

WIRES: dict[str, Wire] = {
    "messages": Messages(),
    "chat": Chat(),
    "responses": Responses(),
    "gemini": Gemini(),
}
