"""Runs spectrad as a child process on a free loopback port."""

import contextlib
import os
import re
import shlex
import signal
import socket
import subprocess
import tempfile
import time
from pathlib import Path

# A command to run the server under, such as "compute-sanitizer --error-exitcode=1".
WRAPPER = shlex.split(os.environ.get("SPECTRAD_SERVER_WRAPPER", ""))

# The timeout of every wait. It is generous, since it only turns a hang into a failure.
PATIENCE_SECONDS = 600 if WRAPPER else 60

READY_LINE = re.compile(r"^spectrad listening on (\S+:\d+|unix:.+) \((.+)\)\n", re.MULTILINE)


def has_ipv6():
    try:
        socket.create_server(("::1", 0), family=socket.AF_INET6).close()
    except OSError:
        return False
    return True


class ServerProcess:
    """A context manager: ready on entry; on exit, SIGTERM must end it with `exit_status`.

    `address` and `device` are as in the ready line ("cpu", "cuda:0"), and `pid` is the
    server's own, also under a wrapper. `env` adds to the environment. `wrap=False` ignores
    SPECTRAD_SERVER_WRAPPER. `descriptors` is the soft and the hard limit on open files.
    """

    def __init__(
        self,
        build_dir,
        flags,
        listen="127.0.0.1:0",
        env=None,
        wrap=True,
        program="bin/spectrad",
        exit_status=0,
        descriptors=None,
    ):
        self._program = str(build_dir / program)
        self._exit_status = exit_status
        self._wrapper = WRAPPER if wrap else []
        self._command = [*self._wrapper, self._program, f"--listen={listen}", *flags]
        if descriptors:
            script = 'ulimit -Sn {} && ulimit -Hn {} && exec "$@"'.format(*descriptors)
            self._command[:0] = ["sh", "-c", script, "sh"]
        self._env = os.environ | (env or {})

    def __enter__(self):
        with contextlib.ExitStack() as stack:
            self._logs = Path(stack.enter_context(tempfile.TemporaryDirectory()))
            with open(self._logs / "out", "wb") as out, open(self._logs / "err", "wb") as err:
                self._process = subprocess.Popen(
                    self._command, stdin=subprocess.DEVNULL, stdout=out, stderr=err, env=self._env
                )
            stack.callback(self._kill)
            self.address, self.device = self._wait_until_ready()
            self.pid = next(p for p in self._family() if _program_of(p) == self._program)
            self._cleanup = stack.pop_all()
        return self

    def __exit__(self, *exception):
        with self._cleanup:
            status = self.stop()
            assert status == self._exit_status, self._report(f"ended with status {status}")

    @property
    def running(self):
        return self._process.poll() is None

    @property
    def stdout(self):
        return (self._logs / "out").read_text(errors="replace")

    @property
    def stderr(self):
        return (self._logs / "err").read_text(errors="replace")

    @contextlib.contextmanager
    def frozen(self):
        """None of the server's threads runs during the block."""
        os.kill(self.pid, signal.SIGSTOP)
        try:
            os.waitid(os.P_PID, self.pid, os.WSTOPPED | os.WNOWAIT)
            yield
        finally:
            os.kill(self.pid, signal.SIGCONT)

    def stop(self, signal_number=signal.SIGTERM):
        """Signals the server unless it has ended, and returns its exit status."""
        if self.running:
            os.kill(self.pid, signal_number)
        return self.wait()

    def wait(self):
        return self._process.wait(PATIENCE_SECONDS)

    def _wait_until_ready(self):
        # A wrapper may print lines of its own first.
        find = READY_LINE.search if self._wrapper else READY_LINE.match
        deadline = time.monotonic() + PATIENCE_SECONDS
        while not (ready := find(self.stdout)):
            assert self.running, self._report("ended before it was ready")
            assert time.monotonic() < deadline, self._report("never printed its ready line")
            time.sleep(0.005)
        return ready.groups()

    def _family(self):
        """The ids of the child and, under a wrapper, of its descendants."""
        family = [self._process.pid]
        if self._wrapper:
            parents = _parents()
            for member in family:
                family += [pid for pid, parent in parents.items() if parent == member]
        return family

    def _kill(self):
        if self.running:
            for pid in self._family():
                with contextlib.suppress(ProcessLookupError):
                    os.kill(pid, signal.SIGKILL)
            self._process.wait()

    def _report(self, what):
        return f"{shlex.join(self._command)} {what}\n{self.stdout}{self.stderr}"


def _program_of(pid):
    return os.fsdecode(Path(f"/proc/{pid}/cmdline").read_bytes().partition(b"\0")[0])


def _parents():
    parents = {}
    for stat in Path("/proc").glob("[0-9]*/stat"):
        with contextlib.suppress(OSError, IndexError):
            parents[int(stat.parent.name)] = int(stat.read_bytes().rpartition(b")")[2].split()[1])
    return parents
