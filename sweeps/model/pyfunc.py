"""A saved model as an MLflow pyfunc, which is what `mlflow models serve` loads."""

import base64
from typing import Any

import pandas as pd

from features.errors import InputError
from sweeps.model.prediction import Model


class ServedModel:
    """Takes the column `audio`, or a table's features, and optionally `speaker`.

    Audio is a file's content, as bytes or base64. It is never a path, which would let a server's
    clients read that machine's files.
    """

    def __init__(self, model: Model) -> None:
        self._model = model

    def predict(self, model_input: Any, params: dict[str, Any] | None = None) -> pd.DataFrame:
        table = pd.DataFrame(model_input)
        try:
            if "audio" in table and self._model.columns is None:
                return self._predict_audio(table, params or {})
            if self._model.columns is None and table.shape[1] <= 3:
                raise InputError("Give the column `audio`: each file's content, in base64.")
            return self._model.predict_features(table, table.get("speaker"))
        except InputError as error:
            from mlflow.exceptions import MlflowException

            raise MlflowException.invalid_parameter_value(str(error)) from None

    def _predict_audio(self, table: pd.DataFrame, params: dict[str, Any]) -> pd.DataFrame:
        contents, speakers = table["audio"].tolist(), table.get("speaker")
        if len(table) == 1 and isinstance(contents[0], list):
            # MLflow turns a dictionary of lists of text into one row, whose cells are the lists.
            contents, speakers = contents[0], None if speakers is None else speakers.iloc[0]
        recordings = [_as_bytes(content, row) for row, content in enumerate(contents)]
        # A signature's parameter needs a default of its type, so 0 stands for none.
        window, hop = params.get("window") or None, params.get("hop") or None
        result = self._model.predict(recordings, speakers, window=window, hop=hop)
        return result.drop(columns="file").reset_index(drop=window is None, names="row")


def _as_bytes(content: Any, row: int) -> bytes:
    if isinstance(content, bytes | bytearray):
        return bytes(content)
    try:
        return base64.b64decode("".join(str(content).split()), validate=True)
    except ValueError:
        raise InputError(f"row {row}: `audio` must be a file's content, in base64.") from None
