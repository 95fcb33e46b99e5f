"""Real servers for each protocol. Each runs until its block ends, and gives its port."""

import os
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache
from importlib import import_module
from pathlib import Path

import grpc
import pymysql
import trustme
from grpc_reflection.v1alpha import reflection

from tests.support.servers import free_port, program, running

PASSWORD = "s3cret/pä@ss"
PASSWORD_IN_URL = "s3cret%2Fp%C3%A4%40ss"


class Certificates:
    """An authority, and a server's certificate for `localhost` and `inside.test`."""

    def __init__(self, folder):
        self.authority = trustme.CA()
        self.issued = self.authority.issue_cert("localhost", "inside.test")
        self.ca, self.cert, self.key = (str(folder / name) for name in ("ca.pem", "cert.pem", "key.pem"))
        self.authority.cert_pem.write_to_path(self.ca)
        self.issued.cert_chain_pems[0].write_to_path(self.cert)
        self.issued.private_key_pem.write_to_path(self.key)


@contextmanager
def _home(certificates):
    """A folder, and the start of a command that runs as its owner, because databases do not run as root.

    Popen's own `user` makes a full fork, which grpcio's threads do not always survive.
    """
    as_owner = [program("setpriv"), "--reuid=nobody", "--regid=nogroup", "--clear-groups"] if os.getuid() == 0 else []
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as name:
        folder = Path(name)
        (folder / "password").write_text(PASSWORD)
        for path in (certificates.cert, certificates.key) if certificates else ():
            Path(shutil.copy(path, folder)).chmod(0o600)
        for path in (folder, *folder.iterdir()) if as_owner else ():
            shutil.chown(path, "nobody")
        yield folder, as_owner


@contextmanager
def postgres(certificates=None):
    """The user `reach` owns the database `postgres`."""
    with _home(certificates) as (folder, as_owner):
        create = [*as_owner, program("initdb"), "-D", "data", "-U", "reach", "-A", "scram-sha-256", "--pwfile=password"]
        subprocess.run([*create, "-E", "UTF8", "--locale=C", "--no-sync"], check=True, capture_output=True, cwd=folder)
        port = free_port()
        command = [*as_owner, program("postgres"), "-D", "data", "-h", "127.0.0.1", "-p", port, "-k", folder, "-F"]
        if certificates:
            command += ["--ssl=on", f"--ssl_cert_file={folder}/cert.pem", f"--ssl_key_file={folder}/key.pem"]
        with running(command, port, cwd=folder) as process:
            while subprocess.run([program("pg_isready"), "-q", "-h", folder, "-p", str(port)]).returncode:
                time.sleep(0.05)
            try:
                yield port
            finally:
                process.send_signal(signal.SIGQUIT)
                process.wait()


@contextmanager
def mariadb(certificates=None):
    """The user `reach` owns the database `shop`."""
    with _home(certificates) as (folder, as_owner):
        small = ["--no-defaults", f"--datadir={folder}/data", "--innodb-log-file-size=4M", "--debug-no-sync"]
        create = [
            *as_owner,
            program("mariadb-install-db"),
            *small,
            "--auth-root-authentication-method=normal",
            "--skip-test-db",
        ]
        subprocess.run(create, check=True, capture_output=True, cwd=folder)
        port, socket = free_port(), f"{folder}/socket"
        command = [
            *as_owner,
            program("mariadbd"),
            *small,
            "--bind-address=127.0.0.1",
            f"--port={port}",
            f"--socket={socket}",
        ]
        if certificates:
            command += [f"--ssl-cert={folder}/cert.pem", f"--ssl-key={folder}/key.pem"]
        with running([*command, "--skip-name-resolve"], port, cwd=folder):
            with pymysql.connect(host="127.0.0.1", port=port, user="root") as root, root.cursor() as cursor:
                cursor.execute("CREATE DATABASE shop CHARACTER SET utf8mb4")
                cursor.execute("GRANT ALL ON *.* TO reach@'127.0.0.1' IDENTIFIED BY %s", [PASSWORD])
            yield port


@contextmanager
def nats_server(config="", port=None):
    with tempfile.TemporaryDirectory() as folder:
        (path := Path(folder) / "nats.conf").write_text(config)
        port = port or free_port()
        with running([program("nats-server"), "-a", "127.0.0.1", "-p", port, "-js", "-sd", folder, "-c", path], port):
            yield port


@contextmanager
def memcached():
    port = free_port()
    with running([program("memcached"), "-l", "127.0.0.1", "-p", port, "-U", 0, "-u", "nobody"], port):
        yield port


@cache
def shop_modules():
    """protoc's messages, stubs and descriptor set for shop.proto."""
    with tempfile.TemporaryDirectory() as folder:
        outputs = [f"--python_out={folder}", f"--grpc_python_out={folder}", f"--descriptor_set_out={folder}/shop.pb"]
        protoc = [sys.executable, "-m", "grpc_tools.protoc", "-I.", "--include_source_info", *outputs, "shop.proto"]
        subprocess.run(protoc, cwd=Path(__file__).parent, check=True, capture_output=True)
        sys.path.append(folder)
        try:
            return import_module("shop_pb2"), import_module("shop_pb2_grpc"), Path(folder, "shop.pb").read_bytes()
        finally:
            sys.path.remove(folder)


class Shop:
    """The services of shop.proto on grpcio's own server."""

    def __init__(self, port=0, certificates=None, reflects=True):
        self.messages, stubs, self.descriptor_set = shop_modules()
        self.notes = []
        self._server = grpc.server(ThreadPoolExecutor(8))
        stubs.add_OrdersServicer_to_server(self, self._server)
        stubs.add_StockServicer_to_server(self, self._server)
        if reflects:
            names = ["shop.v1.Orders", "shop.v1.Stock", reflection.SERVICE_NAME]
            reflection.enable_server_reflection(names, self._server)
        if certificates:
            pair = Path(certificates.key).read_bytes(), Path(certificates.cert).read_bytes()
            self.port = self._server.add_secure_port(f"127.0.0.1:{port}", grpc.ssl_server_credentials([pair]))
        else:
            self.port = self._server.add_insecure_port(f"127.0.0.1:{port}")

    def __enter__(self):
        self._server.start()
        return self

    def __exit__(self, *_):
        self._server.stop(0).wait()

    def Echo(self, order, context):
        return order

    def Act(self, action, context):
        self.notes.append(action.note)
        if action.fail_with:
            context.abort(grpc.StatusCode[action.fail_with], "the shop says no")
        metadata, left = dict(context.invocation_metadata()), context.time_remaining()
        return self.messages.Seen(note=action.note, metadata=metadata, seconds_left=left, padding="x" * action.padding)

    def Ping(self, request, context):
        return request if request.ByteSize() else self.messages.Order(placed={"seconds": 86400}).placed

    def Watch(self, order, context):
        yield order
