from datetime import datetime

import regrow
from regrow.tables.options import ReadOptions
from regrow.tables.schema.rows import type_rows
from regrow.tables.schema.schema import Schema, Target
from tests.tables.written import read

SCHEMA = Schema(
    types={"day": "datetime", "kg": "number", "y": "number", "tags": "category"},
    target=Target("y", "regression"),
    features=("day", "kg"),
    read=ReadOptions(day_first=False),
)


def test_only_the_schemas_numbers_and_dates_show_a_files_conventions(tmp_path):
    def first_row(content):
        return type_rows(read(tmp_path, content), SCHEMA, labels_only=False).columns.to_pylist()[0]

    row = first_row('day,kg,y,tags,app\n02/07/2020,1.015,1,"3,8",17.4.10\n')
    assert (row["day"], row["kg"]) == (datetime(2020, 2, 7), 1.015)
    assert first_row('kg,Y\n1.015,"3,8"\n')["kg"] == 1015


def test_nor_does_a_category_overrule_the_options_of_read_table(tmp_path):
    rows = [f"{number}.015;{code}" for number, code in enumerate(["1.10", "1.2", "a", "b"] * 10, 1)]
    (tmp_path / "t.csv").write_text("\n".join(["kg;code", *rows]))
    assert regrow.read_table(tmp_path / "t.csv", decimal=",").kg[0] == 1015
