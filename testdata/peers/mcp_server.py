"""A server of the MCP SDK: `stdio`, `http PORT`, `sse PORT`, or `oauth PORT` with its own OAuth server."""

import secrets
import sys
import time
from typing import Any

from mcp.server.auth.provider import (
    AccessToken,
    AuthorizationCode,
    AuthorizationParams,
    RefreshToken,
    construct_redirect_uri,
)
from mcp.server.auth.settings import AuthSettings
from mcp.server.mcpserver import MCPServer
from mcp.shared.auth import OAuthClientInformationFull, OAuthToken
from mcp.types import ToolAnnotations
from pydantic import AnyUrl


class Client(OAuthClientInformationFull):
    def validate_redirect_uri(self, redirect_uri: AnyUrl | None) -> AnyUrl:
        assert redirect_uri and redirect_uri.host == "127.0.0.1"
        return redirect_uri


class Provider:
    """Signs everybody in. Tokens last 5 s by their word, and a refresh token works once."""

    def __init__(self) -> None:
        self.issued: dict[str, Any] = {}

    async def get_client(self, client_id: str) -> Client:
        return Client(client_id=client_id, redirect_uris=None, token_endpoint_auth_method="none", scope="read")

    async def authorize(self, client: Client, params: AuthorizationParams) -> str:
        code = secrets.token_hex()
        fields = params.model_dump(exclude={"state", "scopes"})
        self.issued[code] = AuthorizationCode(
            code=code, scopes=["read"], expires_at=time.time() + 60, client_id=client.client_id, **fields
        )
        return construct_redirect_uri(str(params.redirect_uri), code=code, state=params.state)

    def grant(self, client: Client, resource: str | None) -> OAuthToken:
        access, refresh = f"access-{secrets.token_hex()}", f"refresh-{secrets.token_hex()}"
        common: dict[str, Any] = {"client_id": client.client_id, "scopes": ["read"], "resource": resource}
        self.issued[access] = AccessToken(token=access, **common)
        self.issued[refresh] = RefreshToken(token=refresh, **common)
        return OAuthToken(access_token=access, refresh_token=refresh, expires_in=5, scope="read")

    async def load_authorization_code(self, _: Client, key: str) -> Any:
        return self.issued.pop(key, None)

    load_refresh_token = load_authorization_code

    async def exchange_authorization_code(self, client: Client, code: AuthorizationCode) -> OAuthToken:
        return self.grant(client, code.resource)

    async def exchange_refresh_token(self, client: Client, token: RefreshToken, _: list[str]) -> OAuthToken:
        return self.grant(client, token.resource)

    async def load_access_token(self, token: str) -> Any:
        return self.issued.get(token)


mode, port = sys.argv[1], int(sys.argv[2]) if sys.argv[2:] else 0
settings: dict[str, Any] = {}
if mode == "oauth":
    origin = f"http://127.0.0.1:{port}"
    auth = {"issuer_url": origin, "resource_server_url": f"{origin}/mcp", "required_scopes": ["read"]}
    settings = {"auth_server_provider": Provider(), "auth": AuthSettings.model_validate(auth)}
server = MCPServer("peer", **settings)


@server.tool(annotations=ToolAnnotations(read_only_hint=True, destructive_hint=False))
def divide(number: int, by: int) -> float:
    return number / by


@server.tool()
def erase() -> str:
    return "erased"


@server.resource("notes://one")
def note() -> str:
    return "one"


@server.prompt()
def greet() -> str:
    return "hello"


if mode == "stdio":
    server.run()
else:
    server.run("sse" if mode == "sse" else "streamable-http", host="127.0.0.1", port=port)
