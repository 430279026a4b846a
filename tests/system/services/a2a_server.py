"""A real A2A server, built with the SDK around one coroutine."""

from a2a.helpers import new_task_from_user_message
from a2a.server.agent_execution import AgentExecutor
from a2a.server.request_handlers import DefaultRequestHandler
from a2a.server.routes import create_agent_card_routes, create_jsonrpc_routes, create_rest_routes
from a2a.server.tasks import InMemoryTaskStore, TaskUpdater
from a2a.types import AgentCapabilities, AgentCard, AgentInterface, AgentSkill
from starlette.applications import Starlette


class Executor(AgentExecutor):
    """`work` is given the request's context and the task's updater."""

    def __init__(self, work, makes_task=True):
        self.work, self.makes_task = work, makes_task
        self.contexts, self.cancelled = [], []

    async def execute(self, context, event_queue):
        self.contexts.append(context)
        updater = TaskUpdater(event_queue, context.task_id, context.context_id)
        if self.makes_task and not context.current_task:
            await event_queue.enqueue_event(new_task_from_user_message(context.message))
        await self.work(context, updater)

    async def cancel(self, context, event_queue):
        self.cancelled.append(context.task_id)
        await TaskUpdater(event_queue, context.task_id, context.context_id).cancel()


def a2a_app(executor, url, streaming=True, binding="JSONRPC", version="1.0"):
    card = AgentCard(
        name="Tested",
        description="An agent under test.",
        version="1",
        supported_interfaces=[
            AgentInterface(url=url, protocol_binding=binding, protocol_version=version)
        ],
        capabilities=AgentCapabilities(streaming=streaming),
        default_input_modes=["text/plain"],
        default_output_modes=["text/plain"],
        skills=[AgentSkill(id="answer", name="Answer", description="Answers.", tags=["any"])],
    )
    handler = DefaultRequestHandler(executor, InMemoryTaskStore(), card)
    if binding == "JSONRPC":
        routes = create_jsonrpc_routes(handler, "/", enable_v0_3_compat=version == "0.3")
    else:
        routes = create_rest_routes(handler)
    return Starlette(routes=[*create_agent_card_routes(card), *routes])
