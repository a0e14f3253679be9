"""Drives `health mcp` with the MCP SDK's client in MODE, on the wrecked run `demo`."""

import asyncio
import os
import sys
from typing import Any

from mcp import Client, StdioServerParameters


def client(*flags: str) -> Client:
    server = StdioServerParameters(command="health", args=["mcp", "--skip", "disk", *flags], env=dict(os.environ))
    return Client(server, mode=sys.argv[1])


async def call(session: Client, tool: str, **arguments: Any) -> Any:
    result = await session.call_tool(tool, arguments)
    assert not result.is_error, result
    return result.structured_content


async def main() -> None:
    async with client() as session:
        tools = (await session.list_tools()).tools
        names = ["list_runs", "diagnose_run", "list_processes", "process_status", "list_workers", "run_log"]
        assert sorted(tool.name for tool in tools) == sorted(names)
        assert all(tool.annotations and tool.annotations.read_only_hint for tool in tools)
        assert (await call(session, "list_runs"))["runs"][0]["worst_finding"]["code"] == "broken-sum"
        assert (await call(session, "diagnose_run", run="demo"))["exit_code"] == 12
        assert (await session.call_tool("diagnose_run", {"run": "nowhere"})).is_error
        rows = (await call(session, "list_processes"))["processes"]
        assert [(row["instance_id"], row["status"]) for row in rows] == [("newer", "alive"), ("older", "alive")]
        assert await call(session, "process_status", process_kind="importer") == rows[0]
        assert await call(session, "process_status", process_kind="x") == {"process_kind": "x", "found": False}
        assert [row["id"] for row in (await call(session, "list_workers"))["workers"]] == ["newer", "older"]
    async with client("--allow-fix") as session:
        assert (await call(session, "recover_run", run="demo", dry_run=True))["exit_code"] == 12
        assert (await call(session, "recover_run", run="demo"))["exit_code"] == 0
        assert (await call(session, "retry_items", run="demo", ids=["T003"]))["progress"]["failed"] == 0
        assert "T003 went from" in (await call(session, "run_log", run="demo", since="1h"))["events"][0]["message"]
        assert (await call(session, "fix_run", run="demo"))["exit_code"] == 0


asyncio.run(main())
