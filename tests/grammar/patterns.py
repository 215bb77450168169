"""What an IR pattern means, written straight from its definition."""

from functools import cache

from outlines_structured.grammar import ir


def match_ends(pattern, text, start=0):
    """The places where a match that begins at `start` can end."""

    def after(node, places):
        return frozenset(end for place in places for end in ends(node, place))

    @cache
    def ends(node, at):
        match node:
            case ir.Text():
                return {at + len(node.text)} if text.startswith(node.text, at) else set()
            case ir.Chars():
                fits = at < len(text) and any(low <= ord(text[at]) <= high for low, high in node.ranges)
                return {at + 1} if fits else set()
            case ir.Seq():
                places = {at}
                for item in node.items:
                    places = after(item, places)
                return places
            case ir.Alt():
                return {end for item in node.items for end in ends(item, at)}
            case ir.Repeat():
                places, found = {at}, set()
                for count in range(1 + (node.min + len(text) if node.max is None else node.max)):
                    found |= places if count >= node.min else set()
                    places = after(node.item, places)
                return found
            case ir.Not():
                return set(range(at, len(text) + 1)) - ends(node.item, at)
            case ir.Ahead():
                return {at} if len(text) in ends(node.item, at) else set()
            case ir.Behind():
                return {at} if at in ends(node.item, 0) else set()
        raise NotImplementedError(node)

    return set(ends(pattern, start))


def matches(pattern, text):
    return len(text) in match_ends(pattern, text)
