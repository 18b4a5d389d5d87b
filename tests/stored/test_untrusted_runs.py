"""A run folder is somebody else's input. The runs here are the stored ones, tampered with."""

import json
import os
import re
import shutil
import tarfile
from pathlib import Path

import pytest

from crf import signals
from crf.cli import apply_scrf, train_scrf
from qlayers import InputError, biometrics
from qlayers.biometrics.cli import apply_biometrics, train_biometrics
from qlayers.files.writing import write_text
from qlayers.runs.folder import RunFolder
from tests.stored.asking import load

pytestmark = pytest.mark.filterwarnings("ignore::qlayers.InputWarning")
KINDS = ["default", "study", "verify", "ekyt", "table1", "events", "signal"]
VERIFY = ["verify", "--model", "run", "--gallery", "people.db", "--subject", "ada", "--data", "probe.csv"]
TINY = {"encoder.levels": 0, "model.kind": "softmax", "training.steps": 1, "simulator.sequences": 4}


@pytest.fixture(scope="module")
def archive(tmp_path_factory):
    with tarfile.open(Path(__file__).with_name("format_1.tar.xz")) as packed:
        packed.extractall(folder := tmp_path_factory.mktemp("archive"), filter="data")
    return folder


@pytest.fixture
def copied(archive, in_tmp_path):
    shutil.copy(archive / "signal.csv", ".")
    return lambda name: Path(shutil.copytree(archive / name, "run"))


@pytest.fixture
def outside(in_tmp_path):
    """A folder of somebody's own, with names that a run would write or delete. It must end as it began."""
    for name in ("file", "7/file", "arrays.npz"):
        (file := Path("outside", name)).parent.mkdir(exist_ok=True)
        file.write_text("mine")

    def state():
        return {each: (each.stat().st_mtime_ns, each.is_file() and each.read_text()) for each in folder.rglob("*")}

    folder = Path("outside").absolute()
    before = state()
    yield folder
    assert state() == before


def link(entry, target):
    if entry.is_dir():
        shutil.rmtree(entry)
    entry.unlink(missing_ok=True)
    entry.symlink_to(target)


LINKS = {
    "model": "",
    "model.orbax-checkpoint-tmp": "",
    "checkpoints": "",
    "checkpoints/fit-0": "",
    "checkpoints/fit-0/5": "7",
    "methods": "",
    "report.html.partial": "file",
    "config.toml.partial": "file",
    "checkpoints/data.json.partial": "absent",
    "split.csv": "file",
}


@pytest.mark.parametrize("name", LINKS)
def test_resuming_refuses_a_link(copied, outside, refusal, name):
    link(copied("stopped") / name, outside / LINKS[name])
    assert f"{Path('run', name)}: this is a link" in refusal(train_scrf, "--resume", "--out", "run")


def test_resuming_refuses_a_pipe(copied, refusal):
    os.mkfifo(copied("stopped") / "model.json")
    assert "model.json: this is a link or a special file" in refusal(train_scrf, "--resume", "--out", "run")


def test_a_study_does_not_go_on_through_a_link(copied, outside, refusal):
    link(next(copied("runs/study").glob("methods/*")), outside)
    assert "this is a link" in refusal(train_biometrics, "--resume", "--out", "run")


def test_overwriting_removes_the_links_and_keeps_the_users_own(copied, outside, undrawn_plots):
    run = copied("stopped")
    for name in ("model", "checkpoints", "methods", "mine"):
        link(run / name, outside)
    for name in ("report.html.partial", "config.toml.partial", "split.csv", "metrics.json", ".lock"):
        link(run / name, outside / "file")
    assert signals.train(settings=TINY, out="run", overwrite=True).metrics["f1"]
    assert [each.name for each in run.rglob("*") if each.is_symlink()] == ["mine"]


@pytest.mark.parametrize("make", [os.symlink, os.link])
def test_no_file_is_written_through_a_link_of_either_kind(outside, make):
    Path("run").mkdir()
    for name in ("result.csv", "result.csv.partial", "run/.lock", "run/traces.png"):
        make(outside / "file", name)
    write_text(Path("result.csv"), "new")
    with RunFolder(Path("run")).locked():
        biometrics.check(settings={"simulator.people": 2, "simulator.videos": 1}, out="run")
    assert Path("result.csv").read_text() == "new" and Path("run/traces.png").read_bytes()[1:4] == b"PNG"


@pytest.mark.parametrize("main", ["../../other", "..", "/", "a/b", "", "a\0"])
def test_a_studys_main_method_is_a_name_and_no_path(copied, main):
    file = copied("runs/study") / "metrics.json"
    file.write_text(json.dumps(json.loads(file.read_text()) | {"main": main}))
    with pytest.raises(InputError, match=r"metrics\.json: the file is damaged \(main: "):
        biometrics.load("run")


@pytest.mark.parametrize("kind", KINDS)
def test_json_of_the_wrong_shape_is_refused(copied, kind):
    for file in copied(f"runs/{kind}").glob("*.json"):
        content = json.loads(file.read_text())
        keys = content.keys() - ({"simulated"} if file.name == "model.json" else set())
        for wrong in ([], {}, None, "text", *(content | {key: [[None]]} for key in keys)):
            file.write_text(json.dumps(wrong))
            with pytest.raises(InputError, match=f"{file.name}: the file is damaged"):
                load(Path("run"))
        file.write_text(json.dumps(content))


@pytest.mark.parametrize(
    ("kind", "change"),
    [
        ("verify", lambda model: model["impostors"].clear()),
        ("verify", lambda model: model["impostors"][0]["scores"].pop()),
        ("verify", lambda model: model.update(strangest=float("nan"))),
        ("default", lambda model: model["inputs"]["channels"].pop()),
        ("default", lambda model: model["calibration"].update(sharpness=-1)),
        ("table1", lambda model: model.update(main="other")),
        ("signal", lambda model: model["front"]["mean"].pop()),
        ("events", lambda model: model["front"].update(rate=0)),
    ],
)
def test_a_model_whose_parts_do_not_fit_is_refused(copied, kind, change):
    file = copied(f"runs/{kind}") / "model.json"
    change(model := json.loads(file.read_text()))
    file.write_text(json.dumps(model))
    with pytest.raises(InputError, match=r"model\.json: the file is damaged"):
        load(Path("run"))


@pytest.mark.parametrize("line", ['format_version = "1"', "format_version = 0", "recipe = 5", "data_hash = []"])
def test_a_wrong_record_ends_every_command_with_2(copied, refusal, line):
    file = copied("runs/verify") / "config.toml"
    file.write_text(re.sub(f"(?m)^{line.split()[0]} = .*", line, file.read_text()))
    for command, words in (
        (apply_biometrics, VERIFY),
        (train_biometrics, ["--resume", "--out", "run"]),
        (apply_scrf, ["--model", "run", "--data", "signal.csv", "--out", "found.csv"]),
    ):
        assert f"config.toml: the file is damaged ({line.split()[0]}: " in refusal(command, *words)


@pytest.mark.parametrize("content", ["", "step,train_loss\n1,high\n", "step\n1\n"])
def test_a_damaged_history_is_named(copied, content):
    run = copied("runs/default")
    (run / "metrics.json").unlink()
    (run / "history.csv").write_text(content)
    with pytest.raises(InputError, match=r"history\.csv: the file is"):
        biometrics.train(out="run", resume=True)


def test_a_crash_of_verify_is_no_decision(in_tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(biometrics.Gallery, "__init__", lambda *_, **__: 1 / 0)
    with pytest.raises(SystemExit) as stop:
        apply_biometrics(VERIFY)
    assert stop.value.code == 2 and "ZeroDivisionError" in capsys.readouterr().err
