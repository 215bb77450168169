"""Random conversations in which every text is a unique word, and tokenizers on which to render them."""

import json
import re
from itertools import count

from tokenizers import AddedToken, Tokenizer, decoders, models, pre_tokenizers
from transformers import PreTrainedTokenizerFast

from .helpers import EOS, specials_of

_ADDED = ("<think>", "</think>", "<tool_call>", "</tool_call>", "<tool_response>", "</tool_response>")
WORD = re.compile(r"w\d+x")
PLACE = {
    "type": "object",
    "properties": {"place": {"type": "string", "description": "Where"}},
    "required": ["place"],
}


def byte_tokenizer(template):
    """A token for each byte and for each marker of the template. Some are added, and not special."""
    alphabet = sorted(pre_tokenizers.ByteLevel.alphabet())
    inner = Tokenizer(models.BPE({char: id_ for id_, char in enumerate(alphabet)}, []))
    inner.pre_tokenizer, inner.decoder = (
        pre_tokenizers.ByteLevel(add_prefix_space=False),
        decoders.ByteLevel(),
    )
    inner.add_special_tokens([EOS, "<s>", *specials_of(template)])
    inner.add_tokens([AddedToken(name, normalized=False) for name in _ADDED])
    return PreTrainedTokenizerFast(
        tokenizer_object=inner, bos_token="<s>", eos_token=EOS, chat_template=template
    )


def controls(ids):
    return [id_ for id_ in ids if id_ >= 256]


def tool(name, parameters=PLACE, description="Does it."):
    return {
        "type": "function",
        "function": {"name": name, "description": description, "parameters": parameters},
    }


def call(id_, arguments, name="look"):
    return {"id": id_, "type": "function", "function": {"name": name, "arguments": arguments}}


def random_conversation(rng, text):
    """Messages, and their words: those of the leading system messages, of the calls, and the rest in order.

    `text` makes a text of a word.
    """
    numbers = count()
    system, calls, ordered = [], [], []

    def say(words):
        words.append(f"w{next(numbers)}x")
        return text(words[-1])

    def content(words):
        if rng.random() < 0.8:
            return say(words)
        return [{"type": "text", "text": say(words)} for _ in range(rng.randint(1, 2))]

    messages = [
        {"role": rng.choice(["system", "developer"]), "content": content(system)}
        for _ in range(rng.randint(0, 2))
    ]
    kinds = [rng.choice(["user", "user", "user", "assistant"])]
    kinds += rng.choices(["user", "assistant", "calls", "system"], [3, 2, 3, 1], k=rng.randint(0, 5))
    for kind in [*kinds, rng.choice(["user", "user", "calls"])]:
        thought = (
            {"reasoning_content": text("hm")} if rng.random() < 0.4 and kind not in ("user", "system") else {}
        )
        if kind != "calls":
            messages.append({"role": kind, "content": content(ordered), **thought})
            continue
        preamble = content(ordered) if rng.random() < 0.4 else rng.choice([None, ""])
        made, results = [], []
        for _ in range(rng.choice([1, 1, 2, 3])):
            arguments = {"place": say(calls)}
            spelled = json.dumps(arguments, ensure_ascii=False)
            made.append(
                call(f"call_{next(numbers)}", rng.choice([arguments, spelled, spelled, spelled[:-2]]))
            )
            if rng.random() < 0.9:
                results.append({"role": "tool", "tool_call_id": made[-1]["id"], "content": content(ordered)})
        rng.shuffle(results)
        messages += [{"role": "assistant", "content": preamble, "tool_calls": made, **thought}, *results]
    return messages, system, calls, ordered
