"""The model's probabilities, from a plain forward pass with no cache."""

import torch


def chat_ids(tokenizer, prompt):
    return tokenizer.encode(f"<|user|>{prompt}<|end|><|assistant|>")


@torch.inference_mode()
def logprobs(model, prompt, tokens):
    """Row `i` has the logprobs of the whole vocabulary in the place of token `i`."""
    if model.config.is_encoder_decoder:
        start = model.generation_config.decoder_start_token_id
        output = model(torch.tensor([prompt]), decoder_input_ids=torch.tensor([[start, *tokens]]))
    else:
        output = model(torch.tensor([[*prompt, *tokens]]), use_cache=False)
    return output.logits[0, -len(tokens) - 1 : -1].log_softmax(-1)


def score(model, prompt, tokens):
    return sum(float(row[token]) for row, token in zip(logprobs(model, prompt, tokens), tokens, strict=True))
