"""The HTTP routes. Synchronous endpoints run in Starlette's thread pool."""

import json
import tempfile
import zipfile
from collections.abc import Iterator
from dataclasses import asdict
from pathlib import Path
from typing import Any
from urllib.parse import quote

from pydantic import RootModel
from starlette.applications import Starlette
from starlette.concurrency import run_in_threadpool
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import FileResponse, PlainTextResponse, Response, StreamingResponse
from starlette.routing import Mount, Route
from starlette.staticfiles import StaticFiles
from starlette.types import ASGIApp

from vosflow.annotator import serializers
from vosflow.annotator.edits import Edit
from vosflow.annotator.last_run import list_outputs
from vosflow.annotator.security import HEARTBEAT_PATH, AccessGuard, sign_nonce
from vosflow.annotator.session import AnnotationSession
from vosflow.config import yaml_loader
from vosflow.errors import VosflowError
from vosflow.outputs import visualization
from vosflow.structures import box_ops
from vosflow.utils.hashing import hash_values

STATIC_DIRECTORY = Path(__file__).with_name("static")
JPEG_QUALITY = 92
PLAYBACK_MAX_SIZE = 1920  # pixels on the longer side
ARCHIVE_CHUNK_BYTES = 1 << 20


class _JsonResponse(Response):
    """Escapes all non-ASCII text, since a file name need not be valid UTF-8."""

    media_type = "application/json"

    def render(self, content: Any) -> bytes:
        return json.dumps(content).encode()


class _Endpoints:
    def __init__(self, session: AnnotationSession, token: str) -> None:
        self._session = session
        self._token = token

    def get_heartbeat(self, request: Request) -> Response:
        """Needs no token, so it returns only opaque revisions and the proof of the token."""
        self._session.refresh()
        heartbeat = {
            "proof": list(sign_nonce(self._token, request.query_params.get("nonce", ""))),
            "video_revision": self._sign_value(self._session.video.content_hash),
            "session_revision": self._session.snapshot.revision,
            "run_revision": self._serialize_run()["revision"],
        }
        return _JsonResponse(heartbeat)

    def get_page(self, _: Request) -> Response:
        return FileResponse(STATIC_DIRECTORY / "index.html")

    def get_video(self, _: Request) -> Response:
        revision = self._sign_value(self._session.video.content_hash)
        return _JsonResponse(serializers.serialize_video(self._session) | {"revision": revision})

    def get_session(self, _: Request) -> Response:
        return _JsonResponse(serializers.serialize_session(self._session))

    def get_frame(self, request: Request) -> Response:
        image = self._session.frames.read_frame(self._get_frame_index(request))
        if "playback" in request.query_params:
            shape = visualization.compute_display_size(image.shape[:2], PLAYBACK_MAX_SIZE)
            image = box_ops.resize_image(image, shape)
        return Response(visualization.encode_jpeg(image, JPEG_QUALITY), media_type="image/jpeg")

    def get_masks(self, request: Request) -> Response:
        should_predict = request.query_params.get("predict") == "true"
        frame = self._get_frame_index(request)
        return _JsonResponse(serializers.serialize_masks(self._session, frame, should_predict))

    def precompute_features(self, request: Request) -> Response:
        self._session.previewer.precompute_features(self._get_frame_index(request))
        return _JsonResponse({})

    async def post_edit(self, request: Request) -> Response:
        try:
            body = await request.json()
        except ValueError as error:
            raise VosflowError(f"edit: not valid JSON: {error}") from error
        edit = yaml_loader.validate_document(RootModel[Edit], body, "edit").root
        change = await run_in_threadpool(self._session.apply_edit, edit)
        session = await run_in_threadpool(serializers.serialize_session, self._session)
        return _JsonResponse({"change": asdict(change), "session": session})

    def get_run(self, _: Request) -> Response:
        return _JsonResponse(self._serialize_run())

    def start_run(self, request: Request) -> Response:
        self._session.start_run()
        return self.get_run(request)

    def cancel_run(self, request: Request) -> Response:
        self._session.run_controller.cancel()
        return self.get_run(request)

    def get_archive(self, request: Request) -> Response:
        """Send one of the listed output directories as a zip file."""
        directory = self._session.run_directory / request.path_params["path"]
        outputs = list_outputs(self._session.run_directory, self._session.name)
        listed_paths = [*outputs.values(), self._session.run_directory / "exports"]
        if directory not in listed_paths or not directory.is_dir():
            raise HTTPException(404, "No such output directory.")
        file_name = quote(f"{request.path_params['path'].replace('/', '-')}.zip")
        headers = {"Content-Disposition": f"attachment; filename*=utf-8''{file_name}"}
        return StreamingResponse(_stream_zip(directory), 200, headers, "application/zip")

    def _get_frame_index(self, request: Request) -> int:
        frame: int = request.path_params["frame"]
        if frame >= len(self._session.video):
            raise HTTPException(404, f"Frame index {frame} is past the last frame.")
        return frame

    def _serialize_run(self) -> serializers.Json:
        status = asdict(self._session.run_controller.status)
        return status | {"revision": self._sign_value(status)}

    def _sign_value(self, value: object) -> str:
        return hash_values(self._token, value)


def create_app(session: AnnotationSession, token: str) -> ASGIApp:
    """Return the ASGI app, with every route but the heartbeat under `/<token>/`."""
    endpoints = _Endpoints(session, token)
    routes = [
        Route("/", endpoints.get_page),
        Route("/video", endpoints.get_video),
        Route("/session", endpoints.get_session),
        Route("/frames/{frame:int}", endpoints.get_frame),
        Route("/masks/{frame:int}", endpoints.get_masks),
        Route("/features/{frame:int}", endpoints.precompute_features, methods=["POST"]),
        Route("/edits", endpoints.post_edit, methods=["POST"]),
        Route("/run", endpoints.get_run),
        Route("/run/start", endpoints.start_run, methods=["POST"]),
        Route("/run/cancel", endpoints.cancel_run, methods=["POST"]),
        # The report links directories in this form too.
        Route("/files/{path:path}/", endpoints.get_archive),
        Mount("/static", StaticFiles(directory=STATIC_DIRECTORY)),
        Mount("/files", StaticFiles(directory=session.run_directory, check_dir=False)),
    ]
    app = Starlette(
        routes=[Route(HEARTBEAT_PATH, endpoints.get_heartbeat), Mount(f"/{token}", routes=routes)],
        exception_handlers={VosflowError: _report_error, OSError: _report_error},
        max_body_size=yaml_loader.MAX_BYTES,
    )
    return AccessGuard(app, token)


def _report_error(_: Request, error: Exception) -> Response:
    return PlainTextResponse(str(error).encode(errors="backslashreplace"), 400)


def _stream_zip(directory: Path) -> Iterator[bytes]:
    with tempfile.TemporaryFile() as file:
        with zipfile.ZipFile(file, "w", strict_timestamps=False) as archive:
            for path in sorted(directory.rglob("*")):
                archive.write(path, path.relative_to(directory.parent))
        file.seek(0)
        while chunk := file.read(ARCHIVE_CHUNK_BYTES):
            yield chunk
