"""Pydantic's schema generator, tightened so that what fits also validates.

Pydantic's own schemas describe a type for people, and allow values that the type then refuses: any key for
`dict[int, str]`, any day for a bounded `date`. Each method here enforces what the validator of one kind of
core schema checks, or says in a note what it cannot. The schema's text alone carries both.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from pydantic.json_schema import GenerateJsonSchema, JsonSchemaMode

from ..schema_keywords import IN_STRING
from . import addresses, fields, members, numbers, strings, times, validators
from .schemas import Config, Core, Schema, all_of, holding_json, noted, nothing

_FREE_DEPTH = 2
"""How deep a value of no given type may nest inside `Json`."""


class Generator(GenerateJsonSchema):
    def __init__(self, config: Config | None) -> None:
        """`config` is that of the outermost class. It also holds for the definitions that have none."""
        super().__init__()
        self.ignored_warning_kinds = {*self.ignored_warning_kinds, "skipped-discriminator"}
        self.classes: list[type] = []
        self._core_config: Config = config or {}
        self._core_definitions: dict[str, Core] = {}
        self._inside_json = False
        self._class: Any = None

    @property
    def mode(self) -> JsonSchemaMode:
        """Whatever `json_schema_mode_override` says, the text is going to be validated."""
        return "validation"

    def generate_inner(self, schema: Core) -> Schema:
        schema = validators.inlined(schema, self._core_definitions)
        if schema.get("shows_hidden"):
            schema = validators.without_hiding(schema)
        generated = super().generate_inner(schema)
        if "ref" in schema and (name := self._defs_ref(generated)) in self.definitions:
            self.definitions[name] = self._finished(self.definitions[name], schema)
            return generated
        return self._finished(generated, schema)

    def _finished(self, generated: Schema, schema: Core) -> Schema:
        """This comes after a type's own hook, which may put any schema in place of ours."""
        if "pattern" in generated and validators.is_term_of_outlines(schema):
            # Its validator matches the whole string.
            return {IN_STRING: {"regex": generated.pop("pattern")}, **generated}
        if validators.has_hook(schema) and validators.is_constrained(schema):
            generated = self._with_constraints(generated, schema)
        notes = [*schema.get("notes", ()), *validators.function_notes(schema)]
        return noted(addresses.with_format_enforced(generated), *notes)

    def _with_constraints(self, generated: Schema, schema: Core) -> Schema:
        types = list(validators.leaves(schema, self._core_definitions))
        own = self.get_flattened_anyof([self.generate_inner(leaf | {"metadata": {}}) for leaf in types])
        is_other_type = "type" in own and generated.get("type", own["type"]) != own["type"]
        # A validator may read a date or time in a spelling of its own.
        if is_other_type or any(leaf is not schema and leaf["type"] in validators.TIMES for leaf in types):
            return noted(generated, "its constraints are checked only when the text is parsed")
        lost = {key: value for key, value in own.items() if generated.get(key) != value}
        return all_of(generated, lost)

    def _defs_ref(self, generated: Schema) -> Any:
        return self.json_to_defs_refs.get(generated.get("$ref", ""))

    def definitions_schema(self, schema: Core) -> Schema:
        self._core_definitions |= {definition["ref"]: definition for definition in schema["definitions"]}
        return super().definitions_schema(schema)

    # Scalars

    def int_schema(self, schema: Core) -> Schema:
        return numbers.integer_schema(schema)

    def float_schema(self, schema: Core) -> Schema:
        return numbers.float_schema(schema, self._core_config)

    def decimal_schema(self, schema: Core) -> Schema:
        return numbers.decimal_schema(schema)

    def fraction_schema(self, schema: Core) -> Schema:
        return numbers.fraction_schema(schema)

    def complex_schema(self, schema: Core) -> Schema:
        return numbers.complex_schema()

    def str_schema(self, schema: Core) -> Schema:
        return strings.text_schema(schema, self._core_config)

    def bytes_schema(self, schema: Core) -> Schema:
        return strings.bytes_schema(schema, self._core_config)

    def date_schema(self, schema: Core) -> Schema:
        return times.date_schema(schema)

    def time_schema(self, schema: Core) -> Schema:
        return times.clock_schema(schema)

    datetime_schema = time_schema

    def timedelta_schema(self, schema: Core) -> Schema:
        return times.duration_schema(schema)

    def url_schema(self, schema: Core) -> Schema:
        return addresses.url_schema(schema)

    multi_host_url_schema = url_schema

    def uuid_schema(self, schema: Core) -> Schema:
        return {"type": "string", "format": f"uuid{schema.get('version') or ''}"}

    def literal_schema(self, schema: Core) -> Schema:
        return members.readable_members(schema, super().literal_schema(schema))

    def enum_schema(self, schema: Core) -> Schema:
        return members.readable_members(schema, super().enum_schema(schema))

    def is_subclass_schema(self, schema: Core) -> Schema:
        return nothing("no JSON value is a class")

    def any_schema(self, schema: Core) -> Schema:
        if not self._inside_json:
            return {}
        value: Schema = members.SCALARS
        for _ in range(_FREE_DEPTH):
            value = {"items": value, "additionalProperties": value}
        return noted(value, f"a value of no given type nests at most {_FREE_DEPTH} deep")

    def json_schema(self, schema: Core) -> Schema:
        outer, self._inside_json = self._inside_json, True
        try:
            generated = super().json_schema(schema)
            return holding_json(generated, generated.pop("contentSchema"))
        finally:
            self._inside_json = outer

    # Containers

    def tuple_schema(self, schema: Core) -> Schema:
        items, variadic = schema["items_schema"], schema.get("variadic_item_index")
        if variadic is not None and variadic < len(items) - 1:
            fixed = {key: value for key, value in schema.items() if key != "variadic_item_index"}
            return noted(self.tuple_schema(fixed), "narrowed to one item of the type that repeats")
        generated = super().tuple_schema(schema)
        if least := max(generated.get("minItems", 0), len(items) - (variadic is not None)):
            generated["minItems"] = least
        if variadic is None:
            generated["maxItems"] = min(generated["maxItems"], len(items))
        return generated

    def _counted(self, generated: Schema, schema: Core, member: Core) -> Schema:
        if (schema.get("min_length") or 0) > 1 and members.may_merge(
            member, self._core_definitions, self._core_config
        ):
            return noted(generated, "values that Python takes for equal count once towards min_length")
        return generated

    def set_schema(self, schema: Core) -> Schema:
        generated, item = super().set_schema(schema), schema.get("items_schema", {"type": "any"})
        generated["items"] = members.hashable(generated["items"], item, self._core_definitions)
        return self._counted(generated, schema, item)

    frozenset_schema = set_schema

    def dict_schema(self, schema: Core) -> Schema:
        values: Core = {"values_schema": {"type": "any"}} | schema
        key = values.pop("keys_schema", {"type": "any"})
        generated = super().dict_schema(values)
        if key["type"] == "any":
            return generated
        keys = self._key_schema(key)
        if keys != {"type": "string"}:
            generated["propertyNames"] = keys
        return self._counted(generated, schema, key)

    frozendict_schema = ordered_dict_schema = counter_schema = dict_schema

    def _key_schema(self, key: Core) -> Schema:
        types = list(validators.leaves(key, self._core_definitions))
        keys = members.hashable(self.generate_inner(key), key, self._core_definitions)
        return members.key_schema(keys, types, self._resolved)

    def _resolved(self, schema: Schema) -> Schema:
        """What a `$ref` names, even if its turn to be generated has not come yet."""
        while (name := self._defs_ref(schema)) is not None:
            if name not in self.definitions:
                self.generate_inner(self._core_definitions[self.defs_to_core_refs[name][0]])
            schema = self.definitions[name]
        return schema

    def tagged_union_schema(self, schema: Core) -> Schema:
        """The tag picks the class, so it must be written even where it has a default."""
        generated, picker = super().tagged_union_schema(schema), schema["discriminator"]
        if callable(picker):
            return noted(generated, "the discriminator function runs only when the text is parsed")
        paths = [[picker]] if isinstance(picker, str) else picker if isinstance(picker[0], list) else [picker]
        if tag := generated.get("discriminator", {}).get("propertyName"):
            paths = [[tag]]
        required = [{"required": [key]} for key in dict.fromkeys(path[0] for path in paths)]
        return all_of(generated, required[0] if len(required) == 1 else {"anyOf": required})

    # Classes

    def _class_schema(self, generate: Callable[[Core], Schema], schema: Core) -> Schema:
        if "cls" in schema:
            self.classes.append(schema["cls"])
        outer = self._core_config, self._class
        self._core_config = schema.get("config", self._core_config)
        self._class = schema
        try:
            generated = generate(schema)
        finally:
            self._core_config, self._class = outer
        # A class that throws further keys away allows none, since a model would fill them with rubbish.
        if "properties" in generated and not schema.get("root_model"):
            generated.setdefault("additionalProperties", False)
        hook = getattr(schema.get("cls"), "model_post_init", None)
        is_own = getattr(hook, "__name__", "") != "init_private_attributes"
        if schema.get("custom_init") or (schema.get("post_init") and is_own):
            return noted(generated, "the initialiser of the class runs only when the text is parsed")
        return generated

    def model_schema(self, schema: Core) -> Schema:
        return self._class_schema(super().model_schema, schema)

    def dataclass_schema(self, schema: Core) -> Schema:
        return self._class_schema(super().dataclass_schema, schema)

    def typed_dict_schema(self, schema: Core) -> Schema:
        return self._class_schema(super().typed_dict_schema, schema)

    def model_fields_schema(self, schema: Core) -> Schema:
        generated = super().model_fields_schema(schema)
        if "extras_keys_schema" not in schema:
            return generated
        declared = [{"enum": list(generated["properties"])}] if generated["properties"] else []
        keys = [*declared, self._key_schema(schema["extras_keys_schema"])]
        return all_of(generated, {"propertyNames": {"anyOf": keys}})

    def field_is_present(self, field: Core) -> bool:
        return field.get("init") is not False and super().field_is_present(field)

    def _named_required_fields_schema(
        self, named_required_fields: Sequence[tuple[str, bool, Core]]
    ) -> Schema:
        """A required field that is hidden is written all the same, or nothing would validate."""
        generated = self._fields_schema(named_required_fields)
        needed = [field for field in named_required_fields if field[1]]
        if len(generated.get("required", ())) >= len(needed) or validators.may_fill_fields(self._class):
            return generated
        generate = super()._named_required_fields_schema
        hidden = {field[0] for field in needed if not generate([field])["properties"]}
        shown = [
            (name, required, field | {"shows_hidden": True} if name in hidden else field)
            for name, required, field in named_required_fields
        ]
        return self._fields_schema(shown) if hidden else generated

    def _fields_schema(self, named_required_fields: Sequence[tuple[str, bool, Core]]) -> Schema:
        generate = super()._named_required_fields_schema
        if not any("validation_alias" in field for _, _, field in named_required_fields):
            return generate(named_required_fields)
        lookups = [fields.lookups(name, field, self._core_config) for name, _, field in named_required_fields]
        placed = []
        for (name, required, field), (path, needed) in zip(
            named_required_fields, fields.choose_paths(lookups), strict=True
        ):
            renamed = field | {"validation_alias": path[0] if len(path) == 1 else name}
            for value in generate([(name, required, renamed)])["properties"].values():
                placed.append(fields.Field(path, value, required or needed))
        generated = fields.object_schema(placed)
        if self._core_config.get("extra_fields_behavior") != "allow":
            return generated
        return fields.without_keys(generated, [str(path[0]) for paths in lookups for path in paths])
