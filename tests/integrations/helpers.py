"""What the tests of the vLLM and SGLang plugins share."""

import json
from importlib.resources import files

WEATHER = {
    "type": "object",
    "properties": {"city": {"enum": ["Paris", "Rome"]}},
    "required": ["city"],
}
TOOLS = [
    {"type": "function", "function": {"name": "get_weather", "parameters": WEATHER, "strict": True}},
    {"type": "function", "function": {"name": "get_time"}},
]
BROKEN = {"type": "object", "properties": {"age": {"type": "integr"}}}


def write_tekken(folder):
    """Mistral's Tekken, cut to 2,000 tokens and labelled as the first version whose calls have a grammar."""
    from mistral_common.tokens.tokenizers.tekken import Tekkenizer

    tekken = json.loads((files("mistral_common") / "data/tekken_240911.json").read_bytes())
    names = [str(token["token_str"].value) for token in Tekkenizer.DEPRECATED_SPECIAL_TOKENS]
    special = [
        {"rank": rank, "token_str": name, "is_control": True}
        for rank, name in enumerate([*names, "[ARGS]", "[CALL_ID]"])
    ]
    config = tekken["config"] | {"version": "v11", "default_vocab_size": 2000}
    path = folder / "tekken.json"
    path.write_text(
        json.dumps({"config": config, "vocab": tekken["vocab"][:1000], "special_tokens": special})
    )
    return path
