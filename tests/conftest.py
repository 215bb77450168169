"""Real tokenizers and models, each loaded once. They are shared, so a test must not change them."""

from importlib.resources import files

import pytest

import outlines_structured as ost

from .helpers import new_byte_backend, new_byte_vocabulary

SMOLLM = "HuggingFaceTB/SmolLM2-135M-Instruct"
GPT2 = "openai-community/gpt2"
T5 = "google/flan-t5-small"


def load_tokenizer(name, **options):
    from transformers import AutoTokenizer

    return AutoTokenizer.from_pretrained(name, **options)


def load_model(auto_class, name):
    import transformers

    return getattr(transformers, auto_class).from_pretrained(name, dtype="float32").eval()


@pytest.fixture(scope="session")
def byte_vocabulary():
    """Token `b` is the byte `b`, and 256 ends the sequence."""
    return new_byte_vocabulary()


@pytest.fixture(scope="session")
def byte_backend():
    return new_byte_backend()


@pytest.fixture(scope="session")
def smollm_tokenizer():
    return load_tokenizer(SMOLLM, padding_side="left")


@pytest.fixture(scope="session")
def gpt2_tokenizer():
    return load_tokenizer(GPT2)


@pytest.fixture(scope="session")
def t5_tokenizer():
    return load_tokenizer(T5)


@pytest.fixture(scope="session")
def llama3_tokenizer():
    """Meta's own class, 128k tokens. Its `model` is a tiktoken encoding."""
    from llama_models.llama3.tokenizer import Tokenizer

    return Tokenizer.get_instance()


@pytest.fixture(scope="session")
def sentencepiece_tokenizer():
    """Mistral 7B's, with byte fallback."""
    from sentencepiece import SentencePieceProcessor

    return SentencePieceProcessor(str(files("mistral_common") / "data" / "tokenizer.model.v1"))


@pytest.fixture(scope="session")
def smollm_vocabulary(smollm_tokenizer):
    return ost.Vocabulary.from_tokenizer(smollm_tokenizer)


@pytest.fixture(scope="session")
def gpt2_vocabulary(gpt2_tokenizer):
    return ost.Vocabulary.from_tokenizer(gpt2_tokenizer)


@pytest.fixture(scope="session")
def llama3_vocabulary(llama3_tokenizer):
    return ost.Vocabulary.from_tokenizer(llama3_tokenizer)


@pytest.fixture(scope="session")
def smollm_model():
    return load_model("AutoModelForCausalLM", SMOLLM)


@pytest.fixture(scope="session")
def gpt2_model():
    return load_model("AutoModelForCausalLM", GPT2)


@pytest.fixture(scope="session")
def t5_model():
    return load_model("AutoModelForSeq2SeqLM", T5)


@pytest.fixture(scope="session")
def smollm_mlx():
    """The model and its tokenizer, as `mlx_lm.load` gives them."""
    return pytest.importorskip("mlx_lm").load(SMOLLM)


@pytest.fixture(scope="session")
def tiny_folder(tmp_path_factory):
    """Where the model of tiny_model.py is saved."""
    from .tiny_model import save_tiny_model

    folder = tmp_path_factory.mktemp("tiny")
    save_tiny_model(folder)
    return str(folder)
