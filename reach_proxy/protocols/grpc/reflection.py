"""Asks a server for its descriptors, and keeps a copy for when it is down. All of it blocks."""

from __future__ import annotations

import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import grpc
from google.protobuf.descriptor_pb2 import FileDescriptorProto, FileDescriptorSet
from google.protobuf.message import DecodeError
from grpc_reflection.v1alpha.reflection_pb2 import ServerReflectionRequest, ServerReflectionResponse
from yarl import URL

from reach_proxy.config.problems import Mistake
from reach_proxy.discovery import Endpoint
from reach_proxy.protocols.documents import FETCH_SECONDS, FETCH_SECONDS_WITH_COPY, MAX_DOCUMENTS, keep_copy
from reach_proxy.protocols.fixed_auth import fixed_ticket
from reach_proxy.protocols.grpc.channels import Channels, as_metadata
from reach_proxy.values import digest

_VERSIONS = ("v1", "v1alpha")
"""Their messages are the same on the wire."""


def reflect(channels: Channels, addresses: Sequence[URL], state_dir: Path, warnings: list[str]) -> bytes:
    """A serialised descriptor set."""
    copy = state_dir / "documents" / digest("grpc", [str(address) for address in addresses])
    seconds = FETCH_SECONDS_WITH_COPY if copy.is_file() else FETCH_SECONDS
    for address in addresses:
        try:
            content = _ask(channels, Endpoint(address), time.monotonic() + seconds)
        except (ValueError, DecodeError) as error:
            problem = f"cannot ask {address.host_port_subcomponent} for its services ({error})"
            continue
        keep_copy(copy, content)
        return content
    if not copy.is_file():
        raise Mistake(f"{problem}; start it with reflection on, or give a 'descriptor_set'")
    warnings.append(f"{problem}, so the copy in state_dir is used")
    return copy.read_bytes()


def _ask(channels: Channels, endpoint: Endpoint, deadline: float) -> bytes:
    settings = channels.settings
    metadata = as_metadata(settings.headers, fixed_ticket(settings.auth).headers if settings.auth else {})
    with channels.open(endpoint, grpc) as channel:
        for version in _VERSIONS:
            method = channel.stream_stream(
                f"/grpc.reflection.{version}.ServerReflection/ServerReflectionInfo",
                ServerReflectionRequest.SerializeToString,
                ServerReflectionResponse.FromString,
            )

            def question(method: Any = method, **asked: str) -> Any:
                requests = iter([ServerReflectionRequest(**asked)])
                return next(method(requests, timeout=deadline - time.monotonic(), metadata=metadata), None)

            try:
                return _collect(question)
            except grpc.RpcError as error:
                if error.code() is not grpc.StatusCode.UNIMPLEMENTED:
                    raise ValueError(error.code().name) from error
    raise ValueError("it does not offer reflection")


def _collect(question: Callable[..., Any]) -> bytes:
    files: dict[str, FileDescriptorProto] = {}

    def fetch(**asked: str) -> None:
        answer = question(**asked)
        if not (answer and answer.HasField("file_descriptor_response")) or len(files) > MAX_DOCUMENTS:
            raise ValueError(f"it does not describe {next(iter(asked.values()))}")
        for content in answer.file_descriptor_response.file_descriptor_proto:
            file = FileDescriptorProto.FromString(content)
            files[file.name] = file

    listing = question(list_services="*")
    served = {service.name for service in listing.list_services_response.service} if listing else set()
    served = {name for name in served if not name.startswith("grpc.reflection.")}
    for name in sorted(served):
        fetch(file_containing_symbol=name)
    asked: set[str] = set()
    while missing := {name for file in files.values() for name in file.dependency} - files.keys() - asked:
        asked.add(name := min(missing))
        fetch(file_by_filename=name)
    return FileDescriptorSet(file=files.values()).SerializeToString()
