"""Starts the desk on a loopback port, and opens it in the browser."""

import secrets
import socket
import webbrowser
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from threading import Thread

import uvicorn

from taiqu.core.messages import InputError, Language, Message
from taiqu.desk.guards import LOOPBACK, Guard
from taiqu.desk.routes import Desk
from taiqu.desk.workspace import Workspace, default_out

SHUTDOWN_S = 3


class DeskServer(uvicorn.Server):
    """Listens from the moment that it is made, so its `link` can be opened at once."""

    def __init__(self, workspace: Workspace, port: int = 0) -> None:
        try:
            self.listener = socket.create_server((LOOPBACK, port))
        except (OSError, OverflowError) as error:
            raise InputError(Message("desk.no_port", port=port)) from error
        self.listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # Or replies lag.
        port, key = self.listener.getsockname()[1], secrets.token_urlsafe(24)
        self.link = f"http://{LOOPBACK}:{port}/?key={key}"
        self.desk = Desk(workspace, self.stop)
        config = uvicorn.Config(
            Guard(self.desk.application(), port, key),
            log_config=None,
            access_log=False,
            proxy_headers=False,
            ws="none",
            lifespan="off",
            timeout_graceful_shutdown=SHUTDOWN_S,
        )
        super().__init__(config)

    def serve_until_stopped(self) -> None:
        with self.listener, suppress(KeyboardInterrupt):
            self.run([self.listener])

    def stop(self) -> None:
        self.should_exit = True


def serve(
    inputs: Sequence[Path],
    out: Path | None,
    config: Path | None,
    port: int,
    browser: bool,
    lang: Language | None,
) -> None:
    workspace = Workspace(out or default_out(), config, lang)
    if inputs:
        workspace.choose(inputs)
    server = DeskServer(workspace, port)
    print(Message("desk.serving", link=server.link).text(workspace.lang), flush=True)
    Thread(target=server.desk.warm_up, daemon=True).start()
    if browser:  # Opening some browsers does not return until they close.
        Thread(target=webbrowser.open, args=(server.link,), daemon=True).start()
    server.serve_until_stopped()
