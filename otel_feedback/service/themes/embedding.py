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
_ENDINGS = " .!?…。！？"
_ENGLISH_VOCABULARY = 30522  # tokens in BERT's, which most small English models share
_ENGLISH_WORDS = frozenset(re.findall(r"\w+", "the is it and to of not too my this that you for with but very wrong"))
_FOREIGN_WORDS = frozenset(  # common in other languages of the same script
    re.findall(
        r"\w+",
        """de het een dit niet mijn te ik je le les ne pas une est trop el es muy una por que la
    der das ist nicht und ein zu il che não é muito er det inte ikke och jest nie""",
    )
)
_MOST_SPLIT = 0.25  # of a text's words
# Each model finds all texts somewhat alike, some models far more than others, and single words most of all. With what
# these share taken out of every vector, unrelated texts have a cosine near 0, and one set of thresholds serves.
_UNRELATED_WORDS = "river purple seven maybe ladder often whistle narrow tomorrow soft which borrowed sideways plenty"
_UNRELATED_SENTENCES = """The bread is still warm. Owls hunt at night. How tall is that tower. We danced until dawn.
    Copper conducts heat. I lost a mitten. Can you whistle. It snowed in the valley. She sings in a choir.
    Why do camels spit. The jury was out for days. Please pass the salt. This is not a drill. My uncle repairs clocks.
    Where do comets come from. They won the cup. Wheat grows on the plain. I would like a nap. That film was dull"""
# Praise and blame in a word or two are alike for being verdicts. Without all of that, synonyms would part as well.
_VERDICTS = "superb dreadful wonderful horrible fine poor amazing lousy best worst lovely nasty"
_VERDICT_SHARE, SHORT_CHARS = 0.4, 12


class Model:
    """Mean-pooled, and on one thread so that ingest keeps the other cores."""

    def __init__(self, name: str) -> None:
        """A folder, or else a name on the model hub, which is asked only if its cache lacks the model."""
        # Both libraries report their use unless told not to before they load.
        os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
        os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
        try:
            import onnxruntime
            import scipy  # noqa: F401 - for grouping, which would fail later and say less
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
            self._markers = list(self._tokenizer.encode("").ids)  # of start and end, which say little of a subject
            self._session = onnxruntime.InferenceSession(weights, options, providers=["CPUExecutionProvider"])
            self._inputs = [own.name for own in self._session.get_inputs()]
            kinds = _UNRELATED_WORDS.split(), re.split(r"\.\s+", _UNRELATED_SENTENCES), _VERDICTS.split()
            means = [np.mean([unit(self._embed(text)) for text in texts], axis=0) for texts in kinds]
            self._shared = np.linalg.qr(np.transpose(means)).Q  # as orthonormal columns
        except Exception as error:  # neither library has a base class for its errors
            raise ConfigError(f"themes.model: {name} is not a sentence embedding model that loads: {error}") from None
        self.width = len(self._shared)
        self._knows_only_english = self._tokenizer.get_vocab_size() == _ENGLISH_VOCABULARY
        digest = xxh3_64()
        with weights.open("rb") as file:
            while block := file.read(2**20):
                digest.update(block)
        self.fingerprint = digest.hexdigest()

    def embed(self, texts: Sequence[str]) -> Vectors:
        """Each text runs alone: an 8-bit model scales by its whole batch, so a vector would depend on its company."""
        vectors = np.zeros((len(texts), self.width), np.int8)
        for vector, text in zip(vectors, texts, strict=True):
            if self._can_read(text):
                own = self._embed(text)
                shares = [1, 1, _VERDICT_SHARE if len(text.rstrip(_ENDINGS)) <= SHORT_CHARS else 0]
                vector[:] = np.rint(unit(own - self._shared @ (own @ self._shared * shares)) * SCALE)
        return vectors

    def _can_read(self, text: str) -> bool:
        if not any(map(str.isalnum, text)):  # even to a model that knows emoji, a thumb up is like a thumb down
            return False
        return not self._knows_only_english or _is_english(
            text, self._tokenizer.tokenize(text, add_special_tokens=False)
        )

    def _embed(self, text: str) -> Any:
        # A model sets questions apart from statements, whatever their subject, so all texts get the same ending.
        ids = np.array([self._tokenizer.encode(text.rstrip(_ENDINGS) + "?").ids], np.int64)
        given = {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": np.zeros_like(ids)}
        [output] = self._session.run(None, {name: given[name] for name in self._inputs})[0]
        return output[~np.isin(ids[0], self._markers)].mean(axis=0) if output.ndim == 2 else output


def unit(vectors: NDArray[Any]) -> Floats:
    floats = vectors.astype(np.float32)
    floats /= np.maximum(np.linalg.norm(floats, axis=-1, keepdims=True), 1e-9)
    return floats


def _is_english(text: str, tokens: Sequence[str]) -> bool:
    """An English model has no token for emoji or most scripts, and spells other languages out in pieces.

    It would find all such texts alike, whatever they say.
    """
    written = set(re.findall(r"\w+", text.casefold()))
    if len(written & _FOREIGN_WORDS) >= max(len(written & _ENGLISH_WORDS), 1):
        return False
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
