"""Reading a spec from a preset, a YAML file or a dict, with the caller's changes."""

import os
import re
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from features.corpus.source import SYNTHETIC, CorpusSource
from features.errors import InputError
from features.settings import (
    MAX_BYTES,
    apply_setting,
    parse_setting,
    parse_yaml,
    suggest,
    validated,
)
from sweeps.spec.fields import as_list
from sweeps.spec.models import AXES, ModelSpec, axes_of
from sweeps.spec.schema import Spec

PRESETS = Path(__file__).parents[1] / "presets"


def load_spec(
    spec: str | Path | Mapping[str, Any] | None = None,
    corpora: Sequence[str] = (),
    settings: Sequence[str] = (),
    keys: Mapping[str, Any] | None = None,
) -> Spec:
    """`corpora` are `[NAME=]PATH`, `settings` are `KEY=VALUE`, and `keys` replace the spec's own.

    Paths in a file are relative to it, and all others to the working folder.
    """
    given = _given_paths(corpora)
    if isinstance(spec, Mapping):
        values = {"models": _read(PRESETS / "default.yaml", {})["models"], **_plain(spec)}
    elif isinstance(spec, str | os.PathLike | None):
        values = _read(_find(str(spec or "default")), given)
    else:
        raise InputError("The first argument is a spec. Give data by keyword: X=..., labels=...")
    values |= _plain(keys or {})
    if isinstance(paths := values.get("corpora"), str | list):
        values["corpora"] = _given_paths(list(map(str, as_list(paths))))
    named = values["corpora"] = values.get("corpora") or {}
    for corpus, place in given.items():
        own = named[corpus] if isinstance(named.get(corpus), dict) else {}
        named[corpus] = own | {"path": place}
    values["corpora"] = named or {SYNTHETIC: {"path": SYNTHETIC}}
    for setting in settings:
        _apply(values, setting)
    checked = validated(Spec, values, "--set" if settings else "--corpus" if given else "sweep()")
    _check_names(checked.corpora)
    return checked


def _read(path: Path, given: Mapping[str, str]) -> dict[str, Any]:
    if path.stat().st_size > MAX_BYTES:
        raise InputError(f"{path} is too large for a spec. Give a corpus with --corpus.")
    values = parse_yaml(path.read_bytes(), str(path))
    if not isinstance(values, dict):
        raise InputError(
            f"{path} is not a spec: it needs keys such as `models:`. Give a corpus with --corpus."
        )
    values.setdefault("name", path.stem)
    if "models" not in values:
        values["models"] = _read(PRESETS / "default.yaml", {})["models"]
    if isinstance(named := values.get("corpora"), dict):
        for corpus in named.keys() & given.keys():
            if isinstance(named[corpus], dict):
                named[corpus].setdefault("path", given[corpus])
    spec, folder = validated(Spec, values, str(path)), path.parent
    values["corpora"] = {
        corpus: source.relative_to(folder).model_dump(mode="json", exclude_defaults=True)
        for corpus, source in spec.corpora.items()
    }
    for part in (values, *as_list(values["models"])):
        if isinstance(part, dict) and part.get("features"):
            part["features"] = [_beside(name, folder) for name in as_list(part["features"])]
    if isinstance(files := spec.folds.files, str):
        values["folds"]["files"] = str(folder / Path(files).expanduser())
    elif files:
        lists = [fold.model_dump(exclude_none=True).items() for fold in files]
        values["folds"]["files"] = [
            {part: str(folder / Path(file).expanduser()) for part, file in fold} for fold in lists
        ]
    return values


def _plain(value: Any, key: str = "") -> Any:
    """A copy of values from Python, with paths as text and feature functions by their names."""
    if key == "features" and value is not None:
        from features.recipes import name_functions

        return name_functions([_plain(item) for item in as_list(value)])
    if isinstance(value, Mapping):
        return {name: v if name == "params" else _plain(v, name) for name, v in value.items()}
    if isinstance(value, list | tuple):
        return list(map(_plain, value))
    return os.fspath(value) if isinstance(value, os.PathLike) else value


def _find(name: str) -> Path:
    presets = sorted(path.stem for path in PRESETS.glob("*.yaml"))
    if name.lower() in presets and not Path(name).is_file():
        return PRESETS / f"{name.lower()}.yaml"
    if Path(name).is_dir():
        raise InputError(f"{name} is a folder, not a spec. For a corpus, write --corpus {name}.")
    if not Path(name).is_file():
        raise InputError(
            f"There is no spec file or preset {name!r}.{suggest(name, presets)} "
            f"The presets are: {', '.join(presets)}."
        )
    return Path(name)


def _given_paths(arguments: Sequence[str]) -> dict[str, str]:
    given: dict[str, str] = {}
    for argument in arguments:
        name, separator, path = argument.partition("=")
        if not separator or Path(argument).exists():
            path, whole = argument, Path(argument).resolve()
            name = whole.stem if whole.is_file() else whole.name
        if name in given:
            raise InputError(f"Two corpora are called {name!r}. Name them: --corpus NAME={path}.")
        given[name] = path
    return given


def _check_names(names: Iterable[str]) -> None:
    """A corpus's name becomes a file name, also on systems that ignore letter case."""
    seen: set[str] = set()
    for name in names:
        if not re.fullmatch(r'[^./\\:*?"<>|\x00-\x1f][^/\\:*?"<>|\x00-\x1f]{0,79}', name):
            raise InputError(
                f"The corpus name {name!r} cannot be a file name. Rename it: --corpus NAME=PATH."
            )
        if name.casefold() in seen:
            raise InputError(f"Two corpora are called {name!r} but for letter case. Rename one.")
        seen.add(name.casefold())


def _beside(features: str, folder: Path) -> str:
    """Files and folders that lie beside the spec, by paths that work from the working folder."""

    def placed(name: str) -> str:
        # A folder must hold an encoder, or `--out openear` beside the spec would be taken for one.
        files = folder / name, folder / name.partition("@")[0] / "config.json"
        return str(files[0]) if name and any(map(os.path.isfile, files)) else name

    whole = placed(features)
    return whole if whole != features else "".join(map(placed, re.split(r"\s*([+&])\s*", features)))


def _can_set(model: ModelSpec, key: str) -> bool:
    if (axis := axes_of(model.model).get(key)) and axis.only_with:
        return not set(axis.only_with[1]).isdisjoint(model.axis(axis.only_with[0]))
    return axis is not None and (key != "layers" or model.family.max_layers > 1)


def _apply(values: dict[str, Any], setting: str) -> None:
    """An axis by itself, such as `C`, is set in every model that has it, and a corpus's setting,
    such as `pattern`, in every corpus."""
    key, value = parse_setting(setting)
    values["models"] = [
        {"model": e} if isinstance(e, str) else e for e in as_list(values["models"])
    ]
    first = key.partition(".")[0]
    if key in (*AXES, "n_h", "layers"):
        models = validated(Spec, values, "--set").models
        pairs = zip(values["models"], models, strict=True)
        entries = [(entry, model) for entry, model in pairs if _can_set(model, key)]
        if not entries:
            raise InputError(f"--set {setting}: no model in the spec has `{key}`.")
        for entry, model in entries:
            entry[key], words = value, {str(word).lower() for word in as_list(value)}
            # An axis goes with the last value that it belongs to, as `gamma` does with `rbf`.
            for name, axis in axes_of(model.model).items():
                if (
                    axis.only_with
                    and axis.only_with[0] == key
                    and words.isdisjoint(axis.only_with[1])
                ):
                    entry.pop(name, None)
    elif first in CorpusSource.model_fields and first not in Spec.model_fields:
        for name, source in values["corpora"].items():
            values["corpora"][name] = {"path": source} if isinstance(source, str) else source
            apply_setting(values["corpora"][name], setting)
    else:
        apply_setting(values, setting)
