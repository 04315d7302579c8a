"""Who may call: whoever has the key, or without one, only this machine's programs and pages."""

import hashlib
import hmac
from typing import Annotated, Any
from urllib.parse import urlsplit

from fastapi import Depends, HTTPException, Request
from fastapi.security import HTTPAuthorizationCredentials, HTTPBearer

from bert_tf.options.serve import API_KEY_VARIABLE, ServeOptions, is_loopback

_Credentials = Annotated[HTTPAuthorizationCredentials | None, Depends(HTTPBearer(auto_error=False))]


def access_checks(options: ServeOptions) -> list[Any]:
    """The dependencies of every route that uses or describes the model."""
    if not options.api_key:
        return [Depends(_require_local)] if options.local_only else []
    expected = _digest(options.api_key)

    async def require_key(given: _Credentials) -> None:
        if not (given and hmac.compare_digest(_digest(given.credentials), expected)):
            message = "Send the API key in the header Authorization: Bearer KEY"
            raise HTTPException(401, message, {"WWW-Authenticate": "Bearer"})

    return [Depends(require_key)]


def _digest(key: str) -> bytes:
    """Digests have one length, so the time to compare them does not tell the key's."""
    return hashlib.sha256(key.encode()).digest()


async def _require_local(request: Request) -> None:
    """Any website can make a browser post to loopback, or point its own domain name there."""
    host = _host_name("//" + request.headers.get("host", ""))
    origin = _host_name(request.headers.get("origin", "//localhost"))
    # A name without a dot, such as a proxy's name for its upstream, is no website's.
    if not is_loopback(origin) or ("." in host and not is_loopback(host)):
        raise HTTPException(
            403,
            "This service answers only local callers. For others, start it with "
            f"{API_KEY_VARIABLE} or --allow_anonymous",
        )


def _host_name(url: str) -> str:
    try:
        return urlsplit(url).hostname or ""
    except ValueError:
        raise HTTPException(400, "The Host or Origin header is not valid") from None
