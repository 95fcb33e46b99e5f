"""Texts → vectors, from an ONNX model or an embeddings endpoint. Both raise `NoAnswer`."""

from __future__ import annotations

import asyncio
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import Any, TypeAlias

import msgspec
import numpy as np
from numpy.typing import NDArray

from reach_proxy.config.language import EncoderSettings
from reach_proxy.routing.language.model_server import ModelServer, NoAnswer

Vectors: TypeAlias = NDArray[np.float32]

MAX_TOKENS = 128
_BATCH_SECONDS = 60
_MODEL_FILES = ("onnx/model.onnx", "model.onnx")


class OnnxEncoder:
    """Runs in one thread of its own. A model that gives a vector for each token is averaged over them."""

    def __init__(self, settings: EncoderSettings) -> None:
        self._settings = settings
        self._thread = ThreadPoolExecutor(1, "encoder")

    async def encode(self, texts: Sequence[str]) -> Vectors:
        try:
            return await asyncio.get_running_loop().run_in_executor(self._thread, self._encode, texts)
        except Exception as error:  # ONNX Runtime, the tokenizer and the hub's client share no narrower class.
            raise NoAnswer(f"{type(error).__name__}: {error}") from error

    def _encode(self, texts: Sequence[str]) -> Vectors:
        tokenizer, session = self._loaded
        vectors = []
        for text in texts:
            ids = np.array([tokenizer.encode(text).ids], np.int64)
            inputs = {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": np.zeros_like(ids)}
            output = session.run(None, {each.name: inputs[each.name] for each in session.get_inputs()})[0][0]
            vectors.append(output.mean(axis=0) if output.ndim == 2 else output)
        return np.array(vectors, np.float32)

    @cached_property
    def _loaded(self) -> tuple[Any, Any]:
        import onnxruntime
        from tokenizers import Tokenizer, Truncation

        tokenizer = Tokenizer.from_file(str(self._file("tokenizer.json")))
        tokenizer.padding, tokenizer.truncation = None, Truncation(max_length=MAX_TOKENS)
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        session = onnxruntime.InferenceSession(self._file(*_MODEL_FILES), options, ["CPUExecutionProvider"])
        return tokenizer.compile(), session

    def _file(self, *names: str) -> Path:
        """The first of `names` that the folder or the hub has."""
        from huggingface_hub import hf_hub_download
        from huggingface_hub.errors import EntryNotFoundError

        folder = self._settings.path
        for name in names:
            with suppress(EntryNotFoundError):
                path = folder / name if folder else Path(hf_hub_download(str(self._settings.name), name))
                if path.is_file():
                    return path
        raise FileNotFoundError(f"{folder or self._settings.name} has no {' or '.join(names)} that can be had")

    async def close(self) -> None:
        self._thread.shutdown(wait=False, cancel_futures=True)


class _Embedding(msgspec.Struct):
    embedding: list[float]
    index: int = 0


class _Embeddings(msgspec.Struct):
    data: list[_Embedding]


class RemoteEncoder:
    def __init__(self, settings: EncoderSettings) -> None:
        self._name = settings.name or "default"
        self._server = ModelServer(str(settings.address), "/embeddings", settings.api_key)

    async def encode(self, texts: Sequence[str]) -> Vectors:
        reply = await self._server.post({"model": self._name, "input": texts}, _BATCH_SECONDS)
        try:
            data = sorted(msgspec.json.decode(reply, type=_Embeddings).data, key=lambda each: each.index)
            vectors = np.array([each.embedding for each in data], np.float32)
        except (msgspec.MsgspecError, ValueError):
            raise NoAnswer("its reply was not a list of embeddings") from None
        if len(vectors) != len(texts) or not vectors.size or not np.isfinite(vectors).all():
            raise NoAnswer("its reply did not have a vector for each text")
        return vectors

    async def close(self) -> None:
        await self._server.close()
