"""Nothing of the user's is lost in a sweep's folder."""

import errno
import json
import shutil
from pathlib import Path

import pytest
import textbook
from in_process import InProcess, feature_table, scored, swept

from features.errors import InputError
from sweeps.model import load_model
from sweeps.report.__main__ import main as report
from sweeps.results import load_results, outputs

WIDER = [{"model": "ridge", "C": [0.01, 1, 100]}]


@pytest.fixture(scope="module")
def spec(tmp_path_factory):
    X, labels, speakers = textbook.corpus(0)
    table = feature_table(tmp_path_factory.mktemp("corpus") / "toy.parquet", X, speakers, labels)
    return {"corpora": {"toy": table}, "models": [{"model": "ridge", "C": [0.01, 1]}]}


@pytest.fixture(scope="module")
def finished(tmp_path_factory, spec):
    swept(folder := tmp_path_factory.mktemp("finished"), **spec)
    return folder


@pytest.fixture
def out(tmp_path, finished):
    return Path(shutil.copytree(finished, tmp_path / "out"))


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def edit(out):
    table = next(path for path in sorted(out.glob("tables/*.tex")) if "all-" not in path.name)
    for path in (out / "results.csv", table):
        path.write_text(f"{path.read_text()}% mine\n")
    return {path: path.read_bytes() for path in (out / "results.csv", table)}


class Then(InProcess):
    """Does something once the first trial is stored."""

    def __init__(self, action):
        super().__init__()
        self.action = action

    def run(self, trials, problems, on_outcome):
        def take(trial, outcome):
            on_outcome(trial, outcome)
            if len(self.trials) == 1:
                self.action()

        super().run(trials, problems, take)


@pytest.mark.parametrize(
    "names",
    [
        ["results.csv"],
        ["models/mine.pt"],
        ["store/stock.csv"],
        ["store/FORMAT", "report.html"],
        ["store/", "tables/mine.tex"],
        ["store"],
    ],
)
def test_a_folder_with_the_users_files_in_the_way_is_refused(tmp_path, spec, names):
    for name in names:
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).mkdir() if name.endswith("/") else (tmp_path / name).write_text("mine")
    before = contents(tmp_path)
    with pytest.raises(InputError, match="which no sweep made"):
        scored(tmp_path, **spec)
    assert contents(tmp_path) == before


def test_edits_survive_reruns_and_new_reports(out, spec):
    edits = edit(out)
    swept(out, **spec)
    (out / "report.html").unlink()
    (out / "models/toy/model.json").write_text("{")
    swept(out, **spec)
    assert (out / "report.html").is_file()
    assert load_model(out / "models/toy").labels == ["0", "1", "2"]
    assert [path.read_text() for path in out.glob("earlier/*/models/toy/*")] == ["{"]
    report(out)
    assert contents(out).items() >= edits.items()


def test_a_wider_sweep_keeps_the_old_outputs_until_its_own_are_whole(out, spec):
    edits = edit(out)
    (out / "models/mine.txt").write_text("mine")
    (out / "sweep.json").write_text("mine")
    shown = {p: text for p, text in contents(out).items() if not {"store", "mlflow"} & {*p.parts}}

    def stop():
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        swept(out, Then(stop), **spec | {"models": WIDER})
    assert contents(out).items() >= shown.items()
    assert len(load_results(out).corpora[0].configs) == 2
    assert len(load_results(out, unfinished=True).corpora[0].configs) == 3

    assert len(swept(out, **spec | {"models": WIDER}).table) == 3
    (earlier,) = (out / "earlier").iterdir()
    assert {path: (earlier / path.relative_to(out)).read_bytes() for path in edits} == edits
    assert (out / "models/mine.txt").read_text() == "mine"
    assert load_model(earlier / "models/toy").labels == ["0", "1", "2"]
    assert [len(load_results(folder).corpora[0].configs) for folder in (earlier, out)] == [2, 3]

    shutil.rmtree(earlier / "figures", ignore_errors=True)
    (earlier / "report.html").unlink()
    report(earlier)
    assert (earlier / "report.html").is_file()


def test_thirty_changes_keep_each_answer_and_edit_but_few_other_files(tmp_path):
    derived = [f"{folder}/{number}" for folder in ("figures", "tables") for number in range(20)]
    kept = [outputs.MANIFEST, "results.csv", "report.html", "models/toy/model.json"]
    for change in range(30):
        with outputs.claim(tmp_path), outputs.staging(tmp_path) as staged:
            for name in kept + derived:
                (staged / name).parent.mkdir(parents=True, exist_ok=True)
                (staged / name).write_text(str(change))
            outputs.publish(tmp_path, staged, f"sweep {change}", {})
        if change == 3:
            (tmp_path / "tables/7").write_text("mine")
    for name in kept[1:]:
        assert {int(path.read_text()) for path in tmp_path.rglob(name)} == set(range(30))
    left = [path.read_text() for name in derived for path in tmp_path.rglob(name)]
    assert sorted(left) == ["28"] * 40 + ["29"] * 40 + ["mine"]


def test_a_record_cannot_move_files_outside_the_folder(tmp_path):
    (tmp_path / "mine").write_text("mine")
    with outputs.claim(out := tmp_path / "out"), outputs.staging(out) as staged:
        record = {"identity": "old", "hashes": {"../mine": ""}}
        (out / "store/written.json").write_text(json.dumps(record))
        outputs.publish(out, staged, "new", {})
    assert (tmp_path / "mine").read_text() == "mine"


def test_a_read_error_deletes_nothing(out, spec, monkeypatch):
    before, read_bytes = contents(out / "store"), Path.read_bytes

    def failing(path):
        if path.suffix == ".npz":
            raise OSError(errno.EIO, "Input/output error")
        return read_bytes(path)

    with monkeypatch.context() as patch, pytest.raises(InputError, match="Nothing was deleted"):
        patch.setattr(Path, "read_bytes", failing)
        scored(out, **spec)
    assert contents(out / "store") == before


def test_a_shard_with_any_wrong_byte_is_read_rightly_or_computed_again(out, spec):
    (results,) = load_results(out).corpora
    (path,) = results.ledger.store.paths(results.ledger.source(results.configs[0]).key)
    whole, right = path.read_bytes(), results.held_out(results.configs[0])
    for at in range(0, len(whole), 17):
        path.write_bytes(whole[:at] + bytes([whole[at] ^ 0x84]) + whole[at + 1 :])
        try:
            (opened,) = load_results(out).corpora
        except InputError as error:
            assert "lacks some results" in str(error)
        else:
            assert (opened.held_out(opened.configs[0]) == right).all()
    path.write_bytes(whole[:100])
    (again,) = scored(out, executor := InProcess(), **spec).corpora
    assert len(executor.trials) == 1
    assert again.table.equals(results.table)


def test_a_folder_that_is_moved_during_a_launch_goes_on_at_its_new_place(tmp_path, spec):
    old, new = tmp_path / "old", tmp_path / "new"
    spec = spec | {"models": ["ridge", "majority"], "normalisation": "train"}
    with pytest.raises(InputError, match="was moved or deleted"):
        swept(old, Then(lambda: old.rename(new)), **spec)
    assert not old.exists()
    scored(new, executor := InProcess(), **spec)
    assert len(executor.trials) == 1
