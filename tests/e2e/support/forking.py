"""A program that forks in one of several situations: forking.py ADDRESS SITUATION shared|grpc.

It prints what came of each attempt in the child, and checks that the child exits in the ordinary
way and leaves the parent's client working. It must be a new process, in which gRPC has not run.
"""

import asyncio
import faulthandler
import gc
import importlib
import multiprocessing
import os
import pickle
import signal
import sys
import threading

import grpc

ADDRESS, SITUATION, TRANSPORT = sys.argv[1:]
PAIR = [3.0, 1.0]
PATIENCE_SECONDS = 60
OPTIONS = {"timeout": PATIENCE_SECONDS, "shared_memory": TRANSPORT == "shared"}
if token := os.environ.get("FORKING_TOKEN"):
    OPTIONS["token"] = token


def spectrad():
    """Imports spectrad late, so that one situation can leave the import to the child."""
    return importlib.import_module("spectrad")


def new_client():
    return spectrad().Client(ADDRESS, **OPTIONS)


def attempt(call):
    try:
        return "works" if call().tolist() == [4, 2] else "wrong"
    except RuntimeError as error:
        return "refuses" if "forked" in str(error) and "'spawn'" in str(error) else repr(error)


def attempt_all(client):
    """Every kind of call, on this client and on new ones."""
    steps = spectrad().Steps().fft()
    asynchronous = spectrad().AsyncClient(ADDRESS, **OPTIONS)

    async def streamed():
        return [result.output async for result in asynchronous.stream([PAIR], steps)][0]

    calls = [
        lambda: client.fft(PAIR),
        lambda: list(client.stream([PAIR], steps))[0].output,
        lambda: new_client().fft(PAIR),
        lambda: pickle.loads(pickle.dumps(client)).fft(PAIR),
        lambda: asyncio.run(asynchronous.fft(PAIR)),
        lambda: asyncio.run(streamed()),
    ]
    print(*set(map(attempt, calls)), flush=True)
    client.close()


def in_child(work):
    if (pid := os.fork()) == 0:
        # A crash or a hang then says where it was.
        faulthandler.enable()
        faulthandler.register(signal.SIGALRM, chain=True)
        signal.alarm(PATIENCE_SECONDS)
        work()
        gc.collect()
        sys.exit()
    code = os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
    assert code == 0, f"the child ended with {code}"


def unused():
    client = new_client()
    in_child(lambda: attempt_all(client))
    assert client.fft(PAIR).tolist() == [4, 2]


def closed():
    with new_client() as client:
        client.fft(PAIR)
        list(client.stream([PAIR], spectrad().Steps()))
    in_child(lambda: attempt_all(new_client()))


def dropped():
    new_client().fft(PAIR)
    in_child(lambda: attempt_all(new_client()))


def used():
    client = new_client()
    client.fft(PAIR)
    in_child(lambda: attempt_all(client))
    assert client.fft(PAIR).tolist() == [4, 2]


def grandchild():
    client = new_client()
    client.fft(PAIR)
    in_child(lambda: in_child(lambda: attempt_all(client)))


def busy():
    """Other threads are in calls, and a stream is half read."""
    client, over, finished = new_client(), threading.Event(), []
    results = client.stream([PAIR] * 200, spectrad().Steps().fft())
    next(results)

    def call():
        while not over.is_set():
            assert client.fft(PAIR).tolist() == [4, 2]
        finished.append(True)

    def work():
        assert attempt(lambda: next(results).output) == "refuses"
        attempt_all(client)

    threads = [threading.Thread(target=call, daemon=True) for _ in range(2)]
    for thread in threads:
        thread.start()
    in_child(work)
    in_child(lambda: None)
    over.set()
    for thread in threads:
        thread.join()
    assert len(finished) == len(threads)
    assert [result.output.tolist() for result in results] == [[4, 2]] * 199


def restart():
    """Prints a line when the server is to be restarted, and goes on when it reads one."""
    client = new_client()
    client.fft(PAIR)

    def work():
        print(attempt(lambda: client.fft(PAIR)), flush=True)
        sys.stdin.readline()
        try:
            attempt_all(client)
        except PermissionError:
            print("denied")

    in_child(work)


def shared_arrays():
    client = new_client()
    x, out = client.empty(2, "f4"), client.empty(2, "c8")
    x[:] = PAIR
    client.fft(2 * x, out=out)

    def work():
        print(attempt(lambda: client.fft(x)), attempt(lambda: client.fft(x)))
        print(attempt(lambda: client.fft(x, out=client.empty(2, "c8"))))
        try:
            client.fft(x, out=out)
        except ValueError as error:
            print("refuses" if "forked" in str(error) else error)

    in_child(work)
    assert out.tolist() == [8, 4] and client.fft(x, out=out).tolist() == [4, 2]


def orphan():
    """The child, which never calls, outlives the parent until its input ends."""
    client = new_client()
    client.fft(PAIR)
    if os.fork() == 0:
        sys.stdin.read()
    os._exit(0)


def other_library():
    spectrad()
    other_library_before_import()


def other_library_before_import():
    def work():
        attempt_all(new_client())
        # Whether the other library's channel survives an ordinary exit is not under test.
        os._exit(0)

    with grpc.insecure_channel(ADDRESS, [("grpc.enable_http_proxy", 0)]) as channel:
        channel.unary_unary("/grpc.health.v1.Health/Check")(b"", PATIENCE_SECONDS)
        in_child(work)


def before_import():
    in_child(lambda: attempt_all(new_client()))


def pools():
    client = new_client()
    for method in ["fork", "spawn", "forkserver"]:
        with multiprocessing.get_context(method).Pool(1) as pool:
            print(attempt(lambda: pool.apply_async(client.fft, [PAIR]).get(PATIENCE_SECONDS)))
        client.fft(PAIR)
    with multiprocessing.get_context("fork").Pool(1) as pool:
        print(attempt(lambda: pool.apply_async(client.fft, [PAIR]).get(PATIENCE_SECONDS)))


def scipy_backend():
    fft = importlib.import_module("scipy.fft")
    fft.set_global_backend(spectrad().scipy_backend(new_client(), always=True), only=True)
    for _ in range(2):
        in_child(lambda: print(attempt(lambda: fft.fft(PAIR)), flush=True))
        fft.fft(PAIR)


if __name__ == "__main__":
    globals()[SITUATION]()
