"""The one way from a model's tokens to its reply, for every caller."""

from __future__ import annotations

from collections.abc import Sequence

from ..json_scanner import JsonScanner
from ..vocabulary import Vocabulary
from ..vocabulary.decoding import TextDecoder, spelling_of
from ..vocabulary.encoding import reference_to
from .parsing import Part, ReplyParser
from .replies import Delta, Reply
from .turn import Turn


class ReplyReader:
    """Reads the tokens of one turn as reasoning, content and calls, and never gives out half a character.

    Args:
        stops: The content ends before the first of these.
        is_new_text: False if the tokens go on from a raw prompt, so that a first space is real.
        enforced: Whether a mask holds the tokens to the turn. If so, a special token in the content is one
            that the constraint names, and stands there by its name. If not, it is left out, and whatever
            the format does not explain is text.
    """

    def __init__(
        self,
        vocabulary: Vocabulary,
        turn: Turn,
        *,
        stops: Sequence[str] = (),
        is_new_text: bool = True,
        enforced: bool = True,
    ) -> None:
        self.turn = turn
        self.reasoning_tokens = 0
        """How many tokens have been read up to the end of the reasoning."""
        self.last_bytes = b""
        """What the latest token has added to the turn. A special token stands as its name."""
        self._vocabulary = vocabulary
        self._stops, self._enforced = stops, enforced
        self._decoder = TextDecoder(vocabulary, is_new_text=is_new_text)
        self._parser = ReplyParser(turn, strict=enforced, stops=stops)
        self._texts: list[str] = []
        """What each token has added to the text of the whole turn."""
        self._length = 0
        self._specials: list[tuple[int, int]] = []
        """The offset in that text, and the id, of each special token."""
        self._deltas: list[Delta] = []
        self._pieces_taken = 0

    @property
    def part(self) -> Part:
        """Where the next token goes, as far as that is known."""
        return self._parser.part

    @property
    def arguments(self) -> JsonScanner:
        """The place in the arguments of the latest call, which it reads as JSON whatever the format."""
        return self._parser.arguments

    @property
    def content_size(self) -> int:
        """In prose or an answer, how many bytes of it have been read."""
        return len("".join(self._texts)[self._parser.text_start :].encode() + self._decoder.unfinished)

    @property
    def stop_text(self) -> str | None:
        """The stop that has ended the content, if one has."""
        return self._parser.stop_text

    @property
    def reply(self) -> Reply:
        return self._parser.reply

    @property
    def reasoning(self) -> str | None:
        return self.reply.reasoning or ("" if self.turn.start_after else None)

    @property
    def text(self) -> str:
        """The content, and any calls as the model wrote them."""
        return "".join(self._parser.written)

    @property
    def data(self) -> bytes:
        """What `turn.answer` is on, as a matcher reads it: with a reference for each special token.

        With tools, it is the whole turn.
        """
        if self.turn.tools is not None:
            return self._with_references(0, self._length)
        start = self._parser.answer_start
        return self.text.encode() if start is None else self._with_references(start, start + len(self.text))

    def read(self, token: int, skip: int = 0) -> bytes:
        """Returns what the token adds to `data`. Its first `skip` bytes belong to the prompt."""
        vocabulary, parser = self._vocabulary, self._parser
        is_special, before = not vocabulary.tokens[token], parser.part
        if token in vocabulary.eos_token_ids or (is_special and self._is_stray(token)):
            self._texts.append("")
            self.last_bytes = b""
            return b""
        self._specials += [(self._length, token)] if is_special else []
        data, text = self._decoder.read(token, skip)
        self.last_bytes = data
        self._texts.append(text)
        self._length += len(text)
        self._deltas += (deltas := parser.feed(text))
        if any(it.kind == "reasoning" for it in deltas) or (self.turn.start_after and before == "reasoning"):
            self.reasoning_tokens = len(self._texts)
        if before == "answer" or self.turn.tools is not None:
            return reference_to(token) if is_special else data
        if parser.answer_start is None:
            return "".join(it.text for it in deltas if it.kind == "content").encode()
        return self._with_references(parser.answer_start, self._length) + self._decoder.unfinished

    def close(self, *, cut: bool = False) -> None:
        """After the last token. `cut` says that a limit ended the turn, so a call may be unfinished."""
        self._deltas += self._parser.close(cut=cut)

    def take_deltas(self) -> list[Delta]:
        """Those since the last call."""
        deltas, self._deltas = self._deltas, []
        return deltas

    def take_text(self) -> str:
        """What `text` has gained since the last call."""
        pieces = self._parser.written[self._pieces_taken :]
        self._pieces_taken += len(pieces)
        return "".join(pieces)

    def copy(self) -> ReplyReader:
        """A reader at the same place, with nothing to take. It reads the text over, in one piece."""
        other = ReplyReader(self._vocabulary, self.turn, stops=self._stops, enforced=self._enforced)
        other._parser.feed("".join(self._texts))
        other.take_text()
        other.reasoning_tokens, other._length = self.reasoning_tokens, self._length
        other._decoder, other._texts, other._specials = (
            self._decoder.copy(),
            [*self._texts],
            [*self._specials],
        )
        return other

    def _is_stray(self, token: int) -> bool:
        """Whether a special token is no part of the reply."""
        name = spelling_of(self._vocabulary, token).decode(errors="replace")
        if self._enforced or self.turn.tools is not None or self.part == "reasoning":
            return not name
        answer, links = self.turn.answer, self.turn.syntax.links
        is_named = answer is not None and name in answer.source_text()
        return not (name and (is_named or any(name in link.text for link in links)))

    def _with_references(self, start: int, end: int) -> bytes:
        text, data = "".join(self._texts), bytearray()
        for at, token in self._specials:
            after = at + len(spelling_of(self._vocabulary, token).decode(errors="replace"))
            if start <= at and after <= end:
                data += text[start:at].encode() + reference_to(token)
                start = after
        return bytes(data + text[start:end].encode())
