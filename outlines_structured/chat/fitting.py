"""Fits a conversation to what a chat template can show.

Templates drop or refuse much that an API takes: a second system message, two user messages in a row, a second
call, a text beside a call. Which of these a template does is found by trying. The conversation is rendered
with a unique word in the place of each text, and it fits if each word arrives once and in order. If it does
not, *rewrites* are added, the mildest first, until it does; then those that were not needed are taken away.
So a conversation that the template shows as it is stays as it is.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Collection, Iterator
from enum import IntEnum, auto
from itertools import count, groupby, pairwise
from typing import TypeAlias

from ..errors import RequestError
from .messages import REASONING, as_parts, joined, result_as_text, result_for
from .named import Named
from .templates import Message
from .words import word, words_in

Messages: TypeAlias = list[Message]
_FILLERS = {"user": "Continue.", "assistant": "OK."}


class Rewrite(IntEnum):
    """From the mildest to the harshest."""

    ONE_SYSTEM = auto()
    OTHER_ROLES_AS_USER = auto()
    MISSING_RESULTS = auto()
    ONE_CALL_EACH = auto()
    REASONING_AS_PREAMBLE = auto()
    PAST_PREAMBLES_APART = auto()
    PREAMBLES_APART = auto()
    MERGE = auto()
    ALTERNATE = auto()
    SYSTEM_AS_USER = auto()
    NO_REASONING = auto()
    END_WITH_USER = auto()
    RESULTS_AS_TEXT = auto()
    CALLS_AS_TEXT = auto()


def fit(
    messages: Messages,
    render: Callable[[Messages], str],
    writer: Named,
    *,
    always: Collection[Rewrite] = (),
    never: Collection[Rewrite] = (),
) -> Messages:
    """The normal messages, rewritten as far as `render` needs it. `writer` writes calls as text."""
    trial = _Trial(messages, render, writer)
    optional = [rewrite for rewrite in Rewrite if rewrite not in always and rewrite not in never]
    for strict in (True, False):  # a template that repeats or moves a text has still shown it
        for harshest in range(len(optional) + 1):
            chosen = {*always, *optional[:harshest]}
            if trial.fault(chosen, strict):
                continue
            for rewrite in reversed(optional[:harshest]):
                if not trial.fault(chosen - {rewrite}, strict):
                    chosen.remove(rewrite)
            return _rewritten(messages, chosen, writer)
    raise RequestError(f"the model's chat template {trial.fault({*always, *optional}, False)}", "messages")


class _Trial:
    """The conversation with a numbered word in the place of each text, and in each call."""

    def __init__(self, messages: Messages, render: Callable[[Messages], str], writer: Named) -> None:
        self._render = render
        self._writer = writer
        self._numbers = count()
        self._owners: dict[int, int] = {}
        """The message that each word stands in."""
        # A template may put the system's text anywhere, and a call before or after other calls' results.
        self._sequences: dict[str, list[int]] = {"system": [], "calls": [], "texts": []}
        leading = _leading_system(messages)
        self._messages = [
            self._with_words(message, at, "system" if at < leading else "texts")
            for at, message in enumerate(messages)
        ]
        self._rendered: list[tuple[Messages, list[int] | Exception]] = []

    def fault(self, rewrites: Collection[Rewrite], strict: bool) -> str:
        """What the template does wrong after these rewrites. Empty if nothing."""
        found = self._words(_rewritten(self._messages, rewrites, self._writer))
        if isinstance(found, Exception):
            return f"refuses the messages: {found}"
        counts = Counter(found)
        for number, owner in self._owners.items():
            if not counts[number]:
                return f"cannot show message {owner}"
        places = {number: at for at, number in enumerate(found)}
        in_order = all(places[a] < places[b] for it in self._sequences.values() for a, b in pairwise(it))
        return "repeats or moves a text" if strict and not (in_order and len(found) == len(counts)) else ""

    def _words(self, messages: Messages) -> list[int] | Exception:
        """In the order in which the template shows them. Most rewrites change nothing, and cost no render."""
        for known, found in self._rendered:
            if known == messages:
                return found
        try:
            found = words_in(self._render(messages))
        except Exception as error:  # a template is a program, and may raise anything at messages it dislikes
            found = error
        self._rendered.append((messages, found))
        return found

    def _with_words(self, message: Message, at: int, sequence: str) -> Message:
        def next_word(sequence: str) -> str:
            number = next(self._numbers)
            self._owners[number] = at
            self._sequences[sequence].append(number)
            return word(number)

        parts = [
            part | {"text": next_word(sequence)} if part.get("text", "").strip() else part
            for part in as_parts(message["content"])
        ]
        message = message | {"content": parts[0]["text"] if isinstance(message["content"], str) else parts}
        if "tool_calls" in message:
            message["tool_calls"] = [_with_word(call, next_word("calls")) for call in message["tool_calls"]]
        return message


def _with_word(call: Message, text: str) -> Message:
    """In the place of a string, if it has one, since a template may look the key up in the tool's schema."""
    arguments = call["function"]["arguments"]
    key = next((key for key, value in arguments.items() if isinstance(value, str)), "text")
    return call | {"function": call["function"] | {"arguments": arguments | {key: text}}}


def _rewritten(messages: Messages, chosen: Collection[Rewrite], writer: Named) -> Messages:
    """Each step relies on those before it, so their order is not that of their harshness."""
    steps: dict[Rewrite, Callable[[Messages], Iterator[Message]]] = {
        Rewrite.ONE_SYSTEM: _one_system,
        Rewrite.OTHER_ROLES_AS_USER: _other_roles_as_user,
        Rewrite.SYSTEM_AS_USER: _system_as_user,
        Rewrite.MISSING_RESULTS: _missing_results,
        Rewrite.NO_REASONING: lambda it: (_without(message, REASONING) for message in it),
        Rewrite.REASONING_AS_PREAMBLE: _reasoning_as_preamble,
        Rewrite.CALLS_AS_TEXT: lambda it: _calls_as_text(it, writer),
        Rewrite.RESULTS_AS_TEXT: _results_as_text,
        Rewrite.MERGE: _merge,
        Rewrite.PAST_PREAMBLES_APART: lambda it: _preambles_apart(it, _last_answer(it)),
        Rewrite.PREAMBLES_APART: lambda it: _preambles_apart(it, len(it)),
        Rewrite.ONE_CALL_EACH: _one_call_each,
        Rewrite.ALTERNATE: _alternate,
        Rewrite.END_WITH_USER: _end_with_user,
    }
    for rewrite, step in steps.items():
        if rewrite in chosen:
            messages = list(step(messages))
    return messages


def _leading_system(messages: Messages) -> int:
    return next((at for at, message in enumerate(messages) if message["role"] != "system"), len(messages))


def _last_answer(messages: Messages) -> int:
    """The place of the assistant's last message without calls. What follows it is the running turn."""
    answers = (at for at, it in enumerate(messages) if it["role"] == "assistant" and "tool_calls" not in it)
    return max(answers, default=0)


def _turns(messages: Messages) -> Iterator[tuple[Message, Messages]]:
    """Each message with the results of its calls."""
    at = 0
    while at < len(messages):
        end = at + 1
        while "tool_calls" in messages[at] and end < len(messages) and messages[end]["role"] == "tool":
            end += 1
        yield messages[at], messages[at + 1 : end]
        at = end


def _without(message: Message, key: str) -> Message:
    return {name: value for name, value in message.items() if name != key}


def _merged(messages: Messages) -> Message:
    merged = messages[-1] | {"content": joined(message["content"] for message in messages)}
    thought = joined(message.get(REASONING, "") for message in messages)
    return merged | {REASONING: thought} if thought else merged


def _one_system(messages: Messages) -> Iterator[Message]:
    leading = _leading_system(messages)
    yield from [_merged(messages[:leading])] if leading else ()
    yield from messages[leading:]


def _other_roles_as_user(messages: Messages) -> Iterator[Message]:
    """A system message in the middle keeps its place, and so the prompt before it stays in the cache."""
    leading = _leading_system(messages)
    for at, message in enumerate(messages):
        is_known = at < leading or message["role"] in ("user", "assistant", "tool")
        yield message if is_known else message | {"role": "user"}


def _system_as_user(messages: Messages) -> Iterator[Message]:
    end = _leading_system(messages)
    end += 0 < end < len(messages) and messages[end]["role"] == "user"
    yield from [_merged(messages[:end]) | {"role": "user"}] if end else ()
    yield from messages[end:]


def _missing_results(messages: Messages) -> Iterator[Message]:
    for message, results in _turns(messages):
        yield from (message, *results, *map(result_for, message.get("tool_calls", [])[len(results) :]))


def _reasoning_as_preamble(messages: Messages) -> Iterator[Message]:
    """A preamble is a text before calls. gpt-oss has one place for that and the reasoning."""
    running = _last_answer(messages)
    for at, message in enumerate(messages):
        if "tool_calls" in message and message["content"] and REASONING in message:
            thought = message[REASONING] if at >= running else ""
            message = _without(message, REASONING) | {"content": joined([thought, message["content"]])}
        yield message


def _preambles_apart(messages: Messages, end: int) -> Iterator[Message]:
    for at, message in enumerate(messages):
        if at < end and "tool_calls" in message and message["content"]:
            yield _without(message, "tool_calls")
            message = _without(message, REASONING) | {"content": ""}
        yield message


def _one_call_each(messages: Messages) -> Iterator[Message]:
    for message, results in _turns(messages):
        if "tool_calls" not in message:
            yield message
        for at, call in enumerate(message.get("tool_calls", ())):
            yield ({"role": "assistant", "content": ""} if at else message) | {"tool_calls": [call]}
            yield from results[at : at + 1]


def _calls_as_text(messages: Messages, writer: Named) -> Iterator[Message]:
    for message in _results_as_text(messages):
        calls = message.get("tool_calls", [])
        groups = [calls] if calls and writer.separator is not None else [[call] for call in calls]
        content = joined([message["content"], *(writer.write("", group) for group in groups)], "\n")
        yield _without(message, "tool_calls") | {"content": content}


def _results_as_text(messages: Messages) -> Iterator[Message]:
    for are_results, group in groupby(messages, lambda message: message["role"] == "tool"):
        if are_results:
            results = joined(map(result_as_text, group), "\n")
            yield {"role": "user", "content": joined([results, "Use this to answer in plain words."])}
        else:
            yield from group


def _merge(messages: Messages) -> Iterator[Message]:
    """Joins neighbours of one role, and leaves out the assistant's earlier messages that say nothing."""
    said = [it for it in messages[:-1] if it["role"] != "assistant" or it["content"] or "tool_calls" in it]
    run: Messages = []
    for message in (*said, messages[-1]):
        if run and (
            message["role"] != run[-1]["role"] or message["role"] == "tool" or "tool_calls" in run[-1]
        ):
            yield _merged(run)
            run = []
        run.append(message)
    yield _merged(run)


def _alternate(messages: Messages) -> Iterator[Message]:
    """Adds a word where a side has not had its turn. Calls and results do not count as one."""
    due = "user"
    for message in messages:
        if message["role"] in _FILLERS:
            if message["role"] != due:
                yield {"role": due, "content": _FILLERS[due]}
            due = "assistant" if message["role"] == "user" or "tool_calls" in message else "user"
        yield message


def _end_with_user(messages: Messages) -> Iterator[Message]:
    *earlier, last = messages
    yield from earlier
    if last["role"] != "assistant" or "tool_calls" in last:
        yield last
        return
    yield last | {"content": last["content"] or _FILLERS["assistant"]}
    yield {"role": "user", "content": _FILLERS["user"]}
