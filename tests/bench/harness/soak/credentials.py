"""The certificates and tokens of the server under soak, and their replacement while it runs."""

import dataclasses
import secrets
import shutil
import socket
import ssl
import subprocess
from pathlib import Path

from harness import programs

# Starts each token, so that one shows if it reaches the log.
TOKEN_PREFIX = "soak-token-"


def new_token() -> str:
    return TOKEN_PREFIX + secrets.token_hex(16)


@dataclasses.dataclass(frozen=True)
class Credentials:
    folder: Path
    # Stays valid throughout.
    token: str
    # Mutual TLS, unless the machine lacks the openssl program.
    tls: bool

    @classmethod
    def create(cls, folder: Path) -> "Credentials":
        made = cls(folder, new_token(), tls=bool(shutil.which("openssl")))
        made.allow(new_token())
        if made.tls:
            made._issue("authority", "basicConstraints=critical,CA:TRUE")
            made._issue("client", "subjectAltName=DNS:client.test")
            made.renew_certificate()
        return made

    def flags(self) -> list[str]:
        files = {"token_file": "tokens"}
        if self.tls:
            files |= {"tls_cert": "server.pem", "tls_key": "server.key"}
            files |= {"tls_client_ca": "authority.pem"}
        return [f"--{flag}={self.folder / name}" for flag, name in files.items()]

    def for_client(self) -> tuple[bytes, ...]:
        names = ["authority.pem", "client.key", "client.pem"] if self.tls else []
        return tuple((self.folder / name).read_bytes() for name in names)

    def allow(self, guest: str) -> None:
        """Lets in this token beside the lasting one, and no other."""
        (self.folder / "new").write_text(f"{self.token}\n{guest}\n")
        (self.folder / "new").replace(self.folder / "tokens")

    def renew_certificate(self) -> bytes:
        """Gives the server's key a new certificate, and returns that in DER."""
        return ssl.PEM_cert_to_DER_cert(self._issue("server", "subjectAltName=IP:127.0.0.1"))

    def certificate_shown(self, address: str) -> bytes | None:
        """What a new connection gets from the server, in DER."""
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        context.load_verify_locations(self.folder / "authority.pem")
        context.load_cert_chain(self.folder / "client.pem", self.folder / "client.key")
        context.set_alpn_protocols(["h2"])
        host, _, port = address.rpartition(":")
        with (
            socket.create_connection((host, int(port)), programs.PATIENCE_SECONDS) as plain,
            context.wrap_socket(plain, server_hostname=host) as secured,
        ):
            return secured.getpeercert(binary_form=True)

    def _issue(self, name: str, extension: str) -> str:
        if not (self.folder / f"{name}.key").exists():
            curve = "ec_paramgen_curve:P-256"
            self._openssl("genpkey", "-algorithm", "EC", "-pkeyopt", curve, "-out", f"{name}.key")
        signer = [] if name == "authority" else ["-CA", "authority.pem", "-CAkey", "authority.key"]
        certificate = self._openssl(
            *["req", "-config", "/dev/null", "-x509", "-days", "365", "-subj", f"/CN={name}"],
            *["-key", f"{name}.key", "-addext", extension, *signer],
        )
        (self.folder / "new.pem").write_text(certificate)
        (self.folder / "new.pem").replace(self.folder / f"{name}.pem")
        return certificate

    def _openssl(self, *arguments: str) -> str:
        done = subprocess.run(
            ["openssl", *arguments], cwd=self.folder, capture_output=True, text=True, timeout=60
        )
        if done.returncode != 0:
            raise programs.BenchmarkError(f"openssl failed: {done.stderr}")
        return done.stdout
