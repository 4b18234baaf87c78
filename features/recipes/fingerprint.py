"""A hash of what a user's function computes: its code, and all that the code refers to.

The hash is taken from the code that is loaded, not from its files, which may have been edited
since and which a notebook does not have. It follows helpers, globals, defaults, closures and the
attributes of objects. An installed library counts by its name and version.
"""

import dis
import hashlib
import importlib
import importlib.util
import site
import sys
import sysconfig
from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import cached_property
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Any

import numpy as np

LIBRARY_FOLDERS = (
    sysconfig.get_path("stdlib"),
    site.getusersitepackages(),
    *site.getsitepackages(),
)
# What Python itself keeps in a class, and which varies between runs or with the class's place.
BOOKKEEPING = {"__module__", "__firstlineno__", "__dict__", "__weakref__", "__slotnames__"}


def fingerprint(function: object) -> str:
    walk = _Walk(_package(getattr(function, "__module__", None)))
    digest = hashlib.sha256()
    # Holding on to what was seen stops a later object from reusing its id.
    seen: dict[int, tuple[int, object]] = {}
    pending = [function]
    while pending:
        value = pending.pop()
        if isinstance(value, bytes):
            digest.update(b"%d:" % len(value))
            digest.update(value)
        elif value is None or isinstance(value, str | int | float | complex | np.generic):
            digest.update(f"{value!r},".encode())
        elif id(value) in seen:
            digest.update(b"@%d," % seen[id(value)][0])
        else:
            # Whether two equal tuples are one object depends on how the code was compiled.
            if not isinstance(value, tuple | frozenset | CodeType):
                seen[id(value)] = len(seen), value
            parts = walk.parts(value)
            digest.update(f"{type(value).__name__}[{len(parts)}]".encode())
            pending += parts
    return digest.hexdigest()[:32]


class _Walk:
    def __init__(self, own_package: str) -> None:
        self.own_package = own_package

    def parts(self, value: Any) -> list[object]:
        """What a value is made of."""
        if type(value) in (list, tuple):
            return list(value)
        if isinstance(value, set | frozenset):
            return sorted(value, key=repr)
        if type(value) is dict:
            return list(value.items())
        if isinstance(value, np.ndarray):
            content = value.tolist() if value.dtype.hasobject else value.tobytes()
            return [str(value.dtype), value.shape, content]
        if (torch := sys.modules.get("torch")) and isinstance(value, torch.Tensor):
            return [value.detach().cpu().float().numpy()]
        if isinstance(value, CodeType):
            return [value.co_code, value.co_consts, value.co_names, value.co_varnames]
        if isinstance(value, ModuleType):
            return [value.__name__, self._version(value.__name__)]
        if isinstance(value, FunctionType):
            return self._function(value)
        if isinstance(value, MethodType):
            return [value.__func__, value.__self__]
        if isinstance(value, property):
            return [value.fget]
        if isinstance(value, cached_property):
            return [value.func]
        if isinstance(value, type):
            if not self._is_users(value.__module__):
                return [value.__module__, value.__qualname__, self._version(value.__module__)]
            members = {name: item for name, item in vars(value).items() if name not in BOOKKEEPING}
            return [value.__bases__, members]
        parts = [type(value), getattr(value, "__wrapped__", None)]
        # What pickle would save of it. Locks, open files and the like have nothing to save.
        with suppress(Exception):
            reduced = value.__reduce_ex__(4)
            if isinstance(reduced, str):
                return [*parts, reduced]
            return [*parts, *(list(x) if isinstance(x, Iterator) else x for x in reduced)]
        return [*parts, getattr(value, "__dict__", None)]

    def _function(self, function: FunctionType) -> list[object]:
        captured = []
        for cell in function.__closure__ or ():
            with suppress(ValueError):  # The variable has no value yet.
                captured.append(cell.cell_contents)
        module = function.__globals__.get("__name__", "")
        if not self._is_users(module):
            return [module, function.__qualname__, self._version(module), captured]
        codes = list(_with_nested(function.__code__))
        names = sorted({name for code in codes for name in code.co_names})
        used = self._members(function.__globals__, names)
        imported = self._imported(codes, function.__globals__.get("__package__"))
        # A module of the user's counts by those of its members that the code mentions.
        modules = [x for x in (*used.values(), *captured, *imported) if isinstance(x, ModuleType)]
        members = {}
        for found in modules:
            if found.__name__ not in members and self._is_users(found.__name__):
                members[found.__name__] = inner = self._members(vars(found), names)
                modules += [x for x in inner.values() if isinstance(x, ModuleType)]
        defaults = function.__defaults__, function.__kwdefaults__
        return [function.__code__, defaults, captured, used, members, vars(function)]

    @staticmethod
    def _members(namespace: Mapping[str, object], names: list[str]) -> dict[str, object]:
        return {name: namespace[name] for name in names if name in namespace}

    def _imported(self, codes: list[CodeType], package: str | None) -> Iterator[ModuleType]:
        """The user's modules that are imported inside a function."""
        for code in codes:
            steps = [step for step in dis.get_instructions(code) if step.opname != "EXTENDED_ARG"]
            # An import is preceded by its number of leading dots and the names that it takes.
            for dots, taken, step in zip(steps, steps[1:], steps[2:], strict=False):
                if step.opname == "IMPORT_NAME":
                    with suppress(ImportError):
                        name = importlib.util.resolve_name("." * dots.argval + step.argval, package)
                        if self._is_users(name):
                            yield __import__(name, fromlist=taken.argval or ())

    def _is_users(self, module: str) -> bool:
        package = _package(module)
        if package in sys.stdlib_module_names:
            return False
        if package in (self.own_package, "__main__"):
            return True
        loaded = sys.modules.get(package)
        spec = loaded.__spec__ if loaded else package and importlib.util.find_spec(package)
        if not spec:
            return True
        places = [spec.origin] if spec.origin else spec.submodule_search_locations or []
        return not any(place.startswith(LIBRARY_FOLDERS) for place in places)

    def _version(self, module: str) -> str | None:
        if self._is_users(module):
            return None
        return str(getattr(sys.modules.get(_package(module)), "__version__", None))


def _package(module: str | None) -> str:
    return (module or "").partition(".")[0]


def _with_nested(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _with_nested(constant)
