"""Each operator against what MXNet 1.9.1 computed."""

import pytest

import xdl
from tests.mxnet_frontend.recorded import FIXTURES, names_in, read_case

ARCHIVES = {
    name: FIXTURES / file
    for file in ("operators.npz", "recurrent.npz")
    for name in names_in(FIXTURES / file)
}


@pytest.mark.parametrize("name", ARCHIVES)
def test_an_operator_gives_the_names_and_values_of_mxnet(name, tmp_path):
    case = read_case(ARCHIVES[name], name)
    outputs = xdl.Session(case.write(tmp_path), threads=1).run(case.feed)
    case.check(outputs)
    assert list(outputs) == case.names
