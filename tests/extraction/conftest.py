import re

import pytest

import outlines_structured as ost

from ..repair.scripted import HEADER, ScriptedRuntime
from ..runtimes.conftest import tiny, tiny_torch  # noqa: F401

_TURN = re.compile(r"<\|im_start\|>(\w+)\n(.*?)<\|im_end\|>", re.DOTALL)


class Replier(ScriptedRuntime):
    """`reply` gets the conversation's (role, text) pairs, and gives the text to write, or several by rank."""

    def __init__(self, tokenizer):
        super().__init__(tokenizer)
        self.model_ = ost.Model(self, "auto", None)

    def replying(self, reply, context_length=4096):
        self.reply, self.context_length, self.conversations = reply, context_length, []
        vars(self).pop("prompter", None)
        return self.model_

    def logits_after(self, tokens):
        text = b"".join(map(self._spellings.__getitem__, tokens)).decode(errors="replace")
        turns = _TURN.findall(text.rpartition(HEADER)[0])
        if turns not in self.conversations[-1:]:
            self.conversations.append(turns)
        scripts = self.reply(turns) if callable(self.reply) else self.reply
        self.scripts = [scripts] if isinstance(scripts, str) else scripts
        return super().logits_after(tokens)

    @property
    def shown(self):
        """The texts of the latest conversation, without the system's."""
        return [text for role, text in self.conversations[-1] if role != "system"]


@pytest.fixture(scope="session")
def replier(smollm_tokenizer):
    return Replier(smollm_tokenizer)
