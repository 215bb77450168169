"""A two-layer Llama that has learnt a few answers by heart.

It is a real model for both runtimes, quick enough for thousands of tokens, and it writes what a small
pretrained one cannot be relied on to write: reasoning, code fences, rare characters.
"""

import json

RECORD = {
    "full_name": "Ada Lovelace",
    "birth_year": 1815,
    "home": {"city_name": "London", "country": "England"},
}
ANSWERS = {
    "spaced": json.dumps(RECORD),
    "compact": json.dumps(RECORD, separators=(",", ":")),
    "indented": json.dumps(RECORD, indent=2),
    "fenced": f"Use {{braces}} like so:\n```json\n{json.dumps(RECORD)}\n```\nThat is all.",
    "think": 'She was born in 1815.</think>{"birth_year": 1815}',
    "ponder": 'She was born in 1815. ANSWER: {"birth_year": 1815}',
    "birds": "A 🦩 and a 龘, né ici.",
    "count": "one, two, three, four, five, six",
}
TEMPLATE = (
    "{% for message in messages %}<|{{ message.role }}|>{{ message.content }}<|end|>{% endfor %}"
    "{% if add_generation_prompt %}<|assistant|>{% endif %}"
)
CONTEXT_LENGTH = 2048


def save_tiny_model(folder):
    tokenizer = _train_tokenizer()
    tokenizer.save_pretrained(folder)
    _train_model(tokenizer).save_pretrained(folder)


def _train_tokenizer():
    from tokenizers import Tokenizer, decoders, models, pre_tokenizers, trainers
    from transformers import PreTrainedTokenizerFast

    tokenizer = Tokenizer(models.BPE())
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    tokenizer.decoder = decoders.ByteLevel()
    trainer = trainers.BpeTrainer(
        special_tokens=["<|end|>", "<|user|>", "<|assistant|>", "<|system|>", "</think>"],
        initial_alphabet=pre_tokenizers.ByteLevel.alphabet(),
        show_progress=False,
    )
    # Without the rare characters, so that they take several tokens each.
    tokenizer.train_from_iterator(filter(str.isascii, [*ANSWERS, *ANSWERS.values()]), trainer)
    return PreTrainedTokenizerFast(tokenizer_object=tokenizer, eos_token="<|end|>", chat_template=TEMPLATE)


def _train_model(tokenizer):
    import torch
    from transformers import LlamaConfig, LlamaForCausalLM

    config = LlamaConfig(
        vocab_size=len(tokenizer),
        hidden_size=64,
        intermediate_size=64,
        num_hidden_layers=2,
        num_attention_heads=4,
        num_key_value_heads=2,
        max_position_embeddings=CONTEXT_LENGTH,
        bos_token_id=None,
        eos_token_id=tokenizer.eos_token_id,
    )
    texts = [f"<|user|>{prompt}<|end|><|assistant|>{answer}<|end|>" for prompt, answer in ANSWERS.items()]
    rows = [torch.tensor(tokenizer.encode(text)) for text in texts]
    labels = torch.nn.utils.rnn.pad_sequence(rows, batch_first=True, padding_value=-100)
    with torch.random.fork_rng():
        torch.manual_seed(0)
        model = LlamaForCausalLM(config)
    optimizer = torch.optim.Adam(model.parameters(), lr=5e-3)
    for _ in range(150):
        optimizer.zero_grad()
        model(input_ids=labels.clamp(min=0), labels=labels).loss.backward()
        optimizer.step()
    return model
