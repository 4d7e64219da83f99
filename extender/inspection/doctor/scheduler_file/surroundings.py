"""What a well-formed file can still lack: a plugin, a feature gate, or a file that it names."""

import os
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import NamedTuple

from cryptography import x509
from cryptography.exceptions import UnsupportedAlgorithm
from cryptography.hazmat.primitives.serialization import load_pem_private_key

from extender.inspection.doctor.scheduler_file.config import Config, Profile, Tls
from extender.inspection.doctor.scheduler_file.plugin_args import DynamicResourcesArgs, VolumeBindingArgs
from extender.inspection.doctor.scheduler_file.plugins import NEWEST_KNOWN, stock_plugins
from extender.model.errors import InvalidInput, excerpt
from extender.model.parsing.documents import read_file


class Surroundings(NamedTuple):
    minor: int = NEWEST_KNOWN
    feature_gates: str = ""  # as on its command line
    # What kube-scheduler sees under each path. None for a file that is there, and that we may not read.
    files: Mapping[str, bytes | None] | None = None


def files_named(config: Config) -> list[str]:
    paths = [config.client_connection.kubeconfig]
    for tls in (each.tls_config for each in config.extenders):
        pairs = (tls.ca_file, tls.ca_data), (tls.cert_file, tls.cert_data), (tls.key_file, tls.key_data)
        paths += [path for path, inline in pairs if not inline]
    return list(filter(None, paths))


def local_files(config: Config) -> dict[str, bytes | None] | None:
    """If any of them is on this machine, then it is taken to be kube-scheduler's."""
    # Unlike Path.is_file, this does not raise for a folder that we may not enter.
    return {path: _readable(Path(path)) for path in files_named(config) if os.path.isfile(path)} or None  # noqa: PTH113


def refusals(config: Config, around: Surroundings) -> Iterator[str]:
    for profile in config.profiles:
        yield from (f"profile {profile.scheduler_name}: {each}" for each in _of_plugins(profile, around))
    if around.files is not None:
        yield from (
            f"there is no file {excerpt(p, 200)}" for p in files_named(config) if p not in around.files
        )
    for entry in config.extenders:
        yield from (f"{entry.url_prefix}: {each}" for each in _of_keys(entry.tls_config, around.files or {}))


def _of_plugins(profile: Profile, around: Surroundings) -> Iterator[str]:
    stock = stock_plugins(around.minor)
    # A later release may have more plugins, and its plugins more points.
    for point, chosen in profile.plugins.by_point().items() if around.minor <= NEWEST_KNOWN else ():
        for name in (each.name for each in chosen.enabled):
            if name not in stock:
                yield f"stock kube-scheduler 1.{around.minor} has no plugin {excerpt(name)}"
            elif point not in ("multiPoint", *stock[name].points):
                yield f"{name} is not a {point} plugin"
    gates = around.feature_gates
    scores_capacity = "StorageCapacityScoring=true" in gates or "VolumeCapacityPriority=true" in gates
    if profile.arguments(VolumeBindingArgs).shape is not None and not scores_capacity:
        yield "the shape of VolumeBinding needs the feature gate StorageCapacityScoring"
    if profile.arguments(DynamicResourcesArgs).binding_timeout and around.minor <= NEWEST_KNOWN:
        yield f"DynamicResources has no bindingTimeout in 1.{around.minor}"


def _of_keys(tls: Tls, files: Mapping[str, bytes | None]) -> Iterator[str]:
    authority = tls.ca_data or files.get(tls.ca_file)
    certificate, key = tls.cert_data or files.get(tls.cert_file), tls.key_data or files.get(tls.key_file)
    try:
        if authority is not None:
            x509.load_pem_x509_certificates(authority)
    except ValueError:
        yield "its CA is not a PEM certificate"
    try:
        if certificate is not None and key is not None:
            leaf = x509.load_pem_x509_certificates(certificate)[0]
            if leaf.public_key() != load_pem_private_key(key, password=None).public_key():
                yield "its key is not that of its certificate"
    except (ValueError, TypeError, UnsupportedAlgorithm):
        yield "its certificate and key must be unencrypted PEM"


def _readable(path: Path) -> bytes | None:
    try:
        return read_file(path, max_mib=1)
    except InvalidInput:
        return None
