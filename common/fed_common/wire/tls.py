"""TLS 1.3 with the federation's own authority as the only root. There is nothing to configure."""

import ssl
from pathlib import Path


def server_context(authority_pem: str, key_and_certificate: Path) -> ssl.SSLContext:
    context = _context(ssl.PROTOCOL_TLS_SERVER, authority_pem)
    context.verify_mode = ssl.CERT_OPTIONAL  # Without a certificate, a peer can only enrol.
    context.num_tickets = 0
    context.load_cert_chain(key_and_certificate)
    return context


def site_context(authority_pem: str, own: tuple[Path, Path] | None) -> ssl.SSLContext:
    """`own` is the site's certificate and key, which it lacks while it enrols."""
    context = _context(ssl.PROTOCOL_TLS_CLIENT, authority_pem)
    # The authority marks one certificate for server use, and OpenSSL checks that mark. So the
    # server is known by it and not by a host name, and can sit behind any address or tunnel.
    context.check_hostname = False
    if own:
        context.load_cert_chain(*own)
    return context


def _context(side: ssl._SSLMethod, authority_pem: str) -> ssl.SSLContext:
    context = ssl.SSLContext(side)
    context.minimum_version = ssl.TLSVersion.TLSv1_3
    context.verify_flags |= ssl.VERIFY_X509_STRICT
    context.load_verify_locations(cadata=authority_pem)
    return context
