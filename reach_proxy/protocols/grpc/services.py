"""The unary methods in a descriptor set, by each name that they go by."""

from __future__ import annotations

import re
from collections import Counter
from contextlib import suppress
from graphlib import TopologicalSorter
from importlib import import_module

from google.protobuf.descriptor import MethodDescriptor
from google.protobuf.descriptor_pb2 import FileDescriptorProto, FileDescriptorSet
from google.protobuf.descriptor_pool import DescriptorPool
from google.protobuf.message import DecodeError

from reach_proxy.config.problems import Mistake
from reach_proxy.config.tree import suggest
from reach_proxy.protocols.base import Operation

_SERVICE, _METHOD = 6, 2
"""The steps to a method in a file's source locations."""


class Services:
    def __init__(self, descriptor_set: bytes) -> None:
        self._methods: dict[str, MethodDescriptor] = {}
        comments: dict[str, str] = {}
        files, pool = _load(descriptor_set)
        for file in files:
            said = {tuple(place.path): place.leading_comments for place in file.source_code_info.location}
            for number, service in enumerate(file.service):
                for index, method in enumerate(service.method):
                    name = f"{file.package}.{service.name}.{method.name}".lstrip(".")
                    self._methods[name] = pool.FindMethodByName(name)
                    comments[name] = " ".join(said.get((_SERVICE, number, _METHOD, index), "").split())
        uses = Counter(ending for name in self._methods for ending in _endings(name))
        self.operations: dict[str, Operation] = {}
        for name, found in self._methods.items():
            if not (found.client_streaming or found.server_streaming):
                short = next((ending for ending in _endings(name) if uses[ending] == 1), name)
                self.operations[short] = Operation(short, comments[name] or f"Calls the gRPC method {name}.")

    def method(self, written: str) -> MethodDescriptor:
        wanted = written.strip("/").replace("/", ".")
        names = [wanted] if wanted in self._methods else [name for name in self._methods if name.endswith(f".{wanted}")]
        if not names:
            raise Mistake(f"there is no method {written!r}{suggest(wanted.rpartition('.')[2], self.operations)}")
        if len(names) > 1:
            raise Mistake(f"{written!r} could be {' or '.join(names)}")
        method = self._methods[names[0]]
        if method.client_streaming or method.server_streaming:
            raise Mistake(f"{written!r} streams, and only unary methods can be called")
        return method


def _endings(name: str) -> list[str]:
    """`Method`, `Service.Method`, and so on up to the full name."""
    parts = name.split(".")
    return [".".join(parts[-count:]) for count in range(1, len(parts) + 1)]


def _load(descriptor_set: bytes) -> tuple[list[FileDescriptorProto], DescriptorPool]:
    try:
        files = {file.name: file for file in FileDescriptorSet.FromString(descriptor_set).file}
    except DecodeError:
        files = {}
    if not files:
        raise Mistake("it is not a descriptor set; make one with: protoc --include_imports --descriptor_set_out=FILE")
    while missing := {name for file in files.values() for name in file.dependency} - files.keys():
        files |= {name: _well_known(name) for name in missing}
    pool = DescriptorPool()
    try:
        for name in TopologicalSorter({name: file.dependency for name, file in files.items()}).static_order():
            pool.Add(files[name])
    except (TypeError, ValueError) as error:
        raise Mistake(f"its descriptors do not fit together: {error}") from error
    return list(files.values()), pool


def _well_known(name: str) -> FileDescriptorProto:
    if known := re.fullmatch(r"google/protobuf/(\w+)\.proto", name):
        with suppress(ImportError):
            module = import_module(f"google.protobuf.{known[1]}_pb2")
            return FileDescriptorProto.FromString(module.DESCRIPTOR.serialized_pb)
    raise Mistake(f"it lacks the imported file {name}; make it with protoc --include_imports")
