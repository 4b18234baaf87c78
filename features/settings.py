"""The one reader of YAML and `--set`, and the messages for settings that are not valid."""

import difflib
import re
from collections.abc import Sequence
from typing import Any, ClassVar, TypeVar, get_args

import yaml
from pydantic import BaseModel, ValidationError

from features.errors import InputError

Model = TypeVar("Model", bound=BaseModel)

MAX_BYTES = 1_000_000
MAX_DEPTH = 32
# Aliases of aliases multiply: ten short lines can stand for a billion values.
MAX_CHARACTERS_FROM_ALIASES = 100_000
MAX_PROBLEMS_SHOWN = 20

# Their values hold braces, stars and colons, which YAML would take for its own syntax.
TEXT_KEYS = ("pattern", "path", "audio", "manifest", "sheet")


class _TextLoader(yaml.SafeLoader):
    """Leaves numbers and truth values as text for pydantic: speaker `03` is not the number 3."""

    yaml_implicit_resolvers: ClassVar[dict[Any, Any]] = {  # type: ignore[misc]
        first: [(tag, pattern) for tag, pattern in resolvers if tag.endswith(("null", "merge"))]
        for first, resolvers in yaml.SafeLoader.yaml_implicit_resolvers.items()
    }

    def compose_mapping_node(self, anchor: Any) -> yaml.MappingNode:
        node = super().compose_mapping_node(anchor)
        seen = set()
        for key, _ in node.value:
            if isinstance(key, yaml.ScalarNode):
                if key.value in seen:
                    raise _refusal(f"`{key.value}` is given twice; keep one", key.start_mark)
                seen.add(key.value)
        return node


def parse_yaml(text: str | bytes, origin: str) -> Any:
    """Dicts, lists, text and None. `origin` names the file or option in messages."""
    if len(text) > MAX_BYTES:
        raise InputError(f"{origin} is too large for a spec: the limit is {MAX_BYTES:,} bytes.")
    try:
        _check_size(text)
        return _unshared(yaml.load(text, _TextLoader))
    except yaml.MarkedYAMLError as error:
        line = f", line {error.problem_mark.line + 1}" if error.problem_mark else ""
        in_flow = re.search("alias|flow|block (mapping|collection)", error.context or "")
        hint = " Put text that starts with { or * in quotes." if in_flow else ""
        raise InputError(f"{origin}{line}: not valid YAML: {error.problem}.{hint}") from None
    except yaml.YAMLError:
        raise InputError(f"{origin} is not UTF-8 text. Save it as UTF-8.") from None
    except (ValueError, KeyError, AttributeError) as error:  # such as `!!int many`
        raise InputError(
            f"{origin}: not valid YAML: a value does not fit its tag: {error}"
        ) from None


def apply_setting(values: dict[str, Any], setting: str) -> None:
    """Carry out one `--set a.b.0=value` in place. The value is YAML, or a path or pattern."""
    key, value = parse_setting(setting)
    steps = key.split(".")
    if len(steps) > MAX_DEPTH:
        raise InputError(f"--set {key}: a key has at most {MAX_DEPTH} parts.")
    place: Any = values
    for depth, step in enumerate(steps, 1):
        index: Any = step
        if isinstance(place, list):
            if not step.isdecimal() or int(step) >= len(place):
                raise InputError(
                    f"--set {key}: {step!r} must be a position from 0 to {len(place) - 1}."
                )
            index = int(step)
        inner = place[index] if isinstance(place, list) else place.get(index)
        if depth == len(steps):
            inner = value
        elif not isinstance(inner, dict | list):
            inner = _in_long_form(steps[:depth], inner)
        place[index] = inner
        place = inner


def parse_setting(setting: str) -> tuple[str, Any]:
    """The dotted key of `KEY=VALUE`, and its value."""
    key, separator, text = (part.strip() for part in setting.partition("="))
    if not (key and separator):
        raise InputError(f"--set {setting}: write KEY=VALUE, as in --set skip_bad=true.")
    parent, _, last = key.rpartition(".")
    is_text = (last in TEXT_KEYS and parent != "corpora") or text.startswith("*")
    if is_text and text not in ("", "~", "null") and text[0] not in "'\"":
        return key, text
    return key, parse_yaml(text, f"--set {key}")


def validated(model: type[Model], values: Any, origin: str) -> Model:
    """`values` as that model, or an InputError that explains each wrong key."""
    try:
        return model.model_validate(values)
    except ValidationError as error:
        problems = error.errors(include_url=False)[:MAX_PROBLEMS_SHOWN]
        lines = "\n".join(f"  {_explain(model, dict(problem))}" for problem in problems)
        raise InputError(f"{origin}: the spec is not valid.\n{lines}") from None


def suggest(word: str, choices: Sequence[str]) -> str:
    """A sentence that offers the closest choice, with a leading space, or nothing."""
    by_lower = {choice.lower(): choice for choice in choices}
    close = difflib.get_close_matches(word.lower(), by_lower, n=1, cutoff=0.5)
    return f" Did you mean `{by_lower[close[0]]}`?" if close else ""


def _check_size(text: str | bytes) -> None:
    """Measure the document with its aliases written out, before anything is built."""
    anchors: dict[str | None, tuple[int, int]] = {}  # the size and the depth of each
    unclosed: list[tuple[str | None, int]] = []  # each open collection's anchor, and where it began
    depths = [0]  # of the deepest value so far in the document and in each open collection
    size = from_aliases = 0
    for event in yaml.parse(text, _TextLoader):
        depth = 0
        if isinstance(event, yaml.CollectionStartEvent):
            unclosed.append((event.anchor, size))
            depths.append(0)
            size += 1
        elif isinstance(event, yaml.CollectionEndEvent):
            (anchor, began), depth = unclosed.pop(), depths.pop() + 1
            anchors[anchor] = size - began, depth
        elif isinstance(event, yaml.ScalarEvent):
            anchors[event.anchor] = len(event.value) + 1, 0
            size += len(event.value) + 1
        elif isinstance(event, yaml.AliasEvent):
            if event.anchor in dict(unclosed):
                raise _refusal(f"*{event.anchor} contains itself", event.start_mark)
            added, depth = anchors.get(event.anchor, (0, 0))
            size, from_aliases = size + added, from_aliases + added
        depths[-1] = max(depths[-1], depth)
        if len(unclosed) + depth > MAX_DEPTH:
            raise _refusal(f"it is nested over {MAX_DEPTH} deep, the limit", event.start_mark)
        if from_aliases > MAX_CHARACTERS_FROM_ALIASES:
            limit = f"{MAX_CHARACTERS_FROM_ALIASES:,} characters, the limit"
            raise _refusal(f"its aliases stand for over {limit}", event.start_mark)


def _refusal(problem: str, mark: Any) -> yaml.MarkedYAMLError:
    return yaml.MarkedYAMLError(problem=problem, problem_mark=mark)


def _unshared(value: Any) -> Any:
    """A copy in which aliases are separate values, so that a setting changes only one."""
    if isinstance(value, dict):
        return {key: _unshared(inner) for key, inner in value.items()}
    return list(map(_unshared, value)) if isinstance(value, list) else value


def _in_long_form(steps: list[str], value: Any) -> dict[str, Any]:
    """`folds: stratified` and `corpora: {mine: PATH}` are short for mappings."""
    if isinstance(value, str) and steps == ["folds"]:
        return {"kind": value}
    return {"path": value} if isinstance(value, str) and steps[:-1] == ["corpora"] else {}


def _explain(model: type[BaseModel], problem: dict[str, Any]) -> str:
    # The tags of a union's members are written as <tag>, and mean nothing to the user.
    steps = [step for step in problem["loc"] if not str(step).startswith("<")]
    where = f"{'.'.join(map(str, steps))}: " if steps else ""
    if problem["type"] == "extra_forbidden":
        known = _keys_at(model, problem["loc"][:-1])
        return f"{where}unknown key.{suggest(str(steps[-1]), known)} Keys: {', '.join(known)}."
    if problem["type"] == "missing":
        return f"{where}this key is needed."
    message, given = problem["msg"].removeprefix("Value error, "), problem["input"]
    if isinstance(given, dict):
        return f"{where}{message}."
    choices = re.findall(r"'([^']+)'", message) if problem["type"] == "literal_error" else []
    return f"{where}{message}, not {given!r:.200}.{suggest(str(given), choices)}"


def _keys_at(model: type[BaseModel], steps: Sequence[int | str]) -> list[str]:
    for step in steps:
        if isinstance(step, str) and step in model.model_fields:
            model = _model_in(model.model_fields[step].annotation) or model
    return [field.alias or name for name, field in model.model_fields.items()]


def _model_in(annotation: Any) -> type[BaseModel] | None:
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        return annotation
    return next(filter(None, map(_model_in, get_args(annotation))), None)
