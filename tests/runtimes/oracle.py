"""The model's probabilities, from a plain forward pass with no cache."""

import torch


def chat_ids(tokenizer, prompt):
    return tokenizer.encode(f"<|user|>{prompt}<|end|><|assistant|>")


def as_batch(model, tokens):
    return torch.tensor([tokens], device=model.device)


@torch.inference_mode()
def plain_logits(model, tokens):
    return model(as_batch(model, tokens), use_cache=False).logits[0].cpu()


@torch.inference_mode()
def logprobs(model, prompt, tokens):
    """Row `i` has the logprobs of the whole vocabulary in the place of token `i`."""
    if model.config.is_encoder_decoder:
        start = model.generation_config.decoder_start_token_id
        logits = model(as_batch(model, prompt), decoder_input_ids=as_batch(model, [start, *tokens])).logits[0]
    else:
        logits = plain_logits(model, [*prompt, *tokens])
    return logits.cpu()[-len(tokens) - 1 : -1].log_softmax(-1)


def score(model, prompt, tokens):
    return sum(float(row[token]) for row, token in zip(logprobs(model, prompt, tokens), tokens, strict=True))
