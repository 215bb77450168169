import outlines_structured as ost
from outlines_structured.conformance import BackendSuite


class TestNative(BackendSuite):
    backend = "native"


class TestAuto(BackendSuite):
    backend = "auto"


class TestXGrammar(BackendSuite):
    backend = "xgrammar"


class TestRegex(BackendSuite):
    backend = "regex"
    constraints = (ost.JsonSchema, ost.Regex, ost.Choice)
