"""TLS and mutual TLS, and how a change to their files takes effect."""

import re
import shutil
from pathlib import Path

import numpy as np
import pytest

from support.pressure import wait_until
from support.security import DAY, FIRST, replace, status_of, warnings_of
from support.service import Service
from support.steps import top_k


def test_tls_serves_only_clients_that_use_it(tls_server, ours, theirs):
    assert status_of(tls_server) == "UNAVAILABLE"
    assert status_of(tls_server, theirs.trust()) == "UNAVAILABLE"
    assert status_of(tls_server, ours.trust()) == "OK"


def test_a_large_request_crosses_tls_unchanged(tls_server, ours):
    samples = np.random.default_rng(0).standard_normal((2**20, 1))
    with Service(tls_server.address, ours.trust()) as service:
        np.testing.assert_array_equal(service.run(samples, top_k(1)).output, samples)


def test_mutual_tls_needs_a_certificate_from_the_client_ca(mtls_token_server, ours, theirs):
    assert status_of(mtls_token_server, ours.trust(), FIRST) == "UNAVAILABLE"
    assert status_of(mtls_token_server, ours.trust(theirs.client), FIRST) == "UNAVAILABLE"
    assert status_of(mtls_token_server, ours.trust(ours.client), FIRST) == "OK"


def test_a_client_certificate_does_not_stand_in_for_a_token(mtls_token_server, ours):
    assert status_of(mtls_token_server, ours.trust(ours.client)) == "UNAUTHENTICATED"


@pytest.fixture
def tls_files(ours, tmp_path):
    """Copies of the TLS files that the test may change, keyed by flag name."""
    files = {"tls_cert": ours.server.cert, "tls_key": ours.server.key, "tls_client_ca": ours.cert}
    return {flag: Path(shutil.copy(path, tmp_path / flag)) for flag, path in files.items()}


def flags_for(files):
    return [f"--{flag}={path}" for flag, path in files.items()]


def test_changed_tls_files_apply_to_new_connections(start_server, tls_files, ours, theirs):
    server = start_server(*flags_for(tls_files))
    with Service(server.address, ours.trust(ours.client)) as old:
        old.assert_serving()
        replace(tls_files["tls_cert"], theirs.server.cert.read_text())
        replace(tls_files["tls_key"], theirs.server.key.read_text())
        replace(tls_files["tls_client_ca"], theirs.cert.read_text())
        wait_until(lambda: status_of(server, theirs.trust(theirs.client)) == "OK")
        assert status_of(server, ours.trust(theirs.client)) == "UNAVAILABLE"
        assert status_of(server, theirs.trust(ours.client)) == "UNAVAILABLE"
        old.assert_serving()


def test_invalid_tls_files_keep_the_old_ones_in_use(start_server, tls_files, ours, theirs):
    server = start_server(*flags_for(tls_files))
    changes = [
        ("tls_client_ca", "", "--tls_client_ca"),
        # A renewal that has replaced the certificate, but not yet the key.
        ("tls_cert", theirs.server.cert.read_text(), "--tls_key"),
    ]
    for count, (flag, contents, named) in enumerate(changes, 1):
        replace(tls_files[flag], contents)
        wait_until(lambda count=count: len(warnings_of(server)) >= count)
        assert named in warnings_of(server)[-1]
        assert status_of(server, ours.trust(ours.client)) == "OK"
        assert status_of(server, ours.trust()) == "UNAVAILABLE"
    replace(tls_files["tls_key"], theirs.server.key.read_text())
    replace(tls_files["tls_client_ca"], ours.cert.read_text())
    wait_until(lambda: status_of(server, theirs.trust(ours.client)) == "OK")


def install(identity, tls_files):
    replace(tls_files["tls_key"], identity.key.read_text())
    replace(tls_files["tls_cert"], identity.cert.read_text())


def test_a_certificate_is_taken_up_only_between_its_dates(start_server, tls_files, ours, theirs):
    server = start_server(*flags_for(tls_files))
    for start, end, words in [(-2 * DAY, -DAY, "expired on"), (DAY, 2 * DAY, "not valid until")]:
        install(theirs.issue_for("dated", start, end), tls_files)
        wait_until(lambda words=words: words in server.stderr)
        assert status_of(server, ours.trust(ours.client)) == "OK"

    # A renewal from an authority whose clock is ahead needs no second change.
    install(theirs.issue_for("early", 2, DAY), tls_files)
    wait_until(lambda: status_of(server, theirs.trust(ours.client)) == "OK")


def test_a_certificate_that_expires_in_use_is_logged(start_server, tls_files, ours):
    server = start_server(*flags_for(tls_files), device="cpu")
    install(ours.issue_for("brief", -DAY, 2), tls_files)
    wait_until(lambda: warnings_of(server))
    assert re.search("--tls_cert .* expired on", warnings_of(server)[0])


def test_a_removed_client_ca_is_revoked_even_if_the_certificate_is_invalid(
    start_server, tls_files, ours, theirs
):
    server = start_server(*flags_for(tls_files))
    replace(tls_files["tls_cert"], "")
    # An expired authority beside a valid one does no harm.
    expired = ours.issue_for("expired", -2 * DAY, -DAY)
    replace(tls_files["tls_client_ca"], expired.cert.read_text() + theirs.cert.read_text())
    wait_until(lambda: status_of(server, ours.trust(theirs.client)) == "OK")
    assert status_of(server, ours.trust(ours.client)) == "UNAVAILABLE"
