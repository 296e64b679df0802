"""Sentence embeddings on ONNX Runtime. Needs the `text` extra."""

import os
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np

from streamrep.core.errors import InputError, MissingExtra
from streamrep.core.types import Matrix
from streamrep.recommender.catalogue.named_values import Values, as_values

Embed: TypeAlias = Callable[[Sequence[str]], Any]

DEFAULT_MODEL = "Xenova/all-MiniLM-L6-v2"
#: What is added to the name of a text, to name its vector.
SUFFIX = ".embedding"

_MAX_TOKENS = 256
_BATCH = 32


class SentenceEmbedder:
    """A function from texts to vectors of length 1, which are close where the meanings are.

    A vector is the mean of the model's outputs over the text's first 256 tokens.

    Args:
        model: A folder, or the name of a model on the Hugging Face Hub, which is downloaded once. It must
            have `tokenizer.json` and `onnx/model.onnx`, as the ONNX exports of sentence-transformers do.
    """

    def __init__(self, model: str | os.PathLike[str] = DEFAULT_MODEL) -> None:
        try:
            import huggingface_hub  # noqa: F401
            import onnxruntime
            from tokenizers import Padding, Tokenizer, Truncation
        except ImportError as error:
            raise MissingExtra(
                'sentence embeddings need the `text` extra; in a clone, run pip install ".[text]"'
            ) from error

        tokenizer = Tokenizer.from_file(_file(model, "tokenizer.json"))
        tokenizer.truncation, tokenizer.padding = Truncation(_MAX_TOKENS), Padding()
        self._tokenizer = tokenizer.compile()
        self._session = onnxruntime.InferenceSession(
            _file(model, "onnx/model.onnx"), providers=["CPUExecutionProvider"]
        )

    def __call__(self, texts: Sequence[str]) -> Matrix:
        """A row for each text."""
        listed = [] if isinstance(texts, str) else list(texts)
        if not listed or not all(isinstance(text, str) for text in listed):
            raise InputError("texts must be a list of one or more strings")
        order = np.argsort([len(text) for text in listed])  # a batch is padded to its longest text
        batches = np.split(order, range(_BATCH, len(order), _BATCH))
        vectors = np.concatenate([self._embed([listed[place] for place in batch]) for batch in batches])
        return vectors[np.argsort(order)]

    def _embed(self, texts: list[str]) -> Matrix:
        encoded = self._tokenizer.encode_batch(texts)
        feed = {
            "input_ids": np.array([text.ids for text in encoded], np.int64),
            "attention_mask": np.array([text.attention_mask for text in encoded], np.int64),
            "token_type_ids": np.array([text.type_ids for text in encoded], np.int64),
        }
        tokens = self._session.run(None, {slot.name: feed[slot.name] for slot in self._session.get_inputs()})[
            0
        ]
        sums: Matrix = np.einsum("btd,bt->bd", tokens, feed["attention_mask"])
        sums /= np.linalg.norm(sums, axis=1, keepdims=True)
        return sums


def with_embeddings(rows: Sequence[Values], embed: Embed) -> list[Values]:
    """The rows, with a vector beside each text. What is stored or logged then needs no model to be read.

    >>> with_embeddings([{"title": {"text": "Tea"}}], lambda texts: [[len(text), 1] for text in texts])
    [{'title': {'text': 'Tea'}, 'title.embedding': [3.0, 1.0]}]
    """
    found = [
        (row, name, value["text"])
        for row, named in enumerate(rows)
        for name, value in named.items()
        if isinstance(value, dict) and name + SUFFIX not in named
    ]
    embedded = [dict(named) for named in rows]
    vectors = embed([text for _, _, text in found]) if found else []
    if len(vectors) != len(found):
        raise InputError(f"embed returned {len(vectors):,} vectors for {len(found):,} texts")
    for (row, name, _), vector in zip(found, vectors, strict=True):
        embedded[row] |= as_values({name + SUFFIX: vector}, "embed")
    return embedded


def _file(model: str | os.PathLike[str], name: str) -> str:
    if isinstance(model, str) and not Path(model).is_dir():
        from huggingface_hub import hf_hub_download

        try:
            return str(hf_hub_download(model, name))
        except (OSError, ValueError) as error:
            raise InputError(
                f"model: {model[:100]!r} is no folder, and was not downloaded: {error}"
            ) from error
    if not (path := Path(model) / name).is_file():
        raise InputError(f"model: there is no file {path}")
    return str(path)
