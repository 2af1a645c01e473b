"""Keeps the machine's other accounts out of a `distributed.LocalCluster`."""

import ssl
import tempfile
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any

import distributed
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from backfold import private_apis

LOOPBACK = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}


def private_params(folder: Path) -> dict[str, Any]:
    """Arguments of the class: mutual TLS on loopback, and no HTTP. The caller deletes `folder` afterwards."""
    return LOOPBACK | {
        "protocol": "tls://",
        "security": temporary_security(folder),
        "preload": [__name__],
        "scheduler_kwargs": {"dashboard": False, "preload": [__name__]},
    }


def dask_setup(server: Any) -> None:
    """Dask calls this in the scheduler and in each worker. No setting stops them from serving plain HTTP."""
    private_apis.stop_http_server(server)


def temporary_security(folder: Path) -> distributed.Security:
    """One new key for all roles, in a file that only its owner can read. Dask's settings play no part.

    `Security.temporary` makes a slower RSA key, which is not valid if the clock is set back.
    """
    key, now = ec.generate_private_key(ec.SECP256R1()), datetime.now(UTC)
    name = x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, "backfold")])
    certificate = (
        x509.CertificateBuilder()
        .subject_name(name)
        .issuer_name(name)
        .public_key(key.public_key())
        .serial_number(x509.random_serial_number())
        .not_valid_before(now - timedelta(days=3650))
        .not_valid_after(now + timedelta(days=3650))
        .sign(key, hashes.SHA256())
    )
    pem = serialization.Encoding.PEM
    with tempfile.NamedTemporaryFile(suffix=".pem", dir=folder, delete=False) as file:
        file.write(certificate.public_bytes(pem))
        file.write(key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()))
    roles = ("client", "scheduler", "worker")
    return distributed.Security(
        require_encryption=True,
        tls_ca_file=file.name,
        tls_ciphers=None,
        tls_min_version=ssl.TLSVersion.TLSv1_3,
        tls_max_version=None,
        **{f"tls_{role}_{part}": file.name for role in roles for part in ("cert", "key")},
    )
