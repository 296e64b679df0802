"""Sentence embeddings. The model is used only if it has been downloaded already, as `.ci/run` does."""

import os
from pathlib import Path

import numpy as np
import pytest

from streamrep import InputError
from streamrep.recommender.catalogue.sentence_embeddings import (
    DEFAULT_MODEL,
    SentenceEmbedder,
    with_embeddings,
)


@pytest.fixture(scope="module")
def embed():
    try:
        from huggingface_hub import hf_hub_download

        model = hf_hub_download(DEFAULT_MODEL, "onnx/model.onnx", local_files_only=True)
        return SentenceEmbedder(Path(model).parents[1])
    except (ImportError, FileNotFoundError):
        if os.environ.get("STREAMREP_TEST_MODEL"):
            raise
        pytest.skip(f"needs the text extra, and {DEFAULT_MODEL} in the Hugging Face cache")


def test_close_meanings_are_close_with_no_word_in_common(embed):
    sofa, couch, tea = embed(["A leather sofa", "Comfortable couch", "A green tea"])
    assert sofa @ couch > sofa @ tea + 0.2
    assert np.linalg.norm(sofa) == pytest.approx(1)


def test_a_vector_does_not_depend_on_the_other_texts(embed):
    texts = ["word " * 600, *(f"{number} cups " * (1 + number % 3) for number in range(33)), ""]
    np.testing.assert_allclose(embed(texts)[5], embed(texts[5:6])[0], atol=1e-4)


def test_bad_arguments_are_named(embed, tmp_path):
    with pytest.raises(InputError, match="list of one or more strings"):
        embed("tea")
    with pytest.raises(InputError, match=r"no file .*tokenizer\.json"):
        SentenceEmbedder(tmp_path)


def test_any_function_can_embed():
    rows = [{"title": {"text": "Tea"}, "kind": "tea"}, {"title": None}, {"title": {"text": "Green tea"}}]
    embedded = with_embeddings(rows, lambda texts: np.array([[len(text)] for text in texts]))
    assert [row.get("title.embedding") for row in embedded] == [[3.0], None, [9.0]]
    with pytest.raises(InputError, match="1 vectors for 2 texts"):
        with_embeddings(rows, lambda texts: [[1.0]])
