"""What a model says about itself: in its README, in MLflow's registry and on the command line."""

import json
from collections.abc import Sequence

from features.errors import some
from sweeps.model.files import DEFAULT, Header

_LICENCE = (
    "This model's features come from openSMILE, under the audEERING Research License Agreement. "
    "Using it or this model in a commercial product needs a licence from audEERING."
)


def describe(paragraphs: Sequence[str], header: Header, columns: Sequence[str] | None) -> str:
    """The sweep's `paragraphs`, followed by what is known only once the model is fitted."""
    parts = list(paragraphs)
    if calibration := header["variants"][DEFAULT]["calibration"]:
        unseen = "speakers who" if calibration["by_speaker"] else "rows that"
        parts.append(
            "The probabilities p_LABEL are calibrated on held-out scores of its corpus. Their "
            f"expected calibration error is {calibration['error']:.1%}, on held-out {unseen} "
            "had no part in the calibration."
        )
    if columns is None and (lengths := header["clip_seconds"]):
        parts.append(
            f"Its training clips last about {lengths.typical:.1f} s. A recording of more than "
            f"{lengths.longest:.1f} s is cut at its pauses and into such lengths, and the scores "
            "are averaged."
        )
    parts.append(_usage(columns))
    if any(_uses_opensmile(each["state"]) for each in header["inputs"]):
        parts.append(_LICENCE)
    return "\n\n".join(parts)


def _uses_opensmile(state: Header) -> bool:
    if inner := state.get("fused") or state.get("parts") or state.get("recipe"):
        return any(map(_uses_opensmile, inner if isinstance(inner, list) else [inner]))
    if "learned" in state:
        from features.recipes.learned.systems import needs_is09, outputs

        return needs_is09(outputs(state["learned"]))
    return not {"columns", "function", "precision"} & state.keys()


def _usage(columns: Sequence[str] | None) -> str:
    if columns is None:
        given, call = "recording.wav", 'predict(["recording.wav"])'
        record, wanted = '{"audio": "BASE64"}', "`audio` is the content of a sound file"
    else:
        given, call = "features.csv", "predict_features(table)"
        record = f"{{{json.dumps(columns[0])}: 0.5, ...}}"
        wanted = f"Each row needs the features {some(columns)}"
    return f"""To call it, with MODEL as its folder or its models:/ URI:

    python -m sweeps.predict MODEL {given}

    from sweeps.model import load_model
    load_model("MODEL").{call}

Or serve it, which needs only its requirements.txt. {wanted}:

    mlflow models serve -m MODEL --env-manager local -p 5001
    curl http://127.0.0.1:5001/invocations -H 'Content-Type: application/json' \\
        -d '{{"dataframe_records": [{record}]}}'

A row with `unusual` set is unlike the training data, and its answer should not be trusted."""
