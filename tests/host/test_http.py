import os
import shutil
import ssl
import subprocess
import sys

import pytest

from console.host.http import NoResponseError, request
from tests.servers import Server


@pytest.fixture
def secure(tmp_path):
    """An https server whose certificate is in a file that only we can read."""
    if not shutil.which("openssl"):
        pytest.skip("needs openssl, to make a certificate")
    certificate, key = tmp_path / "certificate.pem", tmp_path / "key.pem"
    make = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes -days 2 -subj /CN=test"
    names = ["-addext", "subjectAltName=IP:127.0.0.1", "-keyout", key, "-out", certificate]
    subprocess.run([*make.split(), *names], check=True, capture_output=True)
    certificate.chmod(0o600)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(certificate, key)
    with Server(context) as server:
        yield server, certificate


def test_an_unknown_certificate_is_refused(secure):
    server, _ = secure
    with pytest.raises(NoResponseError, match=r"self.signed certificate"):
        request("POST", server.ping_url, 20, headers={})
    assert server.seen == []


def test_a_long_answer_is_cut(server):
    server.always = (200, "x" * 10**6)
    assert request("GET", server.url, 20, headers={}, max_bytes=5) == (200, b"xxxxx")


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can become another user")
def test_https_works_after_root_has_become_a_user_who_cannot_read_the_bundle(secure, server):
    https, certificate = secure
    server.always = (302, "", {"Location": https.ping_url})
    script = f"""
import certifi
certifi.where = lambda: {str(certificate)!r}
from console.host.users import become_user
become_user("nobody")
from console.status.probes import run_probes
from console.host.http import request
from console.model.job import Job, Probe
print(request("POST", {https.ping_url!r}, 20, headers={{}}).body.decode())
print(run_probes([Probe("url", {server.url!r}, "OK")], Job("job"), {{}}, {{}}).done)
"""
    environment = {name: value for name, value in os.environ.items() if not name.startswith("SSL_CERT")}
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, env=environment)
    assert (done.stdout, done.stderr) == ("OK\nTrue\n", "")
