"""The class of the tiny model's record."""

from pydantic import BaseModel


class Home(BaseModel):
    city_name: str
    country: str


class Person(BaseModel):
    full_name: str
    birth_year: int
    home: Home


class Year(BaseModel):
    birth_year: int
