"""What MLflow's UI reads: addresses, descriptions, and the saved views in an experiment's tags."""

import html
import json
from collections.abc import Sequence
from typing import Any

OVERVIEW_FILE = "curves.html"
X_AXIS = "hidden units"  # A metric, as MLflow calls any other axis "Step".
BEST_WIDTH = "n_h_at_best"
_QUERY = "workflowType=machine_learning"  # Without it, the UI opens its pages for language models.


def overview_address(experiment_id: str, run_id: str) -> str:
    """Relative to the server's address."""
    return f"/#/experiments/{experiment_id}/runs/{run_id}/artifacts/{OVERVIEW_FILE}?{_QUERY}"


def charts_address(experiment_id: str, corpus_run: str = "") -> str:
    """MLflow's own charts of a corpus. Format 1 has one such view for all corpora."""
    view = f"compareRunsMode=CHART&viewStateShareKey=curves{corpus_run}"
    return f"/#/experiments/{experiment_id}/runs?{_QUERY}&{view}"


def as_note(text: str) -> str:
    """MLflow reads descriptions as Markdown, but leaves blocks of HTML alone."""
    blocks = [html.escape(block, quote=False) for block in text.strip().split("\n\n")]
    return "\n\n".join(f"<pre>{b}</pre>" if b[:1].isspace() else f"<p>{b}</p>" for b in blocks)


def as_link(text: str, address: str) -> str:
    return f'<a href="{address.removeprefix("/")}">{text}</a>'


def saved_views(corpus: str, run_id: str, metrics: Sequence[str]) -> dict[str, str]:
    """A corpus's entries in the Views menu."""
    axes = {"xAxisKey": "metric", "selectedXAxisMetricKey": X_AXIS, "xAxisScaleType": "log"}
    line = {"type": "LINE", "lineSmoothness": 0, "scaleType": "linear", "range": {}, **axes}
    charts = [{**line, "metricKey": f"grid_{metric}"} for metric in metrics]
    peaks = [*(f"best_of_grid_{metric}" for metric in metrics), BEST_WIDTH]
    scores = [f"grid_{metric}" for metric in metrics]
    views = {
        "curves": _view(f"{corpus}: curves", "curve", run_id, peaks, charts),
        "leaders": _view(f"{corpus}: leaders", "configuration", run_id, scores, []),
    }
    return {f"mlflow.sharedViewState.{key}{run_id}": view for key, view in views.items()}


def _view(
    name: str, level: str, parent: str, scores: list[str], charts: list[dict[str, Any]]
) -> str:
    """The run table shows `scores`. Sorting by the first also lays nested runs out flat."""
    columns = [f"metrics.`{score}`" for score in scores]
    placing = {"metricSectionId": level, "deleted": False, "isGenerated": False}
    section = {"uuid": level, "name": name, "display": True, "isReordered": True}
    state = {
        "searchFilter": f"tags.level = '{level}' and tags.mlflow.parentRunId = '{parent}'",
        "selectedColumns": [*columns, "params.`features`", "params.`C`", "params.`n_h`"],
        "orderByKey": columns[0],
        "orderByAsc": False,
        "isAccordionReordered": True,
        "compareRunCharts": [{**c, **placing, "uuid": f"{level}{i}"} for i, c in enumerate(charts)],
        "compareRunSections": [{**section, "columns": 2, "cardHeight": 500}],
    }
    return json.dumps({"name": name, "createdAt": 0, "state": json.dumps(state)})
