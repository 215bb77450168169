"""Tiny models of any architecture, with random weights."""

import pytest
import torch
import transformers

SIZES = {
    "hidden_size": 32,
    "intermediate_size": 32,
    "num_hidden_layers": 2,
    "num_attention_heads": 2,
    "num_key_value_heads": 1,
}
WINDOWS = {"sliding_window": 4, "head_dim": 16}
MAMBA = {
    "hidden_size": 32,
    "intermediate_size": 64,
    "num_hidden_layers": 2,
    "state_size": 4,
    "conv_kernel": 4,
    "use_bias": False,
    "use_conv_bias": True,
    "time_step_rank": 2,
}


def transformers_model(kind, tokenizer, settings):
    torch.manual_seed(0)
    ids = {"eos_token_id": 0, "bos_token_id": 0, "pad_token_id": 0}
    config = transformers.AutoConfig.for_model(
        kind, vocab_size=len(tokenizer), initializer_range=0.2, **ids, **settings
    )
    auto = (
        transformers.AutoModelForSeq2SeqLM if config.is_encoder_decoder else transformers.AutoModelForCausalLM
    )
    return auto.from_config(config).eval()


def mlx_model(kind, tokenizer, settings):
    module = pytest.importorskip(f"mlx_lm.models.{kind}")
    import mlx.core as mx

    mx.random.seed(0)
    return module.Model(
        module.ModelArgs.from_dict({"model_type": kind, "vocab_size": len(tokenizer), **settings})
    )
