"""The challenge table in the forms in which it is published."""

from pathlib import Path

import pytest
from numpy.testing import assert_allclose

from crf.relevance.challenge import read_challenge
from crf.relevance.simulator import simulate_challenge

pytestmark = pytest.mark.usefixtures("in_tmp_path")


def test_the_challenge_table_as_arff_and_with_spaces():
    table = simulate_challenge(2, seed=0).round(3)
    table.to_csv("a.csv", index=False), table.to_csv("a.txt", index=False, sep=" ")
    attributes = "".join(f"@ATTRIBUTE {name} {'{0,1,2}' if name == 'label' else 'NUMERIC'}\n" for name in table)
    rows = table.assign(label=table["label"].map("'{}'".format)).to_csv(index=False, header=False)
    Path("a.arff").write_text("% about the data\n" * 150 + f"@RELATION eye_movements\n{attributes}\n@DATA\n{rows}%\n")
    for name in ("a.csv", "a.txt", "a.arff"):
        rows = read_challenge(Path(name), labels=True, title_lengths=True)
        assert_allclose(rows, table[rows.columns])
