"""Turns each kind of public thing into lines of text, one for each name that a user could rely on."""

import dataclasses
import inspect

import click
from prometheus_client.parser import text_string_to_metric_families

CLIENTS_OWN_JSON = ("items", "fields")
LABELS_WITH_FIXED_VALUES = (
    ("tierwise_cost_dollars", "kind"),
    ("tierwise_fail_open", "stage"),
    ("tierwise_prompt_tokens", "kind"),
    ("tierwise_rewrites", "reason"),
)


def command(given, name, parent=None):
    """Yields a command, its arguments and flags with their choices, and the same for its subcommands."""
    yield name
    context = click.Context(given, parent, **given.context_settings)
    parameters = given.get_params(context)
    arguments = [each for each in parameters if isinstance(each, click.Argument)]
    for number, argument in enumerate(arguments, 1):
        yield f"{name} ARGUMENT{number}"
        if argument.nargs == -1:
            yield f"{name} ARGUMENT{number}..."
    for option in parameters:
        if isinstance(option, click.Option):
            yield from (f"{name} {usage}" for usage in _usages(option))
    if isinstance(given, click.Group):
        for word in given.list_commands(context):
            yield from command(given.get_command(context, word), f"{name} {word}", context)


def _usages(option):
    for flag in option.opts + option.secondary_opts:
        if option.is_flag:
            yield flag
        else:
            yield f"{flag} VALUE"
            yield from (f"{flag} {choice}" for choice in getattr(option.type, "choices", ()))


def setting(schema, definitions, path=""):
    """Yields each setting in a JSON schema with its types and choices. In a path, `*` is a name that the user picks."""
    if "$ref" in schema:
        schema = definitions[schema["$ref"].rpartition("/")[2]]
    if path and schema.get("type", "null") != "null":
        yield f"{path}: {schema['type']}"
    for choice in schema.get("enum", ()):
        yield f"{path} = {choice}"
    for alternative in schema.get("anyOf", ()):
        yield from setting(alternative, definitions, path)
    for name, inner in schema.get("properties", {}).items():
        yield from setting(inner, definitions, f"{path}.{name}".lstrip("."))
    if "items" in schema:
        yield from setting(schema["items"], definitions, f"{path}[]")
    others = schema.get("additionalProperties")
    if others is True:
        yield f"{path}.*"
    elif others:
        yield from setting(others, definitions, f"{path}.*")


def outputs(records_by_name):
    """Yields the keys in each output's JSON records, apart for each type of record."""
    for name, records in records_by_name.items():
        assert records, f"{name} gave nothing"
        for record in records:
            label = f"{name} ({record['type']})" if "type" in record else name
            yield from (f"{label}: {path}" for path in _keys(record))


def _keys(value, path=""):
    if isinstance(value, list):
        for inner in value:
            yield from _keys(inner, f"{path}[]")
    elif isinstance(value, dict):
        for key, inner in value.items():
            inner_path = f"{path}.{'*' if key.isdigit() else key}".lstrip(".")
            yield inner_path
            if key not in CLIENTS_OWN_JSON:
                yield from _keys(inner, inner_path)


def metrics(page):
    """Yields each series' name with its type, and with each of its labels."""
    for family in text_string_to_metric_families(page):
        for sample in family.samples:
            yield f"{sample.name} {family.type}"
            for label, value in sample.labels.items():
                yield f"{sample.name}{{{label}}}"
                if (family.name, label) in LABELS_WITH_FIXED_VALUES:
                    yield f"{sample.name}{{{label}={value}}}"


def module(given):
    """Yields a module's public names, with the members of its classes and the parameters of its functions."""
    for name in _public({*dir(given), *getattr(given, "__all__", ())}):
        value = getattr(given, name)
        path = f"{given.__name__}:{name}"
        yield path
        yield from _parameters(value, path)
        if inspect.isclass(value):
            yield from _members(value, path)


def _public(names):
    return sorted(name for name in names if not name.startswith("_"))


def _members(kind, path):
    if dataclasses.is_dataclass(kind):
        yield from (f"{path}.{field.name}" for field in dataclasses.fields(kind))
    else:
        yield from _parameters(kind.__init__, path)
    for name in _public(dir(kind)):
        yield f"{path}.{name}"
        yield from _parameters(getattr(kind, name, None), f"{path}.{name}")


def _parameters(value, path):
    if inspect.isfunction(value) and value.__module__.startswith("tierwise"):
        yield from (f"{path}({name})" for name in inspect.signature(value).parameters if name != "self")
