"""Strings, sequences, maps and narrow types on their way through sessions, bundles and reports."""

import json

import ml_dtypes
import numpy as np
import pytest

import xdl
from xdl.cli import main
from xdl.ir import Builder

WORDS = np.array([["ä", "b\x1b[2J"]], object)
OBJECTS = {
    "strings": ((1, 2), WORDS),
    "string": ((), np.array("one", object)),
    "sequence": ((), [np.arange(3), np.ones((2, 2), np.float32)]),
    "maps": ((), [{"cat": 0.25, "dog": 0.75}]),
    "none": ((), None),
}


def passing(shape, dtype=object):
    builder = Builder()
    return builder.graph(builder.add("Identity", builder.input("x", shape, dtype), name="y"))


@pytest.mark.parametrize("backend", ["cpu", "tidl"])
@pytest.mark.parametrize(("shape", "given"), OBJECTS.values(), ids=OBJECTS)
def test_objects_come_back_from_a_session_and_its_bundle(shape, given, backend, tmp_path):
    session = xdl.Session(passing(shape), backend, calibration=[{"x": given}])
    session.save(tmp_path / "a.xdl", golden={"x": given})
    for each in (session, xdl.Session(tmp_path / "a.xdl")):
        result = each.run({"x": given})["y"]
        assert type(result) is type(given)
        assert given is None or result is not given
        np.testing.assert_equal(result, given)


def test_strings_may_come_in_any_container_but_must_be_strings():
    session = xdl.Session(passing((2,)))
    for given in (["a", "b"], np.array(["a", "b"])):
        np.testing.assert_array_equal(session.run({"x": given})["y"], ["a", "b"])
    assert xdl.Session(passing(())).run({"x": np.array("a")})["y"][()] == "a"
    with pytest.raises(xdl.InputError, match="other than strings"):
        session.run({"x": [1, 2]})


@pytest.mark.parametrize(
    ("name", "dtype", "first", "stored"),
    [
        ("strings", "string", ["ä", "b\x1b[2J"], {"y": WORDS}),
        ("sequence", "sequence", [[0, 1, 2], [1] * 4], {"y/0": [0, 1, 2], "y/1": np.ones((2, 2))}),
        (
            "maps",
            "sequence",
            OBJECTS["maps"][1],
            {"y/0/keys": ["cat", "dog"], "y/0/values": [0.25, 0.75]},
        ),
        ("none", "none", None, {}),
    ],
)
def test_the_command_line_reports_and_stores_them(name, dtype, first, stored, tmp_path, capsys):
    shape, given = OBJECTS[name]
    bundle, output = str(tmp_path / "a.xdl"), str(tmp_path / "out.npz")
    xdl.Session(passing(shape)).save(bundle, golden={"x": given})
    assert main(["run", bundle, "--output", output]) == 0
    assert "\x1b" not in capsys.readouterr().out
    np.testing.assert_equal(dict(np.load(output)), stored)
    assert main(["run", bundle, "--json"]) == 0
    report = json.loads(capsys.readouterr().out)
    assert report["golden"]
    assert (report["outputs"][0]["dtype"], report["outputs"][0]["first"]) == (dtype, first)


def test_the_command_line_reads_strings_from_a_file(tmp_path, capsys):
    xdl.Session(passing((1, 2))).save(tmp_path / "a.xdl", golden={"x": WORDS})
    np.save(tmp_path / "x.npy", [["p", "q"]])
    assert main(["run", str(tmp_path / "a.xdl"), "--input", str(tmp_path / "x.npy")]) == 0
    assert '["p", "q"]' in capsys.readouterr().out


def test_a_bundle_notices_other_objects():
    from xdl.bundle import Golden

    golden = Golden({}, {"words": WORDS, "maps": [{"cat": 0.25}], "rows": [np.ones(2)]})
    others = {"words": WORDS[:, ::-1], "maps": [{"cat": 0.5}], "rows": [np.zeros(2)]}
    assert golden.differing(others) == ["words", "maps", "rows"]


@pytest.mark.parametrize("name", ["float16", "bfloat16", "float8_e4m3fn", "float8_e5m2", "int4"])
@pytest.mark.parametrize("backend", ["cpu", "tidl"])
def test_narrow_types_pass_through(name, backend, tmp_path, capsys):
    dtype = np.dtype(getattr(ml_dtypes, name, name))
    x, row = np.arange(6).reshape(2, 3).astype(dtype), np.array([[-1, -2]]).astype(dtype)
    builder = Builder()
    turned = builder.add("Transpose", builder.input("x", x.shape, dtype))
    graph = builder.graph(builder.add("Concat", turned, row, axis=0, name="y"))
    bundle, output = str(tmp_path / "a.xdl"), str(tmp_path / "out.npz")
    xdl.Session(graph, backend, calibration=[{"x": x}], threads=1).save(bundle, golden={"x": x})
    result, due = (
        xdl.Session(bundle).run({"x": x.tolist()})["y"],
        [[0, 3], [1, 4], [2, 5], [-1, -2]],
    )
    assert (result.dtype, result.tolist()) == (dtype, due)
    assert main(["run", bundle, "--json", "--output", output]) == 0
    assert json.loads(capsys.readouterr().out)["outputs"][0]["range"] == [-2, 5]
    assert np.load(output)["y"].tolist() == due
