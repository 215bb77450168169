"""A server in this process, with a real chat template and a model that wants to write what a script says."""

import socket
import threading
from contextlib import contextmanager

import torch
from transformers import LlamaConfig, LlamaForCausalLM

from outlines_structured.generation.runtimes.cache import Cache
from outlines_structured.generation.runtimes.transformers import TransformersRuntime
from outlines_structured.server import hosting
from outlines_structured.server.service import Service
from outlines_structured.server.settings import Settings

from ..chat.conversations import byte_tokenizer
from ..chat.helpers import trl_templates
from .running import KEY, connected, wait_for

_ENDS = {"gptoss": ["<|return|>", "<|call|>"]}


class ScriptedRuntime(TransformersRuntime):
    """`script` is the text to write, or a function that makes it of the prompt's text."""

    def __init__(self, template):
        tokenizer = byte_tokenizer(trl_templates()[template])
        ends = tokenizer.convert_tokens_to_ids(_ENDS.get(template, ["<|im_end|>"]))
        sizes = {"hidden_size": 8, "intermediate_size": 8, "num_hidden_layers": 1, "num_attention_heads": 1}
        config = LlamaConfig(
            vocab_size=len(tokenizer), eos_token_id=ends, max_position_embeddings=1 << 18, **sizes
        )
        super().__init__(LlamaForCausalLM(config), tokenizer)
        self.layout, self.chunk_size, self.can_drop, self.can_batch = None, None, False, False
        self.end = ends[0]
        self.script = ""
        self.prompt = None
        """The text of the latest."""

    def new_cache(self, prompts, prefixes):
        self.prompt = self.tokenizer.decode(prompts[0])
        text = self.script(self.prompt) if callable(self.script) else self.script
        return _Script(self, len(prompts[0]), self.tokenizer.encode(text, add_special_tokens=False))


class _Script(Cache):
    """A token that the mask puts in the place of the script's is passed over."""

    def __init__(self, runtime, prompt_length, tokens):
        self._runtime, self._prompt_length, self._tokens = runtime, prompt_length, tokens
        self._length = 0

    @property
    def lengths(self):
        return [self._length]

    def step(self, rows, wanted):
        [row] = rows
        for token in row[max(0, self._prompt_length - self._length) :]:
            self._tokens = self._tokens[self._tokens[:1] == [token] :]
        self._length += len(row)
        logits = torch.zeros(1, wanted, self._runtime.vocabulary.vocab_size)
        logits[..., self._runtime.end] = 10
        logits[..., self._tokens[:1]] = 20
        return logits


@contextmanager
def hosted(runtime, **settings):
    server = hosting.Server(
        Service(runtime, Settings(model_name="model", api_key=KEY, **settings)), logs=False
    )
    with socket.create_server(("127.0.0.1", 0)) as listener:
        thread = threading.Thread(target=server.run, args=([listener],))
        thread.start()
        try:
            wait_for(lambda: server.started)
            with connected(f"http://127.0.0.1:{listener.getsockname()[1]}", runtime=runtime) as running:
                yield running
        finally:
            server.should_exit = True
            thread.join()


def scripted(template, **settings):
    return hosted(ScriptedRuntime(template), **settings)


def xml_call(name, **arguments):
    """As Qwen3-Coder and Qwen 3.5 write one."""
    body = "".join(f"<parameter={key}>\n{value}\n</parameter>\n" for key, value in arguments.items())
    return f"<tool_call>\n<function={name}>\n{body}</function>\n</tool_call>"
