"""Tool calls in a model's own format: learned from its chat template, written as a grammar, parsed back."""

from .parsing import ReplyParser
from .replies import Delta, Reply, ToolCall
from .tools import Tools

__all__ = ["Delta", "Reply", "ReplyParser", "ToolCall", "Tools"]
