"""A model with a real tokenizer that wants to write given texts, and that reads whatever it is shown."""

import copy

import torch
from transformers import LlamaConfig, LlamaForCausalLM

import outlines_structured as ost
from outlines_structured.generation.runtimes.cache import Cache
from outlines_structured.generation.runtimes.transformers import TransformersRuntime
from outlines_structured.vocabulary.decoding import spelling_of

HEADER = "<|im_start|>assistant\n"


class Scripted:
    """The model goes on with the first script that begins with what it has read since the header.

    At the end of a script it ends. Off all scripts it would rather close things, and then end.
    """

    def __init__(self, tokenizer, template=None, backend="auto"):
        if template:
            tokenizer = copy.copy(tokenizer)
            tokenizer.chat_template = template
        self.runtime = ScriptedRuntime(tokenizer)
        self.model = ost.Model(self.runtime, backend, None)

    def generate(self, scripts, constraint, prompt="Go.", **options):
        """The result, which neither drafts nor a stream may change."""
        self.runtime.scripts = [scripts] if isinstance(scripts, str) else scripts
        options.setdefault("max_tokens", 100)
        result = self.model.generate(prompt, constraint, **options)
        stream = self.model.stream(prompt, constraint, **options | {"drafts": False})
        self.pieces = list(stream)
        assert "".join(self.pieces) == stream.result.text == result.text
        assert stream.result.overruled == result.overruled
        return result


class ScriptedRuntime(TransformersRuntime):
    def __init__(self, tokenizer):
        sizes = {"hidden_size": 2, "intermediate_size": 2, "num_hidden_layers": 1, "num_attention_heads": 1}
        config = LlamaConfig(vocab_size=len(tokenizer), eos_token_id=tokenizer.eos_token_id, **sizes)
        super().__init__(LlamaForCausalLM(config), tokenizer)
        self.layout, self.can_batch = None, False
        self.scripts = []
        self._spellings = [spelling_of(self.vocabulary, it) for it in range(self.vocabulary.vocab_size)]
        self._usual = torch.zeros(self.vocabulary.vocab_size)
        for score, text in enumerate(("]", "}", '"'), 2):
            self._usual[tokenizer.encode(text)] = score
        self._usual[tokenizer.eos_token_id] = 6

    def new_cache(self, prompts, prefixes):
        return _Cache(self)

    def logits_after(self, tokens):
        data, logits = b"".join(map(self._spellings.__getitem__, tokens)), self._usual.clone()
        text = data.decode(errors="replace").rpartition(HEADER)[2]
        fitting = [script[len(text) :] for script in self.scripts if script.startswith(text)]
        for rank, rest in reversed(list(enumerate(fitting))):
            first = self.vocabulary.encode(rest[:40].encode())[:1] or [self.tokenizer.eos_token_id]
            logits[first] = 24.0 - 3 * rank
        return logits


class _Cache(Cache):
    def __init__(self, runtime):
        self._runtime, self._tokens = runtime, []

    @property
    def lengths(self):
        return [len(self._tokens)]

    def step(self, rows, wanted):
        self._tokens += rows[0]
        ends = range(len(self._tokens) - wanted + 1, len(self._tokens) + 1)
        return wanted and torch.stack([self._runtime.logits_after(self._tokens[:end]) for end in ends])[None]

    def reach(self, row, length):
        return length

    def drop(self, counts):
        del self._tokens[len(self._tokens) - counts[0] :]
