"""Turning comments into vectors, with a sentence embedding model under ONNX Runtime."""

import os
import re
from collections.abc import Sequence
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from xxhash import xxh3_64

from otel_feedback.errors import ConfigError

Vectors = NDArray[np.int8]
"""One a row, of about the length `SCALE`, or all zeros for a text that the model cannot read."""
SCALE = 127
Floats = NDArray[np.float32]

_WEIGHTS = ("onnx/model_quantized.onnx", "onnx/model.onnx", "model_quantized.onnx", "model.onnx")
_TOKENIZER = "tokenizer.json"
_MOST_TOKENS = 128  # what such models are trained on
_ENGLISH_VOCABULARY = 30522  # tokens in BERT's, which most small English models share
_ENGLISH_WORDS = frozenset(re.findall(r"\w+", "the is it and to of not too my this that you for with but very wrong"))
_MOST_SPLIT = 0.25  # of a text's words


class Model:
    """Mean-pooled, and on one thread so that ingest keeps the other cores."""

    def __init__(self, name: str) -> None:
        """A folder, or else a name on the model hub, which is asked only if its cache lacks the model."""
        # Both libraries report their use unless told not to before they load.
        os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
        os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
        try:
            import onnxruntime
            from tokenizers import Tokenizer, Truncation

            tokenizer, weights = _find_files(name)
        except ImportError as error:
            raise ConfigError(f"themes need {error.name}: in a checkout, run pip install '.[themes]'") from None
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        try:
            settings = Tokenizer.from_file(tokenizer)
            settings.padding, settings.truncation = None, Truncation(_MOST_TOKENS)
            self._tokenizer = settings.compile()
            self._session = onnxruntime.InferenceSession(weights, options, providers=["CPUExecutionProvider"])
            self._inputs = [own.name for own in self._session.get_inputs()]
            self._empty = unit(self._embed(""))
        except Exception as error:  # neither library has a base class for its errors
            raise ConfigError(f"themes.model: {name} is not a sentence embedding model that loads: {error}") from None
        self.width = len(self._empty)
        self._is_english = self._tokenizer.get_vocab_size() == _ENGLISH_VOCABULARY
        digest = xxh3_64()
        with weights.open("rb") as file:
            while block := file.read(2**20):
                digest.update(block)
        self.fingerprint = digest.hexdigest()

    def embed(self, texts: Sequence[str]) -> Vectors:
        """Each text runs alone: an 8-bit model scales by its whole batch, so a vector would depend on its company."""
        vectors = np.zeros((len(texts), self.width), np.int8)
        for vector, text in zip(vectors, texts, strict=True):
            if not self._is_english or _is_readable(self._tokenizer.tokenize(text, add_special_tokens=False)):
                own = self._embed(text)
                # Short texts are all somewhat like the empty one, and so like each other.
                vector[:] = np.rint(unit(own - (own @ self._empty) * self._empty) * SCALE)
        return vectors

    def _embed(self, text: str) -> Any:
        ids = np.array([self._tokenizer.encode(text).ids], np.int64)
        given = {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": np.zeros_like(ids)}
        [output] = self._session.run(None, {name: given[name] for name in self._inputs})[0]
        return output.mean(axis=0) if output.ndim == 2 else output


def unit(vectors: NDArray[Any]) -> Floats:
    floats = vectors.astype(np.float32)
    floats /= np.maximum(np.linalg.norm(floats, axis=-1, keepdims=True), 1e-9)
    return floats


def _is_readable(tokens: Sequence[str]) -> bool:
    """An English model has no token for emoji or most scripts, and spells other languages out in pieces.

    It would find all such texts alike, whatever they say.
    """
    words = [token for token in tokens if token.isalpha()]
    if tokens.count("[UNK]") > len(words):
        return False
    split = sum(one.isalpha() and two.startswith("##") for one, two in pairwise(tokens))
    is_spelled_out = split >= max(2, _MOST_SPLIT * len(words)) or (split > 0 and not words[0].isascii())
    return not is_spelled_out or not _ENGLISH_WORDS.isdisjoint(words)


def _find_files(name: str) -> tuple[Path, Path]:
    folder = Path(name).expanduser()
    if folder.is_dir():
        found = _files_in(folder)
    else:
        try:
            found = _from_hub(name, cached=True) or _from_hub(name, cached=False)
        except ImportError:
            raise
        except Exception as error:  # the hub's client raises those of several libraries
            raise ConfigError(
                f"themes.model: {name} is no folder, and the model hub did not give it ({type(error).__name__}); "
                f"check the name and the network, or name a folder with {_TOKENIZER} and model.onnx"
            ) from None
    if found is None:
        raise ConfigError(f"themes.model: {name} must hold {_TOKENIZER} and one of {', '.join(_WEIGHTS)}")
    return found


def _files_in(folder: Path) -> tuple[Path, Path] | None:
    weights = next((folder / file for file in _WEIGHTS if (folder / file).is_file()), None)
    return (folder / _TOKENIZER, weights) if weights and (folder / _TOKENIZER).is_file() else None


def _from_hub(name: str, *, cached: bool) -> tuple[Path, Path] | None:
    from huggingface_hub import hf_hub_download, try_to_load_from_cache
    from huggingface_hub.errors import RemoteEntryNotFoundError

    if cached:
        tokenizer = try_to_load_from_cache(name, _TOKENIZER)
        return _files_in(Path(tokenizer).parent) if isinstance(tokenizer, str) else None
    folder = Path(hf_hub_download(name, _TOKENIZER)).parent
    for file in _WEIGHTS:
        try:
            hf_hub_download(name, file)
            break
        except RemoteEntryNotFoundError:
            continue
    return _files_in(folder)
