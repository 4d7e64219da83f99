"""Reading the two CSV files."""

import pytest

from extender.model.errors import InvalidInput
from extender.simulate.openb import read_trace
from extender.simulate.workload import Machine, PodType, Request
from tests.unit.saving import SAVED
from tests.unit.simulate.support import NODE_HEADER, POD_HEADER

NODES = f"{NODE_HEADER}\nnœud,64000,262144,2,T4\n"
PODS = f"{POD_HEADER}\na,12000,16384,1,460,T4|A10\nb,500,64,0,0,\n"
TYPED = {
    "semicolons": lambda text: "sep=;\n" + text.replace(",", ";"),
    "tabs": lambda text: text.replace(",", "\t"),
    "title": lambda text: 'Export of "May, 2024\n,,\n' + text,
    "empty rows": lambda text: text.replace("\n", "\n,,,\n\n"),
    "padding": lambda text: text.replace(",", " , "),
    "other case": lambda text: text.replace("cpu_milli", "CPU Milli").replace("T4|", "t4 | "),
    "decimal commas": lambda text: text.replace(",", ";").replace("000;", "000,0;"),
    "thousands": lambda text: text.replace("12000", '"12,000"').replace("262144", "262\xa0144"),
    "joined files": lambda text: text + "# part two\n" + text.partition("\n")[0],
    "totals": lambda text: text + "Total,64000,262144,2,\n",
    "exponents": lambda text: text.replace("12000", "1.2E+04").replace("500", "5e2"),
    "null": lambda text: text.replace(",0,0,", ",0,NULL,NULL"),
}


def read(folder, nodes=NODES, pods=PODS, save=str.encode):
    (folder / "nodes.csv").write_bytes(save(nodes))
    (folder / "pods.csv").write_bytes(save(pods))
    return read_trace(folder / "nodes.csv", folder / "pods.csv")


@pytest.mark.parametrize("form", [*SAVED, *TYPED])
def test_files_read_the_same_however_they_were_saved(tmp_path, form):
    workload = read(tmp_path, save=SAVED.get(form) or (lambda text: TYPED[form](text).encode()))

    assert workload.machines == [Machine("nœud", 64000, 262144, 2, "T4")]
    assert workload.pods == [
        Request("a", PodType(12000, 16384, 1, 460, ("A10", "T4"))),
        Request("b", PodType(500, 64)),
    ]


def test_columns_are_found_by_name_and_gpu_spec_may_be_missing(tmp_path):
    pods = "gpu_milli,qos,num_gpu,memory_mib,cpu_milli,name\n1000,LS,2,3,4,a\n"

    assert read(tmp_path, pods=pods).pods == [Request("a", PodType(4, 3, 2, 1000))]


@pytest.mark.parametrize(
    ("row", "complaint"),
    [
        ("c,lots,1,1,1000,", "cpu_milli 'lots' must be a whole number"),
        ("c,-5,1,1,1000,", "cpu_milli '-5' must be a whole number"),
        ("c,12.000,1,1,1000,", "cpu_milli '12.000' must be a whole number"),
        ("c,1,1,1,0.5,", "gpu_milli '0.5' must be a whole number"),
        ("\x1b[2J,1,1,1,1000,", r"name '\\x1b\[2J' holds a control character"),
        ("c,1.25e1,1,1,1000,", "cpu_milli '1.25e1' must be a whole number"),
        ("c,1,1,1,1001,", "gpu_milli is 1001, above the limit"),
        ("c,1,1,2,500,", "gpu_milli is 500; with num_gpu 2 it must be 1000"),
        ("c,1,1,1,0,", "gpu_milli is 0"),
        ("c,1,1,0,500,", "gpu_milli is 500 but num_gpu is 0"),
        ("c,1,1", "num_gpu is empty"),
        (",1,1,1,1000,", "name is empty"),
        ("c,12,000,1,1,1000,T4", "7 values under 6 columns"),
        ('c,1,1,1,1000,"T4\nd,1,1,1,1000,', "unexpected end of data"),
    ],
)
def test_a_bad_row_is_named_by_file_and_line(tmp_path, row, complaint):
    with pytest.raises(InvalidInput, match=rf"pods\.csv: line 6: {complaint}"):
        read(tmp_path, pods=f"Title\n{PODS}\n{row}\n")


@pytest.mark.parametrize(
    ("files", "complaint"),
    [
        ({"nodes": PODS}, "found no sn, gpu$"),
        ({"nodes": ""}, "expected a CSV header"),
        ({"pods": POD_HEADER}, "has no rows"),
        ({"pods": f"{POD_HEADER},num_gpu\n"}, "line 1: the column num_gpu appears twice"),
        ({"nodes": NODES + "nœud,1,1,1,T4"}, "line 3: the node 'nœud' is listed twice"),
        ({"nodes": f"{NODE_HEADER}\nn,1,1,0,"}, "no node has a GPU"),
        ({"pods": f"{POD_HEADER}\np,1,1,0,0,"}, "no pod asks for a GPU"),
    ],
)
def test_a_file_that_cannot_be_replayed_says_why(tmp_path, files, complaint):
    with pytest.raises(InvalidInput, match=complaint):
        read(tmp_path, **files)
