"""The Parquet files in which a project keeps rows beside its store. Checksums tell when one is damaged."""

from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from regrow.errors import RegrowError
from regrow.system.files import replacing


def read_checked(path: Path, fix: str, columns: list[str] | None = None) -> pa.Table:
    with path.open("rb") as file:
        try:
            table = pq.ParquetFile(file, page_checksum_verification=True).read(columns)
            table.validate(full=True)
        except pa.ArrowException, OSError, UnicodeDecodeError:
            raise RegrowError(f"{path} is damaged. {fix}") from None
    return table


def write_checked(path: Path, table: pa.Table) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    with replacing(path) as aside, aside.open("wb") as file:
        pq.write_table(table, file, write_page_checksum=True)
