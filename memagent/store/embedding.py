"""A small ONNX sentence embedder, from a folder or the Hugging Face hub. It needs the `hybrid` extra."""

import json
import os
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import Any

# ONNX Runtime reports to Microsoft unless this is set before it is imported.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")

import numpy as np
import onnxruntime
from numpy.typing import NDArray
from tokenizers import Tokenizer

from .._support.text import one_line
from ..errors import StoreError

Vectors = NDArray[np.float32]
_MOST_TOKENS, _BATCH = 256, 32


class Embedder:
    def __init__(self, name: str) -> None:
        self.name = name
        try:
            described = json.loads(Path(file_of(name, "tokenizer.json")).read_bytes())
            tokenizer: Any = Tokenizer.from_str(json.dumps(described | {"padding": None, "truncation": None}))
            self._tokenizer = (
                tokenizer.compile() if hasattr(tokenizer, "compile") else tokenizer
            )  # tokenizers has `compile` from version 1.0 on
            self._model = onnxruntime.InferenceSession(
                file_of(name, "onnx/model.onnx"), providers=["CPUExecutionProvider"]
            )
        except Exception as error:  # each of the three libraries has its own error types
            raise StoreError(f"cannot load the embedder {name}: {one_line(str(error), 200)}") from None

    def embed(self, texts: Sequence[str]) -> Vectors:
        """Return one unit vector for each text."""
        order = np.argsort([len(text) for text in texts])  # texts of like length need little padding
        by_length = [texts[int(index)] for index in order]
        batches = [self._batch(by_length[at : at + _BATCH]) for at in range(0, len(texts), _BATCH)]
        vectors: Vectors = np.concatenate(batches)[np.argsort(order)]
        return vectors

    def _batch(self, texts: list[str]) -> Vectors:
        encoded = [list(self._tokenizer.encode(text).ids)[:_MOST_TOKENS] for text in texts]
        lengths = np.array([*map(len, encoded)])
        mask = (np.arange(lengths.max()) < lengths[:, None]).astype(np.int64)
        ids = np.zeros_like(mask)
        ids[mask == 1] = np.concatenate(encoded)
        given = {"input_ids": ids, "attention_mask": mask, "token_type_ids": np.zeros_like(ids)}
        tokens = self._model.run(None, {port.name: given[port.name] for port in self._model.get_inputs()})[0]
        pooled = (tokens * mask[..., None]).sum(axis=1)
        return np.asarray(pooled / np.linalg.norm(pooled, axis=1, keepdims=True), np.float32)


load = cache(Embedder)


def file_of(name: str, path: str) -> str:
    if Path(name).is_dir():
        return str(Path(name, path))
    from huggingface_hub import hf_hub_download, try_to_load_from_cache

    cached = try_to_load_from_cache(name, path)
    return cached if isinstance(cached, str) else str(hf_hub_download(name, path))
