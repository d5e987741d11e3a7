"""Plain methods as routes: arguments come from the query or from JSON, and errors get words."""

import json
import logging
from collections.abc import Awaitable, Callable
from functools import partial
from pathlib import Path
from typing import Any, TypeAlias
from urllib.parse import quote

from pydantic import ValidationError, validate_call
from starlette.concurrency import run_in_threadpool
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response

from taiqu.core.messages import InputError, Language, Message

Endpoint: TypeAlias = Callable[[Request], Awaitable[Response]]

MOST_JSON_BYTES = 10_000_000  # Room for the table of an area with 20,000 meters.


def as_json(value: Any, status: int = 200) -> Response:
    text = json.dumps(value, ensure_ascii=False, default=str, separators=(",", ":"))
    return Response(text.encode(errors="replace"), status, media_type="application/json")


def as_download(path: Path, name: str) -> Response:
    saved_as = {"Content-Disposition": f"attachment; filename*=utf-8''{quote(name, safe='')}"}
    return Response(path.read_bytes(), headers=saved_as, media_type="application/octet-stream")


def declared_bytes(request: Request) -> int:
    """The server reads no further than this, so it can be checked before anything is read."""
    if "content-length" not in request.headers or "transfer-encoding" in request.headers:
        raise HTTPException(411)
    return int(request.headers["content-length"])


def endpoint_of(method: Callable[..., Any]) -> Endpoint:
    checked = validate_call(method)

    async def endpoint(request: Request) -> Response:
        arguments: Any = dict(request.query_params)
        if request.method == "POST":
            if declared_bytes(request) > MOST_JSON_BYTES:
                raise HTTPException(413)
            try:
                arguments = dict(await request.json())
            except (TypeError, ValueError) as error:
                raise HTTPException(400) from error
        try:
            value = await run_in_threadpool(partial(checked, **arguments))
        except ValidationError as error:
            raise HTTPException(400) from error
        return value if isinstance(value, Response) else as_json(value)

    return endpoint


def with_worded_errors(endpoint: Endpoint, language: Callable[[], Language]) -> Endpoint:
    async def guarded(request: Request) -> Response:
        try:
            return await endpoint(request)
        except (HTTPException, ClientDisconnect) as error:
            status = getattr(error, "status_code", 400)
            message = Message("desk.not_found" if status == 404 else "desk.bad_request")
        except InputError as error:
            status, message = 422, error.message
        except OSError as error:
            file, cause = error.filename or "", error.strerror
            status, message = 422, Message("desk.disk", file=file, cause=cause)
        except Exception as error:
            logging.getLogger(__name__).exception(request.url.path)
            status, message = 500, Message("desk.fault", error=repr(error))
        return as_json({"code": message.code, "error": message.text(language())}, status)

    return guarded
