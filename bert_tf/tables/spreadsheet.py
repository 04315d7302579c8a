"""Excel and OpenDocument workbooks."""

from python_calamine import CalamineError, CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

from bert_tf.errors import UsageError
from bert_tf.tables.layout import Line, find_layout, trimmed
from bert_tf.tables.names import TEXT, best_named
from bert_tf.tables.source import Source
from bert_tf.tables.table import Table, in_chunks
from bert_tf.tables.values import as_cell


def read_spreadsheet(source: Source) -> Table:
    sheets = _visible_sheets(source)
    if not sheets:
        raise UsageError(f"{source.name} is empty.")
    layouts = {title: find_layout(lines[:500]) for title, lines in sheets.items()}
    with_text = [title for title in sheets if best_named(layouts[title].column_names, TEXT)]
    # Notes and summaries are shorter than the data that they describe.
    title = max(with_text or sheets, key=lambda title: len(sheets[title]))
    lines, layout = sheets[title], layouts[title]
    form = f"workbook, sheet {title!r}"
    if others := [repr(other) for other in sheets if other != title]:
        form += f" (not read: {', '.join(others)})"
    if layout.header_line > 1:
        form += f", header in row {layout.header_line}"
    return Table(
        source.name,
        form,
        layout.column_names,
        lambda: in_chunks(layout.records(lines, "\t"), layout.pattern.width),
        has_header=layout.header is not None,
    )


def _visible_sheets(source: Source) -> dict[str, list[Line]]:
    sheets = {}
    try:
        # Given a path, calamine would trust its extension.
        with source.path.open("rb") as file, CalamineWorkbook.from_filelike(file) as workbook:
            for about in workbook.sheets_metadata:
                if (about.typ, about.visible) != (
                    SheetTypeEnum.WorkSheet,
                    SheetVisibleEnum.Visible,
                ):
                    continue
                sheet = workbook.get_sheet_by_name(about.name, load_merged_cells=False)
                top = sheet.start[0] + 1 if sheet.start else 1
                rows = ([as_cell(value) for value in row] for row in sheet.to_python())
                if lines := [(n, row) for n, row in enumerate(rows, top) if trimmed(row)]:
                    sheets[about.name] = lines
    except CalamineError as error:
        raise UsageError(
            f"Cannot read {source.name} as a workbook: {error}. Save it as xlsx or CSV, "
            "with no password."
        ) from error
    return sheets
