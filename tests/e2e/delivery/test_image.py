"""The Dockerfile, built and run by buildah with no container engine."""

import json
import os
import shutil
import socket

import httpx
import pytest

from tests.e2e.delivery.base_image import write_context
from tests.e2e.delivery.support import not_tested, program
from tests.harness.extender import tls_context
from tests.harness.paths import ROOT
from tests.harness.process import LOOPBACK, Failed, Process, free_port, run
from tests.harness.waiting import wait_until

FIXTURES = ROOT / "tests" / "fixtures"
IMAGE = "localhost/kube-extender"


def with_storage(binary, directory, driver, *flags):
    """The command, once it has mounted a container with this driver."""
    places = (f"--root={directory / 'root'}", f"--runroot={directory / 'run'}")
    command = (binary, f"--storage-driver={driver}", *places, *flags)
    container = run(*command, "from", "scratch").strip()
    run(*command, "mount", container)
    run(*command, "rm", container)
    return command


@pytest.fixture(scope="module")
def buildah(tmp_path_factory):
    binary = program("buildah")
    if os.geteuid():
        not_tested("the image is built only as root")
    storage = tmp_path_factory.mktemp("buildah")
    try:
        command = with_storage(
            binary, storage / "overlay", "overlay", "--storage-opt=overlay.skip_mount_home=true"
        )
    except Failed:
        # Works inside any container, but copies the whole image at each step.
        command = with_storage(binary, storage / "vfs", "vfs")
    yield command
    run(*command, "rm", "--all")
    shutil.rmtree(storage)


@pytest.fixture(scope="module")
def image(buildah, wheelhouse, tmp_path_factory):
    """The image's configuration."""
    build = (*buildah, "bud", "--isolation=chroot", "--pull-never")
    base = write_context(tmp_path_factory.mktemp("base"))
    run(*build, "--tag=localhost/base", base)
    shutil.rmtree(base)
    run(
        *build,
        "--build-arg=BASE_IMAGE=localhost/base",
        f"--volume={wheelhouse}:/wheels:ro",
        f"--tag={IMAGE}",
        ROOT,
    )
    return json.loads(run(*buildah, "inspect", "--type=image", IMAGE))["OCIv1"]["config"]


def test_the_image_is_not_root_and_listens_on_all_addresses(image):
    assert int(image["User"].partition(":")[0]) > 0
    assert "KUBE_EXTENDER_HOST=0.0.0.0" in image["Env"]


def test_the_image_answers_a_fixture_over_mutual_tls(buildah, image, certs, tmp_path):
    secret = shutil.copytree(certs / "server", tmp_path / "secret")
    (secret / "tls.key").chmod(0o644)
    container = run(*buildah, "from", "--pull-never", IMAGE).strip()
    port = free_port()
    flags = (
        *("--no-cluster", f"--host={LOOPBACK}", f"--port={port}", f"--ops-port={free_port()}"),
        *("--tls-cert=/tls/tls.crt", "--tls-key=/tls/tls.key", "--client-ca=/tls/ca.crt"),
    )
    options = ("--isolation=chroot", f"--volume={secret}:/tls:ro")
    command = [*buildah, "run", *options, container, "--", *image["Entrypoint"], *image["Cmd"], *flags]
    request = (FIXTURES / "filter-nodes.request.json").read_bytes()

    def answer():
        try:
            return client.post(f"https://{LOOPBACK}:{port}/filter", content=request)
        except httpx.ConnectError:
            return None

    process = Process(command, tmp_path / "container.log").start()
    try:
        with httpx.Client(verify=tls_context(certs / "client"), trust_env=False) as client:
            reply = process.wait_until(answer, "the container to answer")
    finally:
        process.stop()

    assert reply.json() == json.loads((FIXTURES / "filter-nodes.reply.json").read_text())
    wait_until(lambda: not is_listening(port), "the container to end with buildah")


def is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex((LOOPBACK, port)) == 0
