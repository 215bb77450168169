import numpy as np
from outlines_structured.backends.native import _engine

import outlines_structured as ost

from ..helpers import BYTES, mask

ARITHMETIC = ost.Lark(r"""
start: sum
sum: sum ("+" | "-") product | product
product: product "*" atom | atom
atom: NUMBER | NAME | NAME "(" [sum ("," sum)*] ")" | "(" sum ")" | "if" sum "then" atom
NAME: /[a-z_]\w*/
%import common.NUMBER
%ignore " "
""")

ENGINES = ["tier", "general"]


def new_backend(vocabulary, engine="tier", **options):
    """With the engine "general", the JSON tier is off."""
    backend = ost.get_backend("native", vocabulary, **options)
    if engine == "general":
        _engine.force_general_engine(backend._compiler._engine)
    return backend


def hand_overs(compiled):
    """On how many calls the JSON tier has given up. None if the grammar does not run on it."""
    return _engine.hand_overs(compiled._compiled)


def masks_along(compiled, vocabulary, text):
    """The mask before each token of a text, and after the last that fits."""
    matcher = compiled.matcher()
    masks = [mask(matcher, vocabulary)]
    for token in vocabulary.encode(text.encode()):
        assert matcher.accept_token(token) == masks[-1][token]
        if not masks[-1][token]:
            break
        masks.append(mask(matcher, vocabulary))
    return np.array(masks)


def spanning_vocabulary():
    """Every byte, and tokens that span the terminals of JSON and of arithmetic."""
    longer = '{"|":|",|":"|","|"}|}}|]]|"],|":[|":{"|""|"a"|a"|ab|12|1,|,1|))|)*(|+(|)+|if|then|true| "| +|  '
    tokens = list(BYTES) + longer.encode().split(b"|")
    return ost.Vocabulary(tokens, len(tokens))
