"""What makes a model's folder a pyfunc model too, in MLflow's documented format.

The files are written here because importing MLflow would take longer than a small sweep.
"""

import base64
import io
import json
import shutil
import sys
import zipfile
from collections.abc import Sequence
from importlib import metadata
from pathlib import Path
from typing import Any

import numpy as np
import soundfile
import yaml

from elm_core.targets import Target
from features.audio import SAMPLE_RATE
from features.representation import FrontEnd
from sweeps.model.files import DEFAULT, Header
from sweeps.model.inputs import list_feature_names, table_columns
from sweeps.model.training_rows import IN_TRAINING

_LOADER = "elm_sweeps_loader"
# Our code travels with the model, as no package index has it for MLflow to install.
_BUNDLED = (
    *("elm_core/**/*.py", "features/**/*.py", "features/**/*.conf"),
    *("sweeps/__init__.py", "sweeps/served_model.py", "sweeps/model/*.py"),
)
_NEEDED = (
    *("av", "cloudpickle", "filelock", "joblib", "mlflow", "numpy", "opensmile", "pandas"),
    *("platformdirs", "pydantic", "pyyaml", "scikit-learn", "scipy", "skops", "soundfile", "soxr"),
    "threadpoolctl",
)
_NEEDED_WITH_TORCH = ("safetensors", "torch", "transformers")


def write_mlflow_files(
    folder: Path, header: Header, target: Target, front_ends: Sequence[FrontEnd]
) -> None:
    _write_code(folder / "code")
    python = "{}.{}.{}".format(*sys.version_info)
    _write_environment(folder, python, any(front_end.gpu for front_end in front_ends))
    _write_example(folder, table_columns(front_ends))
    model = {
        "flavors": {
            "python_function": {
                "loader_module": _LOADER,
                "code": "code",
                "env": {"virtualenv": "python_env.yaml"},
                "python_version": python,
            }
        },
        "mlflow_version": metadata.version("mlflow"),
        "model_uuid": header["id"],
        "signature": _signature(header, target, front_ends),
        "saved_input_example_info": {
            "artifact_path": "input_example.json",
            "serving_input_path": "serving_input_example.json",
            "type": "dataframe",
            "pandas_orient": "split",
        },
    }
    (folder / "MLmodel").write_text(yaml.safe_dump(model, width=2**30))


def _write_code(folder: Path) -> None:
    folder.mkdir()
    shutil.copyfile(Path(__file__).with_name("loader.py"), folder / f"{_LOADER}.py")
    root = Path(__file__).parents[2]
    with zipfile.ZipFile(folder / "elm-sweeps.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        for file in sorted(file for pattern in _BUNDLED for file in root.glob(pattern)):
            archive.writestr(file.relative_to(root).as_posix(), file.read_bytes())


def _write_environment(folder: Path, python: str, needs_torch: bool) -> None:
    libraries = sorted([*_NEEDED, *(_NEEDED_WITH_TORCH if needs_torch else ())])
    # Without a local label such as +cpu, which no package index has.
    pins = [f"{name}=={metadata.version(name).split('+')[0]}\n" for name in libraries]
    (folder / "requirements.txt").write_text("".join(pins))
    environment = {
        "python": python,
        "build_dependencies": ["pip"],
        "dependencies": ["-r requirements.txt"],
    }
    (folder / "python_env.yaml").write_text(yaml.safe_dump(environment))


def _write_example(folder: Path, columns: Sequence[str] | None) -> None:
    """A made-up row: the corpus's own may not be shared."""
    if columns is None:
        sound, times = io.BytesIO(), np.arange(SAMPLE_RATE // 2) / SAMPLE_RATE
        soundfile.write(sound, 0.2 * np.sin(2 * np.pi * 200 * times), SAMPLE_RATE, format="FLAC")
        row: dict[str, Any] = {"audio": base64.b64encode(sound.getvalue()).decode()}
    else:
        row = dict.fromkeys(columns, 0.5)
    example = {"columns": list(row), "data": [list(row.values())]}
    (folder / "input_example.json").write_text(json.dumps(example))
    (folder / "serving_input_example.json").write_text(json.dumps({"dataframe_split": example}))


def _signature(header: Header, target: Target, front_ends: Sequence[FrontEnd]) -> dict[str, str]:
    # MLflow drops the columns that a signature lacks, so it also lists the features that may be
    # sent in place of audio. Their type is open because MLflow refuses integers as doubles.
    is_table = table_columns(front_ends) is not None
    features = dict.fromkeys(list_feature_names(front_ends), "any")
    inputs = _columns({} if is_table else {"audio": "string"}, required=not features)
    inputs += _columns({"speaker": "any"}, required=False) + _columns(features, required=is_table)

    shown = target.columns(np.zeros((1, len(target.names))))
    types = {name: "string" if cells.dtype == object else "double" for name, cells in shown.items()}
    if header["variants"][DEFAULT]["calibration"]:
        types |= {f"p_{name}": "double" for name in target.names}
    further = {"row": "long", "start": "double", "end": "double", "pause": "boolean"}
    outputs = _columns(types | {"unusual": "boolean"}, required=True)
    optional = {"variant": "string", IN_TRAINING: "boolean"}
    outputs += _columns(optional | ({} if is_table else further), required=False)

    signature = {"inputs": inputs, "outputs": outputs}
    if not is_table:
        signature["params"] = [
            {"name": name, "type": "double", "default": 0.0, "shape": None}
            for name in ("window", "hop")
        ]
    return {part: json.dumps(columns) for part, columns in signature.items()}


def _columns(types: dict[str, str], required: bool) -> list[dict[str, Any]]:
    return [{"name": name, "type": kind, "required": required} for name, kind in types.items()]
