"""A real kube-apiserver judges the manifests, and the gateway starts from what they would mount. No kubelet runs."""

import asyncio
import os
import subprocess
import tomllib
from contextlib import ExitStack

import pytest
import trustme
import yaml
from packaging.requirements import Requirement

from reach_proxy import __version__
from tests.discovery.registries import Etcd
from tests.support.gateways import REACH, ROOT, Caller, eventually
from tests.support.servers import free_port, program, running

LAYOUTS = ["k8s", "k8s/shared"]


def render(layout):
    run = subprocess.run([program("kubectl"), "kustomize", ROOT / layout], capture_output=True, text=True)
    assert (run.returncode, run.stderr) == (0, "")
    return list(yaml.safe_load_all(run.stdout))


def pod_of(objects):
    return next(each for each in objects if each["kind"] == "Deployment")["spec"]["template"]["spec"]


@pytest.fixture
async def kubectl(started, tmp_path):
    started.append(etcd := Etcd(tmp_path / "etcd"))
    await etcd.start()
    authority, port, key = trustme.CA(), free_port(), tmp_path / "server.pem"
    authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(key)
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    (tmp_path / "tokens").write_text("token,tester,1,system:masters\n")
    flags = f"""--etcd-servers={etcd.url} --bind-address=127.0.0.1 --advertise-address=127.0.0.1 --secure-port={port}
        --tls-cert-file={key} --tls-private-key-file={key} --token-auth-file={tmp_path}/tokens
        --service-account-key-file={key} --service-account-signing-key-file={key} --service-account-issuer=tests
        --endpoint-reconciler-type=none --disable-admission-plugins=ServiceAccount
        --service-cluster-ip-range=10.0.0.0/24"""
    client = f"""--server=https://127.0.0.1:{port} --token=token --certificate-authority={tmp_path}/ca.pem
        --kubeconfig=/dev/null --cache-dir={tmp_path}/cache --warnings-as-errors"""

    def run(*arguments, objects=()):
        command = [program("kubectl"), *client.split(), *arguments]
        return subprocess.run(command, input=yaml.safe_dump_all(objects), capture_output=True, text=True)

    with running([program("kube-apiserver"), *flags.split()], port):
        await eventually(lambda: run("get", "--raw=/readyz").returncode == 0, 150)
        yield run


async def test_the_api_server_accepts_every_manifest_under_the_restricted_profile(kubectl):
    labels = {f"pod-security.kubernetes.io/{mode}": "restricted" for mode in ("enforce", "warn")}
    namespace = {"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": "strict", "labels": labels}}
    assert kubectl("apply", "-f-", objects=[namespace]).returncode == 0

    def apply(objects):
        pod = {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "one"}, "spec": pod_of(objects)}
        return kubectl("apply", "--dry-run=server", "--validate=strict", "-n=strict", "-f-", objects=[*objects, pod])

    for layout in LAYOUTS:
        objects = render(layout)
        accepted = apply(objects)
        assert (accepted.returncode, accepted.stderr) == (0, "")
        assert accepted.stdout.count("(server dry run)") == len(objects) + 1
    del pod_of(objects)["securityContext"]["seccompProfile"]
    assert "violates PodSecurity" in apply(objects).stderr


@pytest.mark.parametrize("layout", LAYOUTS)
async def test_the_gateway_starts_from_the_manifests_arguments_and_volumes(layout, target, tmp_path):
    objects, port, admin_port, redis_port = render(layout), free_port(), free_port(), free_port()
    pod = pod_of(objects)
    container = (pod.get("initContainers") or pod["containers"])[0]
    assert container["image"] == f"reach-proxy:{__version__}"
    orders = await target(lambda seen: seen.send({"hasError": False, "order_info": {"status": "shipped"}}))
    secret = {
        "REACH_ADMIN_TOKEN": "admin-token",
        "SUPPORT_KEY": "support-key",
        "REDIS_URL": f"redis://127.0.0.1:{redis_port}",
        "ORDER_SERVICE_URL": orders.url,
        "ORDER_TOKEN": "order-token",
    }
    data = {each["metadata"]["name"]: each["data"] for each in objects if each["kind"] == "ConfigMap"}
    volumes = {volume["name"]: volume for volume in pod["volumes"]}
    for mount in container["volumeMounts"]:
        volume, folder = volumes[mount["name"]], tmp_path / mount["mountPath"].lstrip("/")
        folder.mkdir(parents=True, exist_ok=True)
        files = data[volume["configMap"]["name"]] if "configMap" in volume else secret if "secret" in volume else {}
        for name, text in files.items():
            (folder / name).write_text(text)

    def here(argument):
        """The same argument, with its path under the test's folder and its listener on a free port of loopback."""
        moved = argument.replace("=/", f"={tmp_path}/").replace("0.0.0.0", "127.0.0.1")
        return moved.replace(":8080", f":{port}").replace(":8081", f":{admin_port}")

    with ExitStack() as stack:
        redis = [program("redis-server"), "--bind", "127.0.0.1", "--port", redis_port, "--save", ""]
        stack.enter_context(running(redis, redis_port, cwd=tmp_path))
        command = [*REACH, *map(here, container["args"])]
        process = stack.enter_context(running(command, admin_port, env={**os.environ, **secret}, cwd=ROOT))
        caller = Caller(port, admin_port)
        async with caller.session:
            for probe in ("startupProbe", "readinessProbe", "livenessProbe"):
                assert (await caller.admin("GET", container[probe]["httpGet"]["path"])).status == 200
            keyless = await caller.tool("order_query", {"order_id": "SO1"})
            assert keyless.status == (200 if layout == "k8s" else 401)
            keyed = await caller.tool("order_query", {"order_id": "SO1"}, {"X-AR-Key": "support-key"})
            assert keyed.data["status"] == "shipped"
            assert orders.seen[0].headers["Authorization"] == "Bearer order-token"
            assert (await caller.admin("GET", "/api/calls", token="admin-token")).status == 200
        process.terminate()
        assert await asyncio.to_thread(process.wait, 30) == 0


def test_the_config_maps_hold_every_file_of_the_example():
    data = {each["metadata"]["name"]: each.get("data") for each in render("k8s")}
    for folder in ("routes", "adapters"):
        assert data[f"reach-{folder}"].keys() == {path.name for path in (ROOT / folder).glob("*.*")}


def test_the_image_pins_every_dependency_within_its_range():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    lines = [line for line in (ROOT / "constraints.txt").read_text().splitlines() if not line.startswith("#")]
    pins = dict(line.split("==") for line in lines)
    extras = project["optional-dependencies"]
    for needed in map(Requirement, project["dependencies"] + extras["redis"] + extras["otel"]):
        assert pins[needed.name.lower().replace(".", "-")] in needed.specifier
