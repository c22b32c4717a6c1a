"""Serves the annotator on loopback."""

import secrets
import socket
import threading
import webbrowser
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import uvicorn

from vosflow.annotator.app import create_app
from vosflow.annotator.session import AnnotationSession
from vosflow.errors import VosflowError

HOST = "127.0.0.1"
SHUTDOWN_TIMEOUT_SECONDS = 2


class AnnotatorServer:
    """Listens from construction on. A restart keeps the URL, so that open tabs reconnect."""

    def __init__(self, session: AnnotationSession, port: int = 0) -> None:
        """`port` 0 selects the previous port if it is free, and else any free one."""
        self.session = session
        state = session.persistent_state
        self._socket = _open_socket(port, state.port)
        bound_port = self._socket.getsockname()[1]
        if bound_port != state.port:
            state.port, state.token = bound_port, secrets.token_urlsafe(16)
            state.save()
        self.url = f"http://{HOST}:{bound_port}/{state.token}/"
        config = uvicorn.Config(
            create_app(session, state.token),
            lifespan="off",
            ws="none",
            log_config=None,
            log_level="error",
            access_log=False,
            proxy_headers=False,
            timeout_graceful_shutdown=SHUTDOWN_TIMEOUT_SECONDS,
        )
        self._server = uvicorn.Server(config)

    def run(self) -> None:
        """Serve until `stop` or a signal, then cancel the run in progress, if any."""
        try:
            self._server.run([self._socket])
        finally:
            self._socket.close()
            self.session.run_controller.close()

    def stop(self) -> None:
        self._server.should_exit = True


def serve(raw_config: Mapping[str, Any], port: int, open_browser: bool) -> None:
    server = AnnotatorServer(AnnotationSession(raw_config), port)
    print(
        f"Open {server.url}\n"
        f"Prompts are saved in {server.session.prompts_path}. Press Ctrl+C to stop.",
        flush=True,
    )
    if open_browser:
        threading.Thread(target=webbrowser.open, args=[server.url], daemon=True).start()
    with suppress(KeyboardInterrupt):
        server.run()


def _open_socket(port: int, previous_port: int) -> socket.socket:
    if port == 0:
        with suppress(OSError):
            return socket.create_server((HOST, previous_port))
    try:
        return socket.create_server((HOST, port))
    except (OSError, OverflowError) as error:
        raise VosflowError(f"--port {port}: cannot listen on {HOST}: {error}") from error
