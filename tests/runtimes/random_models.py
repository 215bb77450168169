"""Tiny models of any architecture, with random weights. transformers runs them on a GPU if there is one."""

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
ARGUMENTS = {**SIZES, "max_position_embeddings": 2048, "rms_norm_eps": 1e-5}
"""mlx-lm has no defaults for these."""
_MIXER = {"mamba_d_state": 4, "mamba_d_conv": 4, "mamba_expand": 2}
_MIXER_2 = {**_MIXER, "mamba_n_heads": 4, "mamba_d_head": 16, "mamba_n_groups": 1, "mamba_chunk_size": 16}
HYBRIDS = {
    "mamba": MAMBA,
    "mamba2": {**MAMBA, "num_heads": 4, "head_dim": 16, "n_groups": 1, "chunk_size": 16}
    | {"layer_norm_epsilon": 1e-5, "tie_word_embeddings": False, "time_step_limit": (0.0, 100.0)},
    "jamba": {**ARGUMENTS, **_MIXER, "num_experts": 2, "num_experts_per_tok": 1}
    | {"attn_layer_period": 2, "attn_layer_offset": 1, "expert_layer_period": 2, "expert_layer_offset": 1},
    "lfm2": {**ARGUMENTS, "layer_types": ["conv", "full_attention"], "norm_eps": 1e-5, "conv_bias": False}
    | {"conv_L_cache": 3, "block_dim": 32, "block_ff_dim": 32, "block_multiple_of": 8}
    | {"block_ffn_dim_multiplier": 1.0, "block_auto_adjust_ff_dim": False},
    "granitemoehybrid": {**ARGUMENTS, **_MIXER_2, "layer_types": ["mamba", "attention"]}
    | {"attention_bias": False, "mamba_conv_bias": True, "mamba_proj_bias": False, "rope_theta": 1e4}
    | {"embedding_multiplier": 1.0, "attention_multiplier": 1.0, "logits_scaling": 1.0}
    | {"residual_multiplier": 1.0, "num_local_experts": 0, "shared_intermediate_size": 32},
    "nemotron_h": {**ARGUMENTS, "num_hidden_layers": 3, "hybrid_override_pattern": "M*-", "head_dim": 16}
    | {"mamba_num_heads": 4, "mamba_head_dim": 16, "ssm_state_size": 4, "conv_kernel": 4, "n_groups": 1}
    | {"attention_bias": False, "mamba_proj_bias": False, "mlp_bias": False, "use_bias": False}
    | {"use_conv_bias": True, "layer_norm_epsilon": 1e-5, "chunk_size": 16},
    "qwen3_5": {**ARGUMENTS, "head_dim": 32, "full_attention_interval": 2, "linear_conv_kernel_dim": 4}
    | {"linear_num_key_heads": 1, "linear_num_value_heads": 2}
    | {"linear_key_head_dim": 32, "linear_value_head_dim": 32},
    "falcon_h1": {**ARGUMENTS, **_MIXER_2, "mamba_d_ssm": 64, "head_dim": 16},
}
"""Models with recurrent layers, in settings that both libraries take."""


def transformers_model(kind, tokenizer, settings):
    torch.manual_seed(0)
    ids = {"eos_token_id": 0, "bos_token_id": 0, "pad_token_id": 0}
    config = transformers.AutoConfig.for_model(
        "qwen3_5_text" if kind == "qwen3_5" else kind,
        vocab_size=len(tokenizer),
        initializer_range=0.2,
        **ids,
        **settings,
    )
    auto = (
        transformers.AutoModelForSeq2SeqLM if config.is_encoder_decoder else transformers.AutoModelForCausalLM
    )
    return auto.from_config(config).eval().to("cuda" if torch.cuda.is_available() else "cpu")


def mlx_model(kind, tokenizer, settings):
    module = pytest.importorskip(f"mlx_lm.models.{kind}")
    import mlx.core as mx

    mx.random.seed(0)
    settings = {"model_type": kind, "vocab_size": len(tokenizer), **settings}
    return module.Model(module.ModelArgs.from_dict(settings)).eval()
