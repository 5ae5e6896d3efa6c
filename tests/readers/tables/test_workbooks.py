"""Workbooks, with the kinds of cell that a spreadsheet really stores."""

import io
from datetime import date, datetime
from zipfile import ZipFile

import pytest
from xlsxwriter import Workbook

import qladder as ql

HEADER = ["state", "action", "next_state", "probability", "reward"]


@pytest.fixture
def workbook(tmp_path):
    """Sheets from rows. A tuple is a formula and its result."""

    def workbook(rows=None, at=(0, 0), edit=None, **sheets):
        with Workbook(tmp_path / "book.xlsx", {"default_date_format": "dd/mm/yyyy"}) as book:
            for title, table in (sheets or {"Model": rows}).items():
                sheet = book.add_worksheet(title)
                for i, row in enumerate(table, at[0]):
                    for j, cell in enumerate(row, at[1]):
                        if isinstance(cell, tuple):
                            sheet.write_formula(i, j, cell[0], None, cell[1])
                        else:
                            sheet.write(i, j, cell)
            if edit:
                edit(sheet)
        return tmp_path / "book.xlsx"

    return workbook


def test_a_table_may_lie_under_a_title_and_among_notes(workbook):
    rows = [
        ["Plant 7"],
        [],
        ["Cost (EUR)", "Notes", "To", None, "From", "Prob", "Action", "Done"],
        [1250.5, ("=1/0", "#DIV/0!"), "né ", None, "né", 0.25, "go", False],
        [],
        [("=1-3", -2), "checked", "坏", None, "né", "3/4", "go", True],
    ]
    mdp = ql.from_table(workbook(rows, at=(3, 2)))
    assert mdp.minimize
    assert mdp.outcomes("né", "go") == [(0.25, "né", 1250.5, False), (0.75, "坏", -2, True)]


@pytest.mark.parametrize(("text", "number"), [(2, 2), ("0,5", 0.5), ("1,250.5", 1250.5)])
def test_stored_numbers_keep_their_digits_whatever_text_is_beside_them(workbook, text, number):
    stored = [1.125, 1e-12, -123456.789012345, 3e22]
    rows = [["a", "go", "a", 0.2, reward] for reward in [*stored, text]]
    outcomes = ql.from_table(workbook([HEADER, *rows])).outcomes("a", "go")
    assert [outcome.reward for outcome in outcomes] == [*stored, number]


def test_numbers_kept_as_text_follow_the_decimal_mark_of_the_text(workbook):
    rows = [["a", "go", "a", "0,5", "1.125"], ["a", "go", "a", 0.5, 1.125]]
    outcomes = ql.from_table(workbook([HEADER, *rows])).outcomes("a", "go")
    assert [outcome.reward for outcome in outcomes] == [1125, 1.125]


@pytest.mark.parametrize("last", [0.333, "33.3%"])
def test_percent_cells_are_rounded_to_the_digits_typed(workbook, last):
    rows = [["a", "go", "a", p, 3] for p in (33.3 / 100, 33.3 / 100, last)]
    mdp = ql.from_table(workbook([HEADER, *rows]))
    assert mdp.probability == pytest.approx([1 / 3] * 3)
    assert "rescaled" in mdp.notes[0]


@pytest.mark.parametrize(
    ("cells", "names"),
    [
        ([10**12, "5", -3], [-3, 5, 10**12]),
        (["NA", "007", 7, "1.0", 1, "#N/A"], ["NA", "007", "7", "1.0", "1", "#N/A"]),
        ([0.1 + 0.2, 1, 1e-12, 2e-12], ["0.3", "1", "1e-12", "2e-12"]),
        ([date(2024, 3, 1), "12:30"], ["2024-03-01", "12:30"]),
    ],
)
def test_names_are_as_the_sheet_shows_them(workbook, cells, names):
    assert ql.from_table(workbook([HEADER, *([c, "a", c, 1, 0] for c in cells)])).states == names


def test_a_merged_cell_counts_in_each_of_its_rows(workbook):
    def merge(sheet):
        sheet.merge_range("B2:B4", "a")
        sheet.merge_range("C2:C3", "go")

    rows = [HEADER, [None, None, "a", 0.5, 1], [None, None, "a", 0.5, 3], [None, "rest", "a", 1, 0]]
    mdp = ql.from_table(workbook(rows, at=(0, 1), edit=merge))
    assert mdp.outcomes("a", "go") == [(0.5, "a", 1, False), (0.5, "a", 3, False)]
    assert mdp.available("a") == ["go", "rest"]


@pytest.mark.parametrize(
    ("row", "message"),
    [
        (["b", "go", "a", 1, 0, ("=X1", "#REF!")], "row 5 of sheet 'Model'.*'done' holds an error"),
        ([("=NA()", "#N/A")] * 6, "row 5 .*'state' holds an error"),
        (["b", "go", "a", 1, 0, ("=1=1", "")], "row 5 .*'done' .*formula with no result"),
        (["b", "go", "a", 1, ("=5*2", 0)], "row 5 .*'reward' .*formula with no result"),
        (["b", "go", "a", date(2024, 1, 4), 0], "row 5 .*takes 1/4 for a date"),
        (["b", "go", "a", 1, True], "row 5 .*'reward' holds 'true'"),
        (["b", "go", "a", None, 0], "row 5 .*'probability' is empty"),
    ],
)
def test_a_bad_cell_is_refused_by_the_sheets_own_row_number(workbook, row, message):
    with pytest.raises(ql.Error, match=message):
        ql.from_table(workbook([[*HEADER, "done"], ["a", "go", "a", 1, 0], row], at=(2, 1)))


def test_a_formula_never_computed_does_not_hide_a_second_amount(workbook):
    path = workbook([[*HEADER, "revenue"], ["a", "go", "a", 1, 3, ("=5*2", 0)]])
    with pytest.raises(ql.Error, match=r"'revenue' .*second amount"):
        ql.from_table(path)
    assert ql.from_table(path, ignore="revenue").pair_reward.tolist() == [3]


def test_a_formula_that_a_spreadsheet_worked_out_may_be_zero(workbook):
    path = workbook([HEADER, ["a", "go", "a", 1, ("=5-5", 0)]])
    with ZipFile(io.BytesIO(path.read_bytes())) as old, ZipFile(path, "w") as new:
        for name in old.namelist():
            new.writestr(name, old.read(name).replace(b' fullCalcOnLoad="1"', b""))
    assert ql.from_table(path).pair_reward.tolist() == [0]


def test_the_sheet_with_the_columns_is_found_and_never_guessed(workbook):
    low, high = ([HEADER, ["a", "go", "a", 1, reward]] for reward in (1, 2))
    sheets = {"About": [["Read me"]], "Blank": [], "Low": low, "High": high}
    path = workbook(**sheets)
    with pytest.raises(ql.Error, match=r"'Low', 'High' could each be.*sheet="):
        ql.from_table(path)
    with pytest.raises(ql.Error, match=r"no sheet 'high'.*Did you mean 'High'"):
        ql.from_table(path, sheet="high")
    with pytest.raises(ql.Error, match="no column 'state' in sheet 'About'"):
        ql.from_table(path, sheet="About")
    assert ql.from_table(path, sheet="High").pair_reward.tolist() == [2]
    hidden = workbook(**sheets, edit=lambda sheet: sheet.hide())
    assert ql.from_table(hidden).pair_reward.tolist() == [1]


def test_transitions_and_rewards_on_two_sheets(workbook):
    costs = [["state", "action", "cost"], ["a", "go", 4]]
    path = workbook(Costs=costs, Moves=[HEADER[:4], ["a", "go", "a", 1]])
    for options in ({}, {"rewards": path}, {"rewards_sheet": "Costs"}):
        assert ql.solve(ql.from_table(path, **options), discount=0.5).start_value == pytest.approx(
            8
        )


def test_a_log_is_ordered_by_its_date_cells(workbook):
    times = [datetime(2024, 3, 2), datetime(2024, 3, 1, 9, 30, 0, 250_000), datetime(2024, 3, 1)]
    rows = [[7, time, state, "run", 1] for time, state in zip(times, "cba", strict=True)]
    path = workbook([["episode", "date", "state", "action", "cost"], *rows])
    assert ql.read_log(path).to_frame()["next_state"].to_list() == ["b", "c", None]
    assert ql.train(path, ql.QLearning(), steps=100, seed=0).action("a") == "run"


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("model.xlsx", {}, "not an xlsx workbook"),
        ("model.xls", {}, "Save it as .xlsx"),
        ("model.parquet", {}, "Cannot read"),
        ("model.csv", {"sheet": "Model"}, "only an xlsx file has sheets"),
    ],
)
def test_a_file_of_another_kind_is_refused(tmp_path, name, options, message):
    (tmp_path / name).write_text(",".join(HEADER) + "\na,go,a,1,0\n")
    with pytest.raises(ql.Error, match=message):
        ql.from_table(tmp_path / name, **options)


def test_a_sheet_with_a_slip_in_a_title_is_not_passed_over(tmp_path):
    with Workbook(tmp_path / "m.xlsx") as book:
        for action, title in [("run", "probability"), ("fix", "probabilty")]:
            sheet = book.add_worksheet(action)
            sheet.write_row(0, 0, ["state", "action", "next_state", title, "cost"])
            sheet.write_row(1, 0, ["a", action, "a", 1, 5])
    with pytest.raises(ql.Error, match="'run', 'fix' could each be the table"):
        ql.from_table(tmp_path / "m.xlsx")
