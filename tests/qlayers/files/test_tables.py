from pathlib import Path

import pandas as pd
import pytest

from crf.signals.config import SignalConfig
from crf.signals.reading import read_sequences
from qlayers.files.errors import InputError, InputWarning
from qlayers.files.messages import noting
from qlayers.files.splits import read_splits
from qlayers.files.tables import read_table, read_written_table, write_table

AWKWARD_NAMES = ["007", "NA", "=1+1", "<b>x</b>", "../x", "-2", "'=x", "a,b", 'say "hi"', "Zoë"]


def read(tmp_path, content):
    (tmp_path / "t.csv").write_bytes(content if isinstance(content, bytes) else content.encode())
    return read_table(tmp_path / "t.csv", kind="a table", required=["name", "size"])


@pytest.mark.parametrize(
    "content",
    [
        "name,size\nNA,1.5\n007,20\n",
        "name;size\r\nNA;1,5\r\n007;20",
        'name,size\nNA,"1,5"\n007,20',
        "\ufeffNAME\t Size \rNA\t1.5\r007\t20\r",
        "name   size\n NA  1.5 \n007   20\n",
        "name|size|note\nNA|1.5|\n007|20|x\n",
        'Name and size of each, "2024\n\nname,size,,\n\nNA, 1.5,,\n,,,\n007,2e1,,\n\n',
        ',"size","name"\n0,"1.5","NA"\n1,"20","007"\n',
        'name,size,note\nNA,1.5,"two\nlines"\n007,20,"and\nagain"',
    ],
)
def test_files_as_people_save_them(tmp_path, content):
    table = read(tmp_path, content)
    assert table.text("name") == ["NA", "007"]
    assert table.numbers(["size"]).ravel().tolist() == [1.5, 20]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("title\n\nname,size\n\na,1\nb\n", "line 6: the row has 1 field"),
        ("name,size\na,1,5\n", "line 2: the row has 3 fields"),
        ("name,size\na,1\nb,big\n", "line 3: size is 'big'"),
        ("name,size\na,nan\n", "line 2: size is 'nan'"),
        ("name,size\na,1_0\n", "line 2: size is '1_0'"),
        ("name,size\na,\n", "line 2: size is empty"),
        ('name,size\na,"1,234"\n', "line 2: .*decimals or thousands"),
        ("name;size\na;1.234\nb;2,5\n", "line 3: .*decimals or thousands"),
        ('size,name\n1,"a\n2,b\n', "line 2: .*quotation mark"),
        ("name,weight\na,1\n", "line 1: .*needs the column size"),
        ("name,size,Size\na,1,2\n", "two columns are named size"),
        ("name,size\n", "no rows"),
        ("", "no header"),
        ("name,size\nZoë,1\n".encode("cp1252"), "line 2: .*UTF-8"),
    ],
)
def test_faults_name_file_and_line(tmp_path, content, message):
    with pytest.raises(InputError, match=rf"t\.csv.*{message}"):
        read(tmp_path, content).numbers(["size"])


def test_written_text_is_inert_and_comes_back(tmp_path):
    file = tmp_path / "t.csv"
    write_table(file, pd.DataFrame({"name": AWKWARD_NAMES, "size": -1.5}))
    assert not any(line.lstrip('"')[0] in "=+-@" for line in file.read_text("utf-8").splitlines())
    assert read_table(file, kind="a table", required=["name"]).text("name") == AWKWARD_NAMES
    assert read_written_table(file, text_columns=["name"]).to_dict("list") == {
        "name": AWKWARD_NAMES,
        "size": [-1.5] * 10,
    }


def test_a_written_table_keeps_its_gaps(tmp_path):
    write_table(tmp_path / "a.csv", pd.DataFrame({"subject": ["NA", ""], "step": [5, None]}))
    table = read_written_table(tmp_path / "a.csv", text_columns=["subject"])
    assert table["subject"].tolist() == ["NA", ""] and table["step"].fillna(-1).tolist() == [5, -1]


def test_a_negative_label_is_no_formula(tmp_path):
    write_table(tmp_path / "t.csv", pd.DataFrame({"label": ["-1", "-0.5", "-1+1"]}), exact=True)
    assert (tmp_path / "t.csv").read_text().split() == ["label", "-1", "-0.5", "'-1+1"]


def numbers(text):
    Path("t.csv").write_text(text)
    return read_table(Path("t.csv"), kind="a table", required=["a", "b"]).numbers(["a", "b"]).T.tolist()


@pytest.mark.usefixtures("in_tmp_path")
@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ('a,b\n1.5,"3,20"\n2,"3,1"\n', [[1.5, 2], [3.2, 3.1]]),
        ("a;b\n998,125;0\n997,002;4\n", [[998.125, 997.002], [0, 4]]),
        ("a;b\n1,002;0,5\n998;1\n", [[1.002, 998], [0.5, 1]]),
        ("a;b\n1.002;1\n998;2\n0.5;3\n", [[1.002, 998, 0.5], [1, 2, 3]]),
        ("a,b\n1.002,1\n998,2\n", [[1.002, 998], [1, 2]]),
        ("a;b\n998;1\n1.002;2\n", "line 3: a is '1.002' beside 998"),
        ("a;b\n998;1\n1,002;2\n", "line 3: a is '1,002'"),
        ("a\tb\n1.002\t0,5\n", "line 2: .*decimal commas"),
        ("a;b\n1.002.003;1\n", "line 2: .*thousands"),
    ],
)
def test_each_column_has_its_own_decimal_mark(text, expected):
    if isinstance(expected, list):
        assert numbers(text) == expected
    else:
        with pytest.raises(InputError, match=expected):
            numbers(text)


@pytest.mark.parametrize(
    ("text", "feature"),
    [
        ("Export of subject 12 sequence A time 10:00 label set v2\nsequence,ax,label\na,1,x\n", "ax"),
        ('sequence,"ax\n(g)",label\na,1,x\n', "ax (g)"),
        ("sequence,ax,label\na,1,x\nTotal,1,\n", "ax"),
        ("label,ax,sequence\nx,1,a\nTotal:,1,\n", "ax"),
    ],
)
def test_titles_line_breaks_and_totals_of_a_signal_table(tmp_path, text, feature):
    (tmp_path / "t.csv").write_text(text)
    with noting(quiet=True) as said:
        table = read_sequences(tmp_path / "t.csv", SignalConfig())
    assert (table.columns, [each.values.tolist() for each in table.signals]) == ((feature,), [[[1]]])
    assert ["line 3 of t.csv" in each for each in said] == [True] * ("Total" in text)


def test_a_misspelt_column_of_a_split_gets_a_warning():
    with pytest.warns(InputWarning, match="sesion in .* Did you mean session"):
        read_splits(pd.DataFrame({"subject": ["a"], "sesion": [1], "split": ["train"]}), prefer="split")
