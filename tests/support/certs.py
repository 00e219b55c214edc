"""Throwaway certificates for servers on loopback, made with the openssl command."""

import ssl
import subprocess
from dataclasses import dataclass
from pathlib import Path

LOOPBACK_NAMES = "DNS:localhost,IP:127.0.0.1,IP:::1"


@dataclass(frozen=True)
class Certs:
    """Paths of PEM files."""

    ca: Path
    ca_key: Path
    server_cert: Path
    server_key: Path
    client_cert: Path
    client_key: Path

    def server_context(self, require_client=False):
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(self.server_cert, self.server_key)
        if require_client:
            context.load_verify_locations(self.ca)
            context.verify_mode = ssl.CERT_REQUIRED
        return context


def _issue(directory, name, subject, extensions, signer=None):
    cert, key = directory / f"{name}.crt", directory / f"{name}.key"
    command = ["openssl", "req", "-x509", "-config", "/dev/null", "-days", "2", "-nodes"]
    command += ["-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:prime256v1"]
    command += ["-subj", subject, "-out", cert, "-keyout", key]
    for extension in extensions:
        command += ["-addext", extension]
    if signer:
        command += ["-CA", signer[0], "-CAkey", signer[1]]
    subprocess.run(command, check=True, capture_output=True)
    return cert, key


def make_certs(directory, server_names=LOOPBACK_NAMES, client_subject="/CN=runprobe-test"):
    """A new CA in `directory`, and a server and a client certificate that it signed."""
    directory = Path(directory)
    directory.mkdir(parents=True, exist_ok=True)
    authority = ["basicConstraints=critical,CA:TRUE", "keyUsage=critical,keyCertSign"]
    ca = _issue(directory, "ca", "/CN=runprobe test CA", authority)
    serving = ["extendedKeyUsage=serverAuth", f"subjectAltName={server_names}"]
    server = _issue(directory, "server", "/CN=runprobe test server", serving, ca)
    client = _issue(directory, "client", client_subject, ["extendedKeyUsage=clientAuth"], ca)
    return Certs(*ca, *server, *client)
