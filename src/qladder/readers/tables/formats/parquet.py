"""Reading a Parquet file."""

from pathlib import Path

import polars as pl

from qladder.readers.tables.formats.base import Cells, Request, check_cells


def read_parquet(path: Path, request: Request) -> list[Cells]:
    scan = pl.scan_parquet(path, n_rows=request.max_rows, glob=False)
    titles = scan.collect_schema().names()
    check_cells(path.name, scan.select(pl.len()).collect().item(), len(titles))
    return [Cells(scan.collect(), titles, path.name)]
