"""Servers that share a port and a DNS name, and HAProxy in front of them. All is on loopback."""

import contextlib
import os
import socket
import socketserver
import struct
import subprocess
import tempfile
import threading
from pathlib import Path

from support.deploy_tools import DEPLOY, find_tool
from support.pressure import METRICS
from support.server_process import PATIENCE_SECONDS, ServerProcess

HAPROXY_CONFIG = DEPLOY / "haproxy/haproxy.cfg"

NAME = "replica.test"
HOSTS = ["127.0.0.2", "127.0.0.3", "127.0.0.4"]


@contextlib.contextmanager
def reserved_port(hosts):
    """A port on all of `hosts` that refuses connections, and that only our servers will take."""
    while True:
        with contextlib.ExitStack() as stack:
            port = 0
            for host in hosts:
                holder = stack.enter_context(socket.socket())
                try:
                    holder.bind((host, port))
                except OSError:
                    if port == 0:
                        raise
                    break
                holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
                port = holder.getsockname()[1]
            else:
                yield port
                return


class NameServer(socketserver.UDPServer):
    """A context manager that gives `hosts` for NAME, or fails every query while that is None."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), None)
        self.address = f"127.0.0.1:{self.server_address[1]}"
        self.hosts = []
        self.queries = 0

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=[0.02]).start()
        return self

    def __exit__(self, *exception):
        self.shutdown()
        self.server_close()

    def finish_request(self, request, client_address):
        query, port = request
        self.queries += 1
        port.sendto(self._answer(query, self.hosts), client_address)

    @staticmethod
    def _answer(query, hosts):
        server_failure, no_such_name, type_a = 2, 3, b"\0\1"
        end = query.index(0, 12)
        name, question = query[12:end], query[12 : end + 5]
        ours = b"".join(bytes([len(label)]) + label.encode() for label in NAME.split("."))
        code = server_failure if hosts is None else 0 if name.lower() == ours else no_such_name
        # Each record points back to the question's name, and has a TTL of 0.
        records = [
            struct.pack(">HHHIH", 0xC00C, 1, 1, 0, 4) + socket.inet_aton(host)
            for host in (hosts if code == 0 and question[-4:-2] == type_a else [])
        ]
        header = query[:2] + struct.pack(">5H", 0x8580 | code, 1, len(records), 0, 0)
        return b"".join([header, question, *records])


class Replicas:
    """A context manager that reserves a port on each of HOSTS. `address` resolves to them all."""

    def __init__(self, build_dir, device):
        self._build_dir = build_dir
        self._flags = [f"--device={device}", METRICS]
        self.servers = {}

    def __enter__(self):
        with contextlib.ExitStack() as stack:
            self.port = stack.enter_context(reserved_port(HOSTS))
            self.dns = stack.enter_context(NameServer())
            self._stack = stack.pop_all()
        self.address = f"dns://{self.dns.address}/{NAME}:{self.port}"
        return self

    def __exit__(self, *exception):
        self._stack.close()

    def start(self, host, *flags, **options):
        """Starts a server on `host`, and lists it. The host stays listed when the server ends."""
        process = ServerProcess(
            self._build_dir, [*self._flags, *flags], listen=f"{host}:{self.port}", **options
        )
        self.servers[host] = self._stack.enter_context(process)
        self.dns.hosts = list(self.servers)
        return process


class Haproxy:
    """A context manager that runs HAPROXY_CONFIG in front of `replicas`, at `address`."""

    def __init__(self, replicas):
        self._replicas = replicas

    def __enter__(self):
        with contextlib.ExitStack() as stack:
            self.port = stack.enter_context(reserved_port(["127.0.0.1"]))
            self.address = f"127.0.0.1:{self.port}"
            self._log = stack.enter_context(tempfile.NamedTemporaryFile())
            settings = {
                "SPECTRAD_BALANCER_LISTEN": self.address,
                "SPECTRAD_NAMESERVER": self._replicas.dns.address,
                "SPECTRAD_REPLICAS": NAME,
                "SPECTRAD_REPLICA_PORT": str(self._replicas.port),
            }
            self._process = subprocess.Popen(
                [find_tool("haproxy"), "-f", HAPROXY_CONFIG],
                env=os.environ | settings,
                stdin=subprocess.DEVNULL,
                stdout=self._log,
                stderr=subprocess.STDOUT,
            )
            stack.callback(self._process.wait, PATIENCE_SECONDS)
            stack.callback(self._process.kill)
            self._stack = stack.pop_all()
        return self

    def __exit__(self, *exception):
        with self._stack:
            # pytest shows it if the test has failed.
            print(self.log)
            assert self._process.poll() is None, "HAProxy has ended"

    @property
    def log(self):
        return Path(self._log.name).read_text(errors="replace")
