"""A stand-in for the Docker engine, which shows where Compose gets its images from."""

import contextlib
import json
import re
import subprocess
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from support.deploy_tools import DEPLOY, find_tool
from support.server_process import PATIENCE_SECONDS

# The first of these requests tells what Compose has decided. The stand-in refuses them all.
# To start a service, Compose creates its network and volumes concurrently, so either may be first.
ACTIONS = {
    "/build": "build",
    "/images/create": "pull",
    "/networks/create": "start",
    "/volumes/create": "start",
}


class Engine(BaseHTTPRequestHandler):
    def do_GET(self):
        if self.route == "/_ping":
            self.reply(200, "OK")
        elif self.route == "/version":
            self.reply(200, {"ApiVersion": "1.47"})
        elif self.route in ("/containers/json", "/networks"):
            self.reply(200, [])
        elif self.route in ("/info", "/volumes"):
            self.reply(200, {})
        elif self.route.startswith("/images/") and self.server.has_images:
            self.reply(200, {"Id": "sha256:" + "0" * 64, "Os": "linux", "Architecture": "amd64"})
        else:
            self.reply(404, {"message": "not found"})

    do_HEAD = do_GET

    def do_POST(self):
        if self.route in ACTIONS:
            self.server.actions.append(ACTIONS[self.route])
        self.reply(500, {"message": "this is a stand-in"})

    @property
    def route(self):
        return re.sub(r"^/v[\d.]+|\?.*", "", self.path)

    def reply(self, status, body):
        self.send_response(status)
        self.send_header("Api-Version", "1.47")
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        with contextlib.suppress(ConnectionError):
            self.wfile.write(json.dumps(body).encode())


def first_action(home, *arguments, has_images):
    """What Compose first asks an engine to do: "build", "pull" or "start"; or else its errors."""
    with ThreadingHTTPServer(("127.0.0.1", 0), Engine) as engine:
        engine.has_images, engine.actions = has_images, []
        threading.Thread(target=engine.serve_forever, args=[0.01], daemon=True).start()
        ended = subprocess.run(
            [find_tool("docker-compose"), "--env-file=/dev/null", "-f", "compose.yaml", *arguments],
            cwd=DEPLOY,
            env={
                "HOME": home,
                "DOCKER_HOST": f"tcp://127.0.0.1:{engine.server_port}",
                # The legacy builder asks for a build with one plain request.
                "DOCKER_BUILDKIT": "0",
            },
            capture_output=True,
            text=True,
            timeout=PATIENCE_SECONDS,
        )
        engine.shutdown()
    return engine.actions[0] if engine.actions else ended.stderr
