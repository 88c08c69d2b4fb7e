"""Makes certificates for tests with the openssl program."""

import dataclasses
import shutil
import subprocess
import time
from pathlib import Path

import grpc
import pytest

from support.server_process import PATIENCE_SECONDS


def openssl(*arguments):
    if not shutil.which("openssl"):
        pytest.skip("openssl is not installed")
    done = subprocess.run(
        ["openssl", *arguments], capture_output=True, text=True, timeout=PATIENCE_SECONDS
    )
    assert done.returncode == 0, done.stderr


@dataclasses.dataclass
class Identity:
    """The PEM files of a certificate and its private key."""

    cert: Path
    key: Path

    @property
    def flags(self):
        """The flags that give this identity to the server or to spectra."""
        return [f"--tls_cert={self.cert}", f"--tls_key={self.key}"]


class Authority:
    """A certificate authority in `folder`. It has signed `server`, for 127.0.0.1, and `client`."""

    def __init__(self, folder):
        self._folder = folder
        self._own = self._make(folder.name, "basicConstraints=critical,CA:TRUE")
        self.cert = self._own.cert
        self.server = self.issue("server", "IP:127.0.0.1")
        self.client = self.issue("client", "DNS:client.test")

    def issue(self, name, host):
        signer = ["-CA", self._own.cert, "-CAkey", self._own.key]
        return self._make(name, f"subjectAltName={host}", *signer)

    def issue_for(self, name, start, end):
        """An identity like `server` whose validity starts and ends so many seconds from now."""
        made = self._make(name, "subjectAltName=IP:127.0.0.1")
        request, config = self._folder / f"{name}.csr", self._folder / "ca.conf"
        (self._folder / "index").write_text("")
        config.write_text(
            f"[ca]\ndefault_ca=own\n[own]\ndatabase={self._folder}/index\nrand_serial=yes\n"
            "serial=/dev/null\ndefault_md=sha256\npolicy=any\ncopy_extensions=copy\n"
            "[any]\ncommonName=supplied\n"
        )
        openssl(
            *["req", "-config", "/dev/null", "-new", "-key", made.key, "-subj", f"/CN={name}"],
            *["-addext", "subjectAltName=IP:127.0.0.1", "-out", request],
        )
        # Before OpenSSL 3.4, only this command sets dates.
        dates = [time.strftime("%Y%m%d%H%M%SZ", time.gmtime(time.time() + t)) for t in (start, end)]
        openssl(
            *["ca", "-config", config, "-batch", "-notext", "-outdir", self._folder],
            *[
                "-cert",
                self._own.cert,
                "-keyfile",
                self._own.key,
                "-in",
                request,
                "-out",
                made.cert,
            ],
            *["-startdate", dates[0], "-enddate", dates[1]],
        )
        return made

    def trust(self, identity=None):
        """Credentials for a channel that trusts only this authority, and shows `identity`."""
        pair = [identity.key.read_bytes(), identity.cert.read_bytes()] if identity else []
        return grpc.ssl_channel_credentials(self.cert.read_bytes(), *pair)

    def _make(self, name, extension, *signer):
        made = Identity(self._folder / f"{name}.pem", self._folder / f"{name}.key")
        openssl(
            *["req", "-config", "/dev/null", "-x509", "-days", "2", "-subj", f"/CN={name}"],
            *["-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-nodes"],
            *["-addext", extension, "-out", made.cert, "-keyout", made.key, *signer],
        )
        return made
