"""Targets in text files."""

import numpy as np
import pytest

from dataprep.converters import convert
from dataprep.converters.sources.volumes import target_tables
from dataprep.core import DataError, UsageError, read_ledger
from dataprep.readers import VolumeReader
from dataprep.verifiers import verify
from tests.support.cubes import random_volume, read_crops, save
from tests.support.files import put

DATA = random_volume(0, (3, 4, 5, 6))
EXPECTED = {"a": [61.5, 1], "b": [7, 0], "c": [-0.25, 1]}
NAMED = {
    "plain": "name,age,ill\nc,-0.25,1\na,61.5,1\nb,7,0\n",
    "no-header": "c,-0.25,1\na,61.5,1\nb,7,0",
    "spreadsheet": '\ufeffStudy of 2024;;\r\n;;\r\nScan;Age;Ill\r\n"C";-0,25;1\r\n\r\nA;61,5;1\r\n B ;7;0\r\n;;\r\n',
    "pandas": ",age,file,ill\n0,-2.5e-1,images/c.npy,1\n1,61.5,images\\a.npy,1\n2,7,b.npy,0\n",
    "commented": "# made by a script\n#Name  age  ill\nc  -0.25\t1\n# a pause\na   61.5  1\nb  7  0\n",
    "tabs": "participant_id\tage\till\nc\t-.25\t1\na\t+61.5\t1\nb\t7.\t0\n",
}


@pytest.fixture(autouse=True)
def in_this_process(monkeypatch):
    monkeypatch.setenv("DATAPREP_IN_PROCESS", "1")


@pytest.fixture
def raw(tmp_path):
    for name, values in zip(EXPECTED, DATA, strict=True):
        save(tmp_path / "raw/images" / name, "npy", values)
    return tmp_path / "raw"


def run(raw, out, text, **options):
    put(raw / "targets.csv", text if isinstance(text, bytes) else text.encode())
    return convert("volumes", raw, out, workers=1, **{"target_files": "*.csv", "pack": True} | options)


def targets(out, **options):
    batch, names = read_crops(out, **options), VolumeReader(out, batch_size=1, crop=3).volumes
    return {names[volume]: target for volume, target in zip(batch["volume"], batch["target"].tolist(), strict=True)}


def faults(out, raw):
    return [str(each) for each in verify(out, deep=True, against=raw, workers=1).findings]


@pytest.mark.parametrize("form", NAMED)
def test_a_column_names_the_volumes(form, raw, out):
    run(raw, out, NAMED[form], pack=form != "plain")
    assert targets(out) == EXPECTED
    assert faults(out, raw) == []


def test_the_columns_are_stated_or_chosen(raw, tmp_path, out):
    text = "name,sex,age,ill\nc,F,-0.25,1\na,M,61.5,1\nb,F,7,0\nd,M,3,0\n".encode("utf-16")
    manifest = run(raw, out, text)
    assert [each.statement for each in manifest.assumed] == ["the target is age, ill: targets.csv"]
    assert {each.names for each in manifest.unused} == {("targets.csv, line 5 (d)",), ("targets.csv (sex)",)}
    assert not run(raw, tmp_path / "ill", text, target_key="Ill").assumed
    assert targets(tmp_path / "ill") == {"a": 1, "b": 0, "c": 1}
    assert VolumeReader(tmp_path / "ill", batch_size=1).num_classes == 2
    with pytest.raises(UsageError, match=r"(?s)names weight.*columns are sex, age, ill"):
        run(raw, tmp_path / "wrong", text, target_key="age,weight")


def test_a_gap_or_a_missing_row_costs_only_its_volume(raw, out):
    run(raw, out, "name,age,ill\na,,1\nb,7,0\n", on_error="skip")
    reasons = {each.id: each.skips[0].reason for each in read_ledger(out, "train") if each.skips}
    assert (reasons, targets(out)) == ({"a": "not-numbers", "c": "missing-partner"}, {"b": [7, 0]})
    assert faults(out, raw) == []


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("name,age\na,1\nb,2\nc,3\na,4\n", "lines 2 and 5 both name a"),
        ("name,age\na,1\nb,2,5\nc,3\n", "line 3: it has 3 cells, and line 2 has 2"),
        ("name,sex\na,F\n", "no row of numbers"),
        ("age\n1\n2\n3\n", "no volume of the same name, nor a column that names one"),
        ('name,age\n"a,1\nb,2\n', "line 2.*quotation mark"),
        ("name,age\na,n/a\nb,2\nc,3\n", "line 2 has 'n/a' in the column age"),
        ('name,age\na,"1,250"\nb,2\nc,3\n', "line 2 has '1,250'"),
    ],
)
def test_what_is_wrong_is_named(text, words, raw, out):
    with pytest.raises(DataError, match=f"(?s){words}"):
        run(raw, out, text)


def test_a_text_file_per_volume_may_be_a_row_or_a_column(raw, out):
    for name, values in EXPECTED.items():
        np.savetxt(raw / f"params_{name}.txt", [values] if name == "a" else values)
    convert("volumes", raw, out, workers=1, target_files="params*", strict=True)
    assert targets(out) == EXPECTED
    assert faults(out, raw) == []


@pytest.mark.parametrize("axis", [0, -1])
def test_rows_follow_the_samples(axis, tmp_path, out):
    """The table is square, and only its rows can be the samples."""
    save(tmp_path / "raw/grids_z=0.5", "npy", np.moveaxis(DATA, 0, axis))
    raw, text = tmp_path / "raw", "id,u,v,w\n1,1,2,3\n2,4,5,6\n3,7,8,9\n"
    with pytest.raises(DataError, match="its column id does not rise"):
        run(raw, out, text.replace("\n1,", "\n4,"), sample_axis=axis)
    run(raw, out, text, sample_axis=axis)
    assert targets(out) == {f"grids_z=0.5/{row}": [3 * row + 1, 3 * row + 2, 3 * row + 3] for row in range(3)}
    assert faults(out, raw) == []


@pytest.mark.parametrize("pack", [False, True])
def test_the_audit_finds_a_row_that_went_to_another_volume(pack, raw, out, monkeypatch):
    real = target_tables._plain
    for name in EXPECTED:
        (raw / f"images/{name}.npy").rename(raw / f"images/scan_{name}.npy")
    swap = {"SCAN_A": "scan_b", "SCAN_B": "scan_a"}
    monkeypatch.setattr(target_tables, "_plain", lambda name: real(swap.get(name, name)))
    run(raw, out, "SCAN_A,1\nSCAN_B,2\nSCAN_C,3\n", pack=pack)
    assert sum("does not name scan_" in fault for fault in faults(out, raw)) == 2


def numbered(raw, pattern="{}"):
    for number, name in enumerate(EXPECTED):
        (raw / f"images/{name}.npy").rename(raw / f"images/{pattern.format(number)}.npy")
    return raw


@pytest.mark.parametrize("header", ["seed,id", ",name", "index,id"])
def test_of_two_columns_that_fit_the_id_names_the_volumes(header, raw, out):
    manifest = run(numbered(raw), out, f"{header},omega\n2,0,0.5\n0,1,1.5\n1,2,2.5\n", target_key="omega")
    assert targets(out) == {"0": 0.5, "1": 1.5, "2": 2.5}
    assert f"the column {header.partition(',')[2]} names" in manifest.assumed[0].statement


def test_ids_may_have_lost_their_zeros(raw, out):
    run(numbered(raw, "{:03}"), out, "id,omega\n1,1.5\n0,0.5\n2,2.5\n")
    assert (targets(out), faults(out, raw)) == ({"000": 0.5, "001": 1.5, "002": 2.5}, [])


@pytest.mark.parametrize(
    ("text", "key", "expected"),
    [
        ("name,m,M\na,1,10\nb,2,20\nc,3,30", "M,m", [10, 1]),
        ("name,index,omega\na,0.96,1\nb,0.97,2\nc,0.98,3", None, [0.96, 1]),
        ("Run,2024,v2\nname,omega,sigma\na,1,10\nb,2,20\nc,3,30", "sigma", 10),
        ("All the runs\nname omega sigma\na 1 10\nb 2 20\nc 3 30", "sigma", 10),
    ],
)
def test_the_columns_that_are_meant(text, key, expected, raw, out):
    run(raw, out, text, target_key=key)
    assert targets(out)["a"] == pytest.approx(expected)


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("parent,file,age\nb,a,1\nc,b,2\na,c,3", "columns parent and file name the volumes differently"),
        ("name\tage\tmass\na\t0.5\t1,200\nb\t0.5\t950\nc\t1\t2", "line 2 has '1,200'"),
        ("omega\n0,31\n0,25\n0,5", "may be one number or two"),
    ],
)
def test_a_table_that_is_open_to_two_readings(text, words, raw, out):
    with pytest.raises(DataError, match=words):
        run(raw, out, text)


def test_skipping_never_drops_all_targets(raw, out):
    with pytest.raises(DataError, match="The volumes are a, b, c"):
        run(raw, out, "id,age\nx,1\ny,2", on_error="skip")


def test_tables_must_agree_on_their_columns(raw, out):
    put(raw / "more.csv", "name,ill,age\nc,1,-0.25")
    with pytest.raises(DataError, match=r"(?s)not the same quantities.*ill, age"):
        run(raw, out, "name,age,ill\na,61.5,1\nb,7,0")
    run(raw, out, "name,age,ill\na,61.5,1\nb,7,0", target_key="age,ill")
    assert targets(out) == EXPECTED


def test_parameter_files_must_agree_on_their_lines(raw, out):
    for name in EXPECTED:
        put(raw / f"params_{name}.txt", "sigma = 0.8\nomega = 0.3" if name == "b" else "omega = 0.3\nsigma = 0.8")
    with pytest.raises(DataError, match="not the same quantities"):
        convert("volumes", raw, out, workers=1, target_files="params*")


@pytest.mark.parametrize("name", ["cubes/{}", "{}", "sim_{}.npy"])
def test_rows_that_name_their_samples_in_another_order(name, tmp_path, out):
    save(tmp_path / "own/cubes", "npy", DATA)
    text = "sim,omega\n" + "".join(f"{name.format(number)},{number}.5\n" for number in (2, 0, 1))
    with pytest.raises(DataError, match="its column sim does not rise"):
        run(tmp_path / "own", out, text, sample_axis=0)


def test_a_blank_costs_only_its_sample(tmp_path, out):
    save((raw := tmp_path / "own") / "cubes", "npy", DATA)
    run(raw, out, "u,v\n0.5,1\n1.5,\n2.5,3", sample_axis=0, on_error="skip")
    assert (targets(out), faults(out, raw)) == ({"cubes/0": [0.5, 1], "cubes/2": [2.5, 3]}, [])
