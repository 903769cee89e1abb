import zipfile

import pandas as pd
import pytest
import xlsxwriter

import thurstone

EXPECTED_WINS = {("café", "001"): 2, ("001", "café"): 1, ("NA", "001"): 1}
ROWS = [
    ["left", "right", "choice"],
    ["café", "001", "café"],
    ["001", "café", "café"],
    ["café", "001", "001"],
    ["NA", "001", "NA"],
]
LAST_ROW, LAST_COLUMN = 1_048_575, 16_383


def write_xlsx(path, stray_cell=None):
    with xlsxwriter.Workbook(path) as workbook:
        workbook.add_worksheet("empty")
        sheet = workbook.add_worksheet("R&D")
        for index, row in enumerate(ROWS):
            sheet.write_row(2 + index, 1, row)
        if stray_cell:
            sheet.write(*stray_cell, "x")


def write_ods(path, stray_cell=None):
    def format_row(num_empty_cells, texts):
        cells = f'<table:table-cell table:number-columns-repeated="{num_empty_cells}"/>'
        for text in texts:
            cells += '<table:table-cell office:value-type="string">'
            cells += f"<text:p>{text}</text:p></table:table-cell>"
        return f"<table:table-row>{cells}</table:table-row>"

    empty_rows = '<table:table-row table:number-rows-repeated="{}"><table:table-cell/>'
    empty_rows += "</table:table-row>"
    rows = empty_rows.format(2) + "".join(format_row(1, row) for row in ROWS)
    if stray_cell:
        rows += empty_rows.format(stray_cell[0] - 2 - len(ROWS)) + format_row(stray_cell[1], ["x"])
    namespace = 'xmlns:{0}="urn:oasis:names:tc:opendocument:xmlns:{0}:1.0"'
    namespaces = " ".join(map(namespace.format, ["office", "table", "text"]))
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
        archive.writestr("META-INF/manifest.xml", "<manifest/>")
        archive.writestr(
            "content.xml",
            f"<office:document-content {namespaces}><office:body><office:spreadsheet>"
            f'<table:table table:name="R&amp;D">{rows}</table:table>'
            "</office:spreadsheet></office:body></office:document-content>",
        )


each_format = pytest.mark.parametrize(
    ("name", "write_fn"), [("a.xlsx", write_xlsx), ("a.ods", write_ods)]
)


@each_format
@pytest.mark.parametrize("stray_cell", [None, (LAST_ROW, 25), (LAST_ROW, LAST_COLUMN)])
def test_stray_cell_does_not_change_the_result(tmp_path, count_wins, name, write_fn, stray_cell):
    # The dense rectangle up to the last cell would take 550 GB.
    write_fn(tmp_path / name, stray_cell)
    assert count_wins(thurstone.read(tmp_path / name)) == EXPECTED_WINS


@each_format
def test_error_after_a_gap_has_the_original_row_number(tmp_path, name, write_fn):
    write_fn(tmp_path / name, (LAST_ROW, 1))
    with pytest.raises(thurstone.InputError, match="Row 1048576: 'right' is empty"):
        thurstone.read(tmp_path / name)


def test_two_sheets_of_comparisons_need_the_sheet_argument(tmp_path, count_wins):
    frame = pd.DataFrame(ROWS[1:], columns=ROWS[0])
    path = tmp_path / "two.xlsx"
    with pd.ExcelWriter(path) as writer:
        pd.DataFrame({"notes": ["a pilot"]}).to_excel(writer, sheet_name="notes")
        frame.head(1).to_excel(writer, sheet_name="pilot")
        frame.to_excel(writer, sheet_name="main")
    with pytest.raises(thurstone.InputError, match=r"'pilot', 'main'.*sheet="):
        thurstone.read(path)
    assert count_wins(thurstone.read(path, sheet="main")) == EXPECTED_WINS


def test_failed_lookup_in_a_stimulus_cell_is_skipped_and_counted(tmp_path):
    with xlsxwriter.Workbook(tmp_path / "a.xlsx") as workbook:
        sheet = workbook.add_worksheet()
        for index, row in enumerate([*ROWS, ["café", "", "café"]]):
            sheet.write_row(index, 0, row)
        sheet.write_formula(len(ROWS), 1, "=NA()", None, "#N/A")
    (report,) = thurstone.read(tmp_path / "a.xlsx").read_reports
    assert (report.num_used, report.num_with_missing_stimulus) == (4, 1)


@pytest.mark.parametrize(
    ("part", "old", "new"),
    [
        ("xl/workbook.xml", b"UTF-8", b"U-TF-8"),
        ("xl/worksheets/sheet2.xml", b'r="B7"', b'r="B7' + b"9" * 30 + b'"'),
    ],
)
def test_damaged_xml_raises_input_error(tmp_path, part, old, new):
    write_xlsx(tmp_path / "intact.xlsx")
    path = tmp_path / "damaged.xlsx"
    with zipfile.ZipFile(tmp_path / "intact.xlsx") as source, zipfile.ZipFile(path, "w") as copy:
        for name in source.namelist():
            content = source.read(name)
            copy.writestr(name, content.replace(old, new) if name == part else content)
    with pytest.raises(thurstone.InputError, match="cannot be opened as a spreadsheet"):
        thurstone.read(path)
