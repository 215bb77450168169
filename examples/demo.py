"""A 135-million-parameter model reads a paragraph, and the answer is a validated Pydantic object."""

import sys
from typing import Literal

from pydantic import BaseModel, Field

import outlines_structured as ost

PARAGRAPH = (
    "Marie Curie was born in Warsaw in 1867. Women could not enrol at the university there, so she left "
    "Poland for Paris, where she became a physicist and gave radioactivity its name. She is still the only "
    "person with Nobel Prizes in two different sciences."
)


class Person(BaseModel):
    full_name: str = Field(max_length=40)
    birth_year: int = Field(ge=1000, le=2100)
    birth_city: str = Field(max_length=40)
    profession: Literal["physicist", "painter", "writer", "politician"]


def main() -> None:
    model = ost.load("HuggingFaceTB/SmolLM2-135M-Instruct")
    result = model.generate(f"{PARAGRAPH}\n\nDescribe this person in JSON.", Person, max_tokens=200)
    if result.finish_reason == "length":
        sys.exit(f"the answer was cut off: {result.text}")
    print(PARAGRAPH, result.text, repr(result.value), sep="\n\n")
    print(f"\n{result.stats.tokens} tokens in {result.stats.forward_passes} forward passes")


if __name__ == "__main__":
    main()
