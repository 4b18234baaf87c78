"""The source patches no library, uses no private part of one, and runs no SQL."""

import ast
import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
PACKAGES = ("elm_core", "features", "sweeps")
# Python documents `os._exit` and the methods of named tuples.
PRIVATE = re.compile(r"(^|\.)_(?!_|(exit|asdict|fields|make|replace)$)\w")
FORBIDDEN_MODULES = re.compile(r"(unittest|mock|sqlite3)\b")
FORBIDDEN_TEXT = re.compile(
    r"^\s*(SELECT .*FROM|INSERT (OR \w+ )?INTO|UPDATE|DELETE FROM|PRAGMA|ALTER TABLE)\b"
    r"|^_(MLFLOW|RAY)_",
    re.DOTALL,
)
EXCEPTIONS = {
    # SQLite is asked whether the file is whole, which reads none of MLflow's tables.
    ("sweeps/registry/database.py", "import sqlite3"),
    ("sweeps/registry/database.py", "PRAGMA schema_version"),
    ("sweeps/registry/database.py", "PRAGMA quick_check(1)"),
    # MLflow has no call that corrects its files' paths after the folder has moved.
    ("sweeps/registry/database.py", "UPDATE "),
    # This variable is only removed, as it would switch MLflow's telemetry on again.
    ("sweeps/registry/destination.py", "_MLFLOW_TESTING_TELEMETRY"),
}


def findings(source):
    nodes = list(ast.walk(ast.parse(source)))
    imported = {}
    for node in nodes:
        if isinstance(node, ast.Import | ast.ImportFrom):
            prefix = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
            for alias in node.names:
                path = prefix + alias.name
                if path.partition(".")[0] not in PACKAGES:
                    imported[(alias.asname or alias.name).partition(".")[0]] = path
                    if PRIVATE.search(path) or FORBIDDEN_MODULES.match(path):
                        yield f"import {path}"
    own = {node.name for node in nodes if isinstance(node, ast.FunctionDef)}
    own |= {
        n.attr for n in nodes if isinstance(n, ast.Attribute) and ast.unparse(n.value) == "self"
    }

    def is_of_a_library(node):
        return re.match(r"\w*", ast.unparse(node))[0] in imported.keys() - {"sys"}

    for node in nodes:
        match node:
            case ast.Attribute(ctx=ast.Store() | ast.Del()) if is_of_a_library(node):
                yield ast.unparse(node)
            case ast.Call(func=ast.Name("setattr"), args=[owner, *_]) if is_of_a_library(owner):
                yield ast.unparse(node)
            case ast.Attribute(attr=name) if PRIVATE.search(name) and name not in own:
                yield ast.unparse(node)
            case ast.keyword(arg=str(name)) if PRIVATE.search(name):
                yield name
            case ast.Constant(value=str(text)) if FORBIDDEN_TEXT.search(text):
                yield text


@pytest.mark.parametrize(
    "source",
    [
        "from unittest.mock import patch",
        "from ray._private.node import Node",
        "from scipy.linalg import _flapack",
        "import torch; torch.cpu._is_avx512_bf16_supported()",
        "smile._options",
        "init(_temp_dir=folder)",
        "import ray; ray.util.get_node_ip_address = str",
        "from ray import tune; setattr(tune, 'run', str)",
        "run('UPDATE experiments SET name = ?')",
        "environment['_MLFLOW_SERVER_FILE_STORE'] = uri",
    ],
)
def test_the_search_finds(source):
    assert list(findings(source))


def test_the_source_uses_public_interfaces_only():
    found = {
        (path.relative_to(ROOT).as_posix(), finding)
        for package in PACKAGES
        for path in (ROOT / package).rglob("*.py")
        for finding in findings(path.read_text("utf-8"))
    }
    assert found - EXCEPTIONS == set()
