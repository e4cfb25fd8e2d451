"""Lists of angles, as people type them and as programs save them."""

import math
import re
import unicodedata
from pathlib import Path
from statistics import mode

import numpy as np

from langevin_lab.errors import InputError
from langevin_lab.io.arrays import MEASUREMENT_SUFFIXES, open_array
from langevin_lab.io.files import PathLike, reading
from langevin_lab.io.stored import Stored

MAX_TEXT_BYTES = 2**22
MAX_ANGLES = 1_000_000
NUMBER = re.compile(r"[-+]?([0-9]+(\.[0-9]*)?|\.[0-9]+)(e[-+]?[0-9]+)?")
WITH_COMMA = re.compile(r"[-+]?[0-9]+(,[0-9]+)?(e[-+]?[0-9]+)?")
UNIT = re.compile(r"°|(?<![a-z])(deg(ree)?s?|rad(ian)?s?)(?![a-z])")
WRAPPING = re.compile(r"np\.float\d+|dtype=[\w.]+|[\[\](){}\"'`]")
HEADING = re.compile(r"angle|theta|θ|rot|tilt|phi|omega")
FIELD = re.compile(r"[,;|\t]")
SUMMARY = re.compile(r"\s*(grand )?(total|sum|mean|average|count)\b")  # a spreadsheet's last row
ROW_NUMBERS = re.compile(r"\s*(index|idx)\s*$|\s*(index|idx|view|frame|no\.?)\s*[,;|\t]")

type Angles = tuple[np.ndarray, str | None]  # the values, and "degrees" or "radians" where the file says which
type Rows = dict[int, list[str]]  # cells, by their line's number


def read_angles(path: PathLike) -> Angles:
    if Path(path).suffix.lower() in MEASUREMENT_SUFFIXES:
        return stored_angles(open_array(path, "angles", axes=1))
    with reading(path, "a list of angles", limit=MAX_TEXT_BYTES) as file:
        return parse_angles(file.read_text("utf-8-sig", errors="replace"), file.name)


def stored_angles(stored: Stored) -> Angles:
    if stored.notes.get("elsewhere"):
        stored.read()
    if stored.dtype.kind not in "iuf" or stored.squeezed(1).ndim > 1 or math.prod(stored.shape) > MAX_ANGLES:
        raise InputError(
            f"the angles in {stored.path.name} are {stored.dtype} of shape {stored.shape}; give one number a view"
        )
    unit = _unit(stored.notes.get("units", stored.notes.get("unit", "")).lower())
    return stored.read().astype(np.float64).ravel(), unit


def parse_angles(text: str, name: str) -> Angles:
    """A row, a column, a printed list or a table with a column of angles, under any title and comments."""
    if "\0" in text:
        raise InputError(f"{name} is not UTF-8 text; save the angles as plain text or CSV, in UTF-8")
    text = re.sub("[º\ufffd]", "°", text)  # the second is how a degree sign in an older encoding reads
    text = unicodedata.normalize("NFKC", text).lower().replace("−", "-")
    lines = {number: re.split(r"#|%|//", line)[0] for number, line in enumerate(text.splitlines(), 1)}
    listed = any("[" in line and re.search(r"\[\s*(np\.|[-+.0-9])", line) for line in lines.values())
    cleaned = {
        n: UNIT.sub(" ", WRAPPING.sub(" ", line.split("[", 1)[-1] if listed else line)) for n, line in lines.items()
    }
    filled = {n: line for n, line in cleaned.items() if line.strip(" \t,;\xa0") and not SUMMARY.match(line)}
    title, body = _without_title(filled)
    if not body:
        raise InputError(f"{name} holds no numbers; give one angle a view")
    rows = _cells(body)
    cells = rows if listed else _angle_column(rows, title, name)
    for number, row in cells.items():
        if wrong := next((cell for cell in row if not NUMBER.fullmatch(cell) or math.isinf(float(cell))), None):
            raise InputError(
                f"line {number} of {name} has {wrong[:30]!r}, which is not an angle; give one number a view"
            )
    return np.array([float(cell) for row in cells.values() for cell in row]), _unit(text)


def _unit(text: str) -> str | None:
    units = {"radians" if found[0].startswith("rad") else "degrees" for found in UNIT.finditer(text)}
    return units.pop() if len(units) == 1 else None


def _split(line: str) -> list[str]:
    return re.findall(r"[^\s,;|]+", line)


def _without_title(lines: dict[int, str]) -> tuple[str, dict[int, str]]:
    """The last line of the title, and the lines of data. Those have as many words that are not numbers as the last."""

    def words(line: str) -> int:
        return sum(not NUMBER.fullmatch(cell) for cell in _split(line))

    if not lines:
        return "", {}
    first, last = min(lines), max(lines)
    if (named := re.fullmatch(r"\s*[^\W\d][^=:]*[=:](.*)", lines[last])) and len(_split(named[1])) > 2:
        return "", {last: named[1]}  # "angles: 0, 1, 2"
    if lines[first].strip() in (",0", ";0") and first < last:  # how pandas heads a column with no name
        return "angle", {n: line for n, line in lines.items() if n > first}
    usual = sorted(words(line) for line in lines.values())[(len(lines) - 1) // 2]
    start = next((n for n, line in lines.items() if words(line) <= usual and words(line) < len(_split(line))), None)
    if start is None:
        return "", {}
    above = [n for n in lines if n < start]
    # A bad first value, right under the heading, is not a part of the title.
    if len(above) > 1 and HEADING.search(lines[above[-2]]) and re.search(r"[0-9]|nan|inf|n/a", lines[above[-1]]):
        doubtful, fields = lines[above[-1]], len(FIELD.findall(lines[last]))
        if len(_split(doubtful)) == len(_split(lines[last])) or 0 < fields == len(FIELD.findall(doubtful)):
            start = above[-1]
    title = [line for n, line in lines.items() if n < start]
    return (title[-1] if title else ""), {n: line for n, line in lines.items() if n >= start}


def _cells(lines: dict[int, str]) -> Rows:
    """Commas separate the cells, unless they are decimal marks."""
    apart = {n: re.findall(r"[^\s;|]+", line) for n, line in lines.items()}
    marked = [cell for row in apart.values() for cell in row if "," in cell]
    decimal = bool(marked) and all(WITH_COMMA.fullmatch(cell) for cell in marked)
    if decimal and all(len(row) == 1 and "," in row[0] for row in apart.values()):  # or else "view,angle"
        left, right = zip(*(cell.split(",") for cell in marked), strict=True)
        padded = any(len(part) > 1 and part[0] == "0" for part in right)
        decimal = len(marked) > 1 and (padded or len(set(right)) == 1 or not _counts(list(left)))
    if decimal:
        return {n: [cell.replace(",", ".") for cell in row] for n, row in apart.items()}
    return {n: _split(line) for n, line in lines.items()}


def _counts(column: list[str]) -> bool:
    """Whether it numbers the rows."""
    return all(map(NUMBER.fullmatch, column)) and any(
        [float(cell) for cell in column] == list(range(start, start + len(column))) for start in (0, 1)
    )


def _angle_column(rows: Rows, title: str, name: str) -> Rows:
    """The angles' column if the rows are a table. A list that is wrapped over lines stays whole."""
    widths = [len(row) for row in rows.values()]
    flat = [cell for row in rows.values() for cell in row]
    if max(widths) == 1 and ROW_NUMBERS.match(title) and _counts(flat):
        raise InputError(f"{name} only numbers its rows; fill a column headed 'angle'")
    if len(rows) == 1 or max(widths) == 1 or not all(widths):
        return rows
    if all(map(NUMBER.fullmatch, flat)):
        with np.errstate(all="ignore"):
            steps = np.diff(np.array(flat, float))
        if (steps > 0).all() or (steps < 0).all():
            return rows
    usual = mode(widths)
    if odd := next((n for n, row in rows.items() if len(row) != usual), None):
        if not all(map(NUMBER.fullmatch, flat)) or (usual > 2 and len(set(widths[:-1])) == 1):
            return rows
        raise InputError(f"line {odd} of {name} is {len(rows[odd])} wide and the rest {usual}; give one angle a line")
    columns = [list(column) for column in zip(*rows.values(), strict=True)]
    headings = [cell for cell in re.split(FIELD if FIELD.search(title) else r"\s+", title) if cell.strip()]
    first = len(columns) - len(headings)  # a table's index often has no heading
    chosen = [first + n for n, heading in enumerate(headings) if HEADING.search(heading)] if first in (0, 1) else []
    if len(chosen) != 1:
        chosen = [n for n, cells in enumerate(columns) if any(map(NUMBER.fullmatch, cells)) and len(set(cells)) > 1]
        chosen = chosen[1:] if len(chosen) > 1 and _counts(columns[chosen[0]]) else chosen
    if len(chosen) != 1:
        raise InputError(f"{name} has {len(columns)} columns; head one of them 'angle', or give one angle a line")
    return {n: [row[chosen[0]]] for n, row in rows.items()}
