"""Tiny vision models with random weights, saved so that both runtimes load them."""

import json
from pathlib import Path

import torch
import transformers
from safetensors.torch import load_file, save_file

from ..tiny_model import _train_tokenizer
from .random_models import ARGUMENTS, HYBRIDS, SIZES

TEMPLATE = (
    "{% for message in messages %}<|{{ message.role }}|>\n\n"
    "{% if message.content is string %}{{ message.content }}{% else %}{% for part in message.content %}"
    "{{ part.text if part.type == 'text' else 'PLACE' }}{% endfor %}{% endif %}<|end|>{% endfor %}"
    "{% if add_generation_prompt %}<|assistant|>{% endif %}"
)
TOWER = {"hidden_size": 16, "intermediate_size": 16, "num_hidden_layers": 1, "num_attention_heads": 1}
TOWER |= {"image_size": 16, "patch_size": 4, "num_channels": 3, "layer_norm_eps": 1e-6}
QWEN_TOWER = {"hidden_size": 32, "intermediate_size": 16, "depth": 2, "num_heads": 2, "out_hidden_size": 32}
QWEN_TOWER |= {"patch_size": 4, "num_position_embeddings": 16}
QWEN_TOKENS = {"image_token": "<|image_pad|>", "video_token": "<|video_pad|>"}
QWEN_TOKENS |= {"vision_start_token": "<|vision_start|>", "vision_end_token": "<|vision_end|>"}
QWEN_IMAGES = {"image_processor_type": "Qwen2VLImageProcessor", "patch_size": 4, "merge_size": 2}
QWEN_IMAGES |= {"temporal_patch_size": 2, "min_pixels": 64, "max_pixels": 1024}
GEMMA_4_IMAGES = {"image_processor_type": "Gemma4ImageProcessor", "patch_size": 4, "max_soft_tokens": 70}


def _qwen(text, tower):
    rope = {
        "rope_type": "default",
        "rope_theta": 100.0,
        "mrope_section": [6, 5, 5],
        "mrope_interleaved": True,
    }
    return {
        "tokens": QWEN_TOKENS,
        "place": "<|vision_start|><|image_pad|><|vision_end|>",
        "images": QWEN_IMAGES,
        "processor": {"processor_class": "Qwen3VLProcessor"},
        "text": text | {"rope_parameters": rope | {"partial_rotary_factor": 1.0}},
        "older": {"rope_theta": 100.0, "rope_scaling": rope},
        "config": {"vision_config": QWEN_TOWER | tower},
    }


KINDS = {
    # Tiles, with tokens between them.
    "idefics3": {
        "tokens": {"image_token": "<image>", "fake_image_token": "<fake_token_around_image>"}
        | {"global_image_token": "<global-img>", "end_of_utterance_token": "<end_of_utterance>"},
        "place": "<image>",
        "images": {"image_processor_type": "Idefics3ImageProcessor", "size": {"longest_edge": 32}}
        | {"max_image_size": {"longest_edge": 16}},
        "processor": {"processor_class": "Idefics3Processor", "image_seq_len": 4},
        "text": {**ARGUMENTS, "model_type": "llama", "rope_theta": 1e4},
        "config": {"vision_config": TOWER, "scale_factor": 2},
    },
    # Positions on a grid; the first also adds features in later layers, and the second has recurrent ones.
    "qwen3_vl": _qwen({**ARGUMENTS, "head_dim": 32}, {"deepstack_visual_indexes": [0]}),
    "qwen3_5": _qwen(HYBRIDS["qwen3_5"], {}),
    # An image's tokens see each other, and a window slides over them.
    "gemma3": {
        "tokens": {"boi_token": "<start_of_image>", "eoi_token": "<end_of_image>"}
        | {"image_token": "<image_soft_token>"},
        "place": "<start_of_image>",
        "images": {"image_processor_type": "Gemma3ImageProcessor", "size": {"height": 16, "width": 16}},
        "processor": {"processor_class": "Gemma3Processor", "image_seq_length": 4},
        "text": {**ARGUMENTS, "head_dim": 16, "sliding_window": 8, "sliding_window_pattern": 2},
        "older": {"mm_tokens_per_image": 4},
        "config": {"vision_config": TOWER | {"vision_use_head": False}, "mm_tokens_per_image": 4},
    },
    # The same, with layers that share keys and values.
    "gemma4": {
        "tokens": {"image_token": "<|image|>", "boi_token": "<|image>", "eoi_token": "<image|>"}
        | {"audio_token": "<|audio|>", "boa_token": "<|audio>", "eoa_token": "<audio|>"}
        | {"video_token": "<|video|>"},
        "place": "<|image|>",
        "images": GEMMA_4_IMAGES,
        "processor": {"processor_class": "Gemma4Processor", "image_processor": GEMMA_4_IMAGES},
        "text": {**ARGUMENTS, "num_hidden_layers": 4, "head_dim": 16, "global_head_dim": 16}
        | {"sliding_window": 100, "layer_types": ["sliding_attention", "full_attention"] * 2}
        | {"num_kv_shared_layers": 2, "vocab_size_per_layer_input": 420, "hidden_size_per_layer_input": 8}
        | {"use_bidirectional_attention": "vision"},
        "config": {
            "vision_config": {**SIZES, "num_hidden_layers": 1, "num_key_value_heads": 2, "head_dim": 16}
            | {"global_head_dim": 16, "patch_size": 4, "position_embedding_size": 64}
        },
    },
}


def save_vision_model(kind, folder):
    parts = KINDS[kind]
    tokenizer = transformers.PreTrainedTokenizerFast(
        tokenizer_object=_train_tokenizer().backend_tokenizer,
        eos_token="<|end|>",
        pad_token="</think>",
        extra_special_tokens=parts["tokens"],
    )
    tokenizer.save_pretrained(folder)
    ids = {f"{name}_id": tokenizer.convert_tokens_to_ids(it) for name, it in parts["tokens"].items()}
    if kind == "gemma3":
        ids = {name.replace("_id", "_index"): it for name, it in ids.items()}
    ends = {"eos_token_id": 0, "pad_token_id": tokenizer.pad_token_id, "bos_token_id": None}
    text = parts["text"] | ends | {"vocab_size": len(tokenizer)}
    config = transformers.AutoConfig.for_model(kind, text_config=text, **parts["config"], **ids, **ends)
    torch.manual_seed(0)
    model = transformers.AutoModelForImageTextToText.from_config(config)
    for weight in model.parameters():
        if weight.ndim > 1:
            torch.nn.init.normal_(weight, std=0.2)
    model.save_pretrained(folder)
    # mlx-vlm reads settings and weights under their older names, which transformers no longer writes.
    saved = json.loads(Path(folder, "config.json").read_text()) | {"vocab_size": len(tokenizer)}
    saved["text_config"] |= parts["text"] | parts.get("older", {})
    if kind.startswith("qwen"):
        saved["vision_config"]["model_type"] = kind
    if kind == "gemma3":
        path = Path(folder, "model.safetensors")
        weights = {
            name.replace("tower.", "tower.vision_model."): it.clone() for name, it in load_file(path).items()
        }
        save_file(weights, path, {"format": "pt"})
    files = {
        "config": saved,
        "chat_template": {"chat_template": TEMPLATE.replace("PLACE", parts["place"])},
        "preprocessor_config": parts["images"],
        "processor_config": parts["processor"],
    }
    for name, settings in files.items():
        Path(folder, f"{name}.json").write_text(json.dumps(settings))
    return str(folder)
