"""Text from a client cannot forge a line of the log, flood the log, or reach a metric."""

import re

from support.scrape import metrics_page
from support.security import FIRST, HEALTH, REFLECTION, exchange, status_of
from support.service import SERVICE_NAME, Service
from support.wire import field


def test_errors_that_a_client_causes_are_rationed_and_forge_no_line(start_server):
    server = start_server(device="cpu")
    with Service(server.address) as service:
        # Protobuf logs an error for each string that is not UTF-8.
        message = field(1, b"a\nspectrad: forged\x1b[2J\xff")
        for _ in range(50):
            call, _ = exchange(service, f"/{HEALTH}/Check", message, [])
            assert call.code().name == "INVALID_ARGUMENT"
    lines = server.stderr.splitlines()
    assert all(re.fullmatch(r"spectrad: \w+\.cc: [ -~]*UTF-8[ -~]*", line) for line in lines)
    # Ten a minute, and the calls may straddle two.
    assert 10 <= len(lines) <= 20


def test_the_log_escapes_all_but_printable_ascii(run_to_end):
    # No known error quotes a client's text, so test the escaping with a file's name.
    ended = run_to_end(b"--token_file=a\nspectrad: forged\x1b[2J\\\xff")
    (line,) = ended.stderr.splitlines()
    assert r"'a\x0aspectrad: forged\x1b[2J\x5c\xff'" in line


def test_client_text_reaches_no_metric(token_server):
    text = "intruder"
    metadata = [("authorization", f"Bearer {FIRST}"), (text, text)]
    with Service(token_server.address) as service:
        for path, message in [
            (f"/{text}/{text}", b""),
            (f"/{SERVICE_NAME}/{text}", b""),
            (f"/{SERVICE_NAME}/Fft", text.encode()),
            (f"/{HEALTH}/Check", field(1, text.encode())),
            (REFLECTION.format("v1"), field(4, text.encode())),
        ]:
            exchange(service, path, message, metadata)
    assert status_of(token_server, token=text) == "UNAUTHENTICATED"
    page = metrics_page(token_server)
    assert text not in page
    assert set(re.findall(r'(\w+)="', page)) <= {"method", "code", "le", "quantile"}
