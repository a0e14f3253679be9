"""An agent of the A2A SDK on PORT, which speaks 1.0 and 0.3. It lies under PREFIX, if that is given before PORT."""

import sys

import uvicorn
from a2a.helpers.proto_helpers import new_text_message
from a2a.server.agent_execution import AgentExecutor, RequestContext
from a2a.server.events import EventQueue
from a2a.server.request_handlers import DefaultRequestHandler
from a2a.server.routes import create_agent_card_routes, create_jsonrpc_routes
from a2a.server.tasks import InMemoryTaskStore
from a2a.types import AgentCapabilities, AgentCard, AgentInterface, AgentSkill
from starlette.applications import Starlette
from starlette.routing import Mount


class Echo(AgentExecutor):
    async def execute(self, context: RequestContext, event_queue: EventQueue) -> None:
        if context.get_user_input() == "fail":
            raise RuntimeError("told to fail")
        await event_queue.enqueue_event(new_text_message("heard"))

    async def cancel(self, context: RequestContext, event_queue: EventQueue) -> None:
        raise NotImplementedError


prefix, port = "".join(sys.argv[1:-1]), int(sys.argv[-1])
card = AgentCard(
    name="peer",
    description="Echoes",
    version="1",
    capabilities=AgentCapabilities(streaming=True),
    default_input_modes=["text/plain"],
    default_output_modes=["text/plain"],
    skills=[AgentSkill(id="echo", name="Echo", description="Echoes", tags=["test"])],
    supported_interfaces=[
        AgentInterface(url=f"http://127.0.0.1:{port}{prefix}/rpc", protocol_binding="JSONRPC", protocol_version=version)
        for version in ("1.0", "0.3")
    ],
)
handler = DefaultRequestHandler(Echo(), InMemoryTaskStore(), card)
routes = create_agent_card_routes(card) + create_jsonrpc_routes(handler, "/rpc", enable_v0_3_compat=True)
uvicorn.run(Starlette(routes=[Mount(prefix, routes=routes)]), host="127.0.0.1", port=port)
