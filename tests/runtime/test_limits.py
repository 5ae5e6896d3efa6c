"""What is too large is refused before it takes the memory, and the rest costs in proportion."""

import subprocess
import sys
from zipfile import ZIP_DEFLATED, ZipFile

import numpy as np
import polars as pl
import pytest
from xlsxwriter import Workbook

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="caps and reads memory as on Linux")

HEADER = ["state", "action", "next_state", "probability", "reward"]
SCRIPT = """
import os, re, resource, sys
os.environ.update(OPENBLAS_NUM_THREADS="1", POLARS_MAX_THREADS="2")  # each thread counts in the cap
resource.setrlimit(resource.RLIMIT_DATA, (3 * 2**30,) * 2)
from itertools import count
from pathlib import Path
import qladder as ql
for code in sys.argv[1:]:
    try:
        said = eval(code)
    except ql.Error as error:
        said = f"Refused: {error}"
    peak = re.search(r"VmHWM:\\s*(\\d+)", Path("/proc/self/status").read_text())[1]
    print(int(peak) / 1024, str(said).splitlines()[0])
"""


def capped(*expressions):
    """The peak memory so far in MiB, and the result, of each in turn in one process of 3 GiB."""
    command = [sys.executable, "-c", SCRIPT, *expressions]
    lines = subprocess.check_output(command, text=True, timeout=120).splitlines()
    return [(float(peak), said) for peak, said in (line.split(" ", 1) for line in lines)]


def refusals(cases):
    results = capped(*cases)
    for (_, said), words in zip(results, cases.values(), strict=True):
        assert said.startswith("Refused")
        assert words in said
    return results[-1][0]


def test_a_function_that_never_ends():
    def explore(outcomes, start=0, rest="[0]"):
        return f"ql.from_function(lambda s, a: {outcomes}, {start!r}, {rest})"

    refusals(
        {
            explore("[(1, s + 1, 0)]"): "passed 2,000,000 states",
            explore("[(1, s + 'step' * 50, 0)]", ""): "keep growing",
            explore("[(1, (s, a), 0)]"): "keep growing",
            explore("[(1, s * s, 0)]", 2): "keep growing",
            explore("[(1, s << 999, 0)]", 1, "[0], max_states=99"): "as far as a huge int",
            explore("((0.5**k, k, 0) for k in count(1))"): "cut off the tail",
            explore("[(1, 0, 0)]", 0, "count()"): "passed 2,000,000 actions",
            explore("[(1, s + 1, 0)]", 0, "range(99), max_states=999"): "passed 49,950 outcomes",
        }
    )


def test_a_horizon_or_a_dense_table_too_large_for_memory():
    own_actions = "ql.from_function(lambda s, a: [(1, (s + 1) % 50_000, 0)], 0, lambda s: [s])"
    peak = refusals(
        {
            "ql.solve('cliff', horizon=10**12)": "limit is 8 GiB",
            "ql.solve('cliff', horizon=10**7)": "Shorten the horizon",
            f"ql.train({own_actions}, ql.QLearning(), steps=1)": "50,000 states by 50,000 actions",
        }
    )
    assert peak < 600


def test_a_file_that_expands_hugely(tmp_path):
    same = pl.LazyFrame().select(state=pl.repeat(False, 20_000_000))
    same.with_columns(pl.col("state").alias(f"c{i}") for i in range(14)).sink_parquet(
        tmp_path / "long.parquet"
    )
    with Workbook(tmp_path / "stray.xlsx") as book:
        sheet = book.add_worksheet()
        sheet.write_row("A1", HEADER)
        sheet.write("XFD1048576", "x")
    with ZipFile(tmp_path / "packed.xlsx", "w", ZIP_DEFLATED) as archive:
        archive.writestr("xl/sharedStrings.xml", "")
        archive.filelist[0].file_size = 2**31  # as if it unpacked to that
    (tmp_path / "wide.csv").write_text(",".join(HEADER) + "," * 300 + "\na" * 1_000_000)
    with (tmp_path / "huge.csv").open("wb") as file:
        file.truncate(2**34)  # a hole, which takes no disk
    words = {
        "long.parquet": "20,000,000 rows by 15 columns",
        "stray.xlsx": "stray cell in column XFD or row 1048576",
        "packed.xlsx": "Unpacking",
        "wide.csv": "1,000,000 rows by 305 columns",
        "huge.csv": "16.0 GiB",
    }
    assert refusals({f"ql.from_table('{tmp_path / name}')": words[name] for name in words}) < 400


def ring(path, n_rows, stride=1):
    """A table that reads as a model and as a log, with four rows to a state."""
    row, n = np.arange(n_rows), n_rows // 4
    columns = [row // 4 * stride, row // 2 % 2, row * 7919 % n * stride, 0.5, row % 100 / 8]
    pl.DataFrame(dict(zip(HEADER, columns, strict=True))).write_csv(path)
    return str(path)


def test_large_ids_cost_nothing_extra(tmp_path):
    small, large = (ring(tmp_path / f"{stride}.csv", 4000, stride) for stride in (1, 10**12))
    calls = "ql.from_table({0!r}).states[-1], ql.from_log({0!r}, ignore='probability').states[-1]"
    (before, _), (after, last) = capped(calls.format(small), calls.format(large))
    assert last == str((999 * 10**12,) * 2)
    assert after < before + 30


@pytest.mark.parametrize(
    "call",
    [
        "ql.from_table({path!r})",
        "ql.from_log({path!r}, ignore='probability')",
        "ql.from_function(lambda s, a: [(0.5, (s + a) % {n}, 1), (0.5, 0, 0)], 0, [1, 2])",
    ],
    ids=["table", "log", "function"],
)
def test_ten_times_the_size_takes_about_ten_times_the_memory(tmp_path, call):
    sizes = (100, 100_000, 1_000_000)
    calls = (call.format(path=ring(tmp_path / f"{n}.csv", n), n=n // 4) for n in sizes)
    (idle, _), (usual, _), (tenfold, said) = capped(*calls)
    assert "250,000 states" in said
    assert tenfold - idle < min(15 * (usual - idle), 600)
