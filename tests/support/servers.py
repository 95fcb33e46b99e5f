"""Finds and runs real servers that we did not write. A test whose server is not installed is skipped."""

import os
import random
import shutil
import signal
import socket
import subprocess
import tempfile
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import pytest

SERVERS = Path(__file__).parents[2] / ".servers"
"""Where `make servers` puts what Debian does not package: `conda/` and `node_modules/`."""

_given_out = set()


def program(name):
    postgres = Path("/usr/lib/postgresql").glob("*/bin")
    folders = [SERVERS / "conda/bin", os.environ["PATH"], "/usr/sbin", *postgres]
    return shutil.which(name, path=os.pathsep.join(map(str, folders))) or missing(name)


def node_with(package):
    return program("node") if (SERVERS / "node_modules" / package).exists() else missing(package)


def php_with_soap():
    modules = subprocess.check_output([program("php"), "-m"], text=True).split()
    return program("php") if "soap" in modules else missing("PHP's SOAP extension")


def jar(name):
    path = Path(f"/usr/share/java/{name}.jar")
    return path if path.exists() else missing(path.name)


def missing(what):
    pytest.skip(f"{what} is not installed")


def free_port():
    """Below the range that the system hands out, so that no outgoing connection takes it meanwhile."""
    while True:
        port = random.SystemRandom().randrange(12000, 32000)
        with socket.socket() as probe, suppress(OSError):
            probe.bind(("127.0.0.1", port))
            if port not in _given_out:
                _given_out.add(port)
                return port


def wait_for_port(port, process, log_path, seconds=90):
    deadline = time.monotonic() + seconds
    while process.poll() is None and time.monotonic() < deadline:
        with suppress(OSError), socket.create_connection(("127.0.0.1", port), 1):
            return
        time.sleep(0.02)
    raise RuntimeError(f"{process.args[0]} did not start:\n{Path(log_path).read_text(errors='replace')[-4000:]}")


@contextmanager
def running(command, port, **options):
    """Runs a server until the block ends, and waits first for `port` to accept connections."""
    with tempfile.NamedTemporaryFile() as log:
        process = subprocess.Popen(list(map(str, command)), stdout=log, stderr=log, start_new_session=True, **options)
        try:
            wait_for_port(port, process, log.name)
            yield process
        finally:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
            process.wait()
