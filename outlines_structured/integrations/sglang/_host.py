"""The version of SGLang that the plugin was written for."""

from .._interface import Host

SGLANG = Host("SGLang", "It knows the interface of SGLang 1.0.1; install that, or choose another backend")
