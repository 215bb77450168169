import numpy as np

import outlines_structured as ost

ARITHMETIC = ost.Lark(r"""
start: sum
sum: sum ("+" | "-") product | product
product: product "*" atom | atom
atom: NUMBER | NAME | NAME "(" [sum ("," sum)*] ")" | "(" sum ")" | "if" sum "then" atom
NAME: /[a-z_]\w*/
%import common.NUMBER
%ignore " "
""")


def mask(matcher, vocabulary):
    """Whether each token is allowed."""
    bitmask = np.full((1, (vocabulary.vocab_size + 31) // 32), -1, np.int32)
    matcher.fill_bitmask(bitmask, 0)
    bits = np.unpackbits(bitmask.view(np.uint8), bitorder="little").astype(bool)
    assert not bits[vocabulary.vocab_size :].any()
    return bits[: vocabulary.vocab_size]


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


def feed(matcher, text):
    """With a vocabulary of single bytes."""
    return all(matcher.accept_token(byte) for byte in text.encode())


def spanning_vocabulary():
    """Every byte, and tokens that span the terminals of JSON and of arithmetic."""
    longer = '{"|":|",|":"|","|"}|}}|]]|"],|":[|":{"|""|"a"|a"|ab|12|1,|,1|))|)*(|+(|)+|if|then|true| "| +|  '
    tokens = [bytes([byte]) for byte in range(256)] + longer.encode().split(b"|")
    return ost.Vocabulary(tokens, len(tokens))
