"""The tokens that the security tests use, and calls that show whom a server admits."""

import grpc
import numpy as np

from support.server_process import PATIENCE_SECONDS
from support.service import SERVICE_NAME, Service

DAY = 86_400
# Every token here holds this word, so that a leak of any of them shows.
SECRET = "sesame"
FIRST, SECOND, WRONG = (f"{word}-{SECRET}" for word in ["first", "second", "wrong"])
HEALTH = "grpc.health.v1.Health"
STREAM = f"/{SERVICE_NAME}/ComputeStream"
REFLECTION = "/grpc.reflection.{}.ServerReflection/ServerReflectionInfo"
PAIR = np.float32([3, 1])


def status_of(server, credentials=None, token=None):
    """The status of a call on a new connection."""
    with Service(server.address, credentials, token) as service:
        try:
            service.assert_serving()
        except grpc.RpcError as error:
            return error.code().name
    return "OK"


def exchange(service, path, message, metadata):
    """Sends one message to a method of any kind, and returns the ended call and its responses."""
    call = service.channel.stream_stream(path)(
        iter([message]), metadata=metadata, timeout=PATIENCE_SECONDS
    )
    try:
        return call, list(call)
    except grpc.RpcError:
        return call, []


def replace(path, contents):
    """Replaces a file atomically."""
    draft = path.with_suffix(".draft")
    draft.write_text(contents)
    draft.replace(path)


def warnings_of(server):
    return [line for line in server.stderr.splitlines() if line.startswith("spectrad: warning: ")]
