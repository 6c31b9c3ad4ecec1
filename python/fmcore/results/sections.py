"""One description of a result, rendered as text or as HTML."""

import textwrap
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import pandas as pd

TEXT_WIDTH = 100


@dataclass(frozen=True, eq=False)
class Section:
    heading: str
    lines: Sequence[str] = ()
    table: pd.DataFrame | None = None
    after: Sequence[str] = ()

    def cells(self) -> pd.DataFrame | None:
        return None if self.table is None else self.table.astype(object).map(_format_cell)


def as_text(sections: Sequence[Section]) -> str:
    def wrapped(lines: Sequence[str]) -> list[str]:
        return [textwrap.fill(line, TEXT_WIDTH, subsequent_indent="  ") for line in lines]

    blocks = []
    for section in sections:
        cells = section.cells()
        table = [] if cells is None else [cells.to_string(index=False)]
        body = "\n".join([*wrapped(section.lines), *table, *wrapped(section.after)])
        blocks.append(f"{section.heading}\n{textwrap.indent(body, '  ')}")
    return "\n\n".join(blocks)


def as_html(sections: Sequence[Section], template: str, **context: Any) -> str:
    import jinja2

    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("fmcore.results"), autoescape=True, trim_blocks=True, lstrip_blocks=True
    )
    return environment.get_template(template).render(sections=sections, **context)


def _format_cell(value: Any) -> str:
    if isinstance(value, bool):
        return "yes" if value else "no"
    if pd.isna(value):
        return ""
    # Significant digits, so that a small effect never prints as 0.00.
    if isinstance(value, float):
        return f"{value:.0f}" if 1e3 <= abs(value) < 1e7 else f"{value:.3g}"
    return str(value)
