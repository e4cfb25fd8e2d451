"""A sweep's folder: a result file a cell, `summary.csv` for people, and `sweep.json` for `load_sweep`."""

import csv
import io
import json
import math
import re
import threading
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from langevin_lab.errors import InputError
from langevin_lab.io import netcdf
from langevin_lab.io.files import check_output, check_version, write
from langevin_lab.settings import GROUPS
from langevin_lab.sweep.cells import DEFAULTS

FORMAT_VERSION = 1
INDEX, SUMMARY, LOCK = "sweep.json", "summary.csv", ".sweep.lock"
PULSE_SECONDS = 10  # a running sweep rewrites its index at least this often, so that readers can tell that it lives
ENDED = ("finished", "diverged")  # statuses that have a result file
SCORES = {  # column: the result's attribute
    "psnr": "final_psnr",
    "ssim": "final_ssim",
    "seconds": "seconds",
    "coverage": "coverage",
    "ess_per_second": "ess_per_second",
    "ess": "ess",
    "rhat": "rhat",
    "sharpness": "sharpness",
    "noise_sigma": "noise_sigma",
    "weight_decay_used": "weight_decay",
    "iterations_used": "iterations",
}

type Row = dict[str, Any]  # a cell's settings, `file`, `status`, and any scores or `message`


def outcome(attributes: Mapping[str, Any]) -> Row:
    """A result's part of its row."""
    found = dict(attributes)
    if "ess" in found and found["seconds"]:
        found["ess_per_second"] = found["ess"] / found["seconds"]
    numbers = {column: float(found[name]) for column, name in SCORES.items() if name in found}
    row: Row = {column: value for column, value in numbers.items() if not math.isnan(value)}
    return row | {"status": str(found["status"]), "message": str(found.get("advice", ""))}


def stored_outcome(path: Path) -> Row | None:
    """None unless a whole result is there."""
    if not path.exists():
        return None
    try:
        row = outcome(netcdf.read(path, (), (*SCORES.values(), "status", "advice")).attrs)
    except (OSError, KeyError, ValueError):
        return None
    return row if row["status"] in ENDED else None


def columns(rows: Sequence[Row], axes: Sequence[str]) -> list[str]:
    """What differs between the cells comes first."""
    sources = [name for name in ("image", "measurement") if any(name in row for row in rows)]
    unused = ("minutes", *(() if "measurement" in sources else GROUPS["Scan"]))
    rest = (name for name in DEFAULTS if name not in unused)
    return list(dict.fromkeys([*sources, "method", *axes, "status", *SCORES, *rest, "file", "message"]))


def to_csv(rows: Sequence[Row], axes: Sequence[str]) -> bytes:
    names, text = columns(rows, axes), io.StringIO()
    writer = csv.writer(text)
    writer.writerow(["cell", *names])
    writer.writerows([number, *(_field(row.get(name)) for name in names)] for number, row in enumerate(rows))
    return text.getvalue().encode("utf-8-sig", errors="replace")  # without the mark, Excel misreads accents


_FORMULA = re.compile(r"(^|[;\t\r\n])(?=[\s\"]*[=+\-@])")  # some locales split a field at its semicolons
_NUMBER_OR_DATE = re.compile(r"\s*\.?\d[\d\s.,:/%eE+-]*")


def _field(value: Any) -> Any:
    """An apostrophe keeps a spreadsheet from running a text, or from turning it into a number or a date."""
    if isinstance(value, float):
        return repr(value).removesuffix(".0")
    if not isinstance(value, str):
        return value
    return f"'{value}" if _NUMBER_OR_DATE.fullmatch(value) else _FORMULA.sub(r"\1'", value)


@contextmanager
def claimed(out: Path, *, overwrite: bool) -> Iterator[None]:
    """Hold the folder, so that no other sweep writes there meanwhile."""
    from filelock import FileLock, Timeout

    if out.exists() and not out.is_dir():
        raise InputError(f"{out} is a file; give a folder")
    ours = _is_index(out / INDEX)
    for name in (INDEX, SUMMARY):
        check_output(out / name, overwrite=overwrite or ours)
    try:
        held = FileLock(out / LOCK).acquire(timeout=0)
    except Timeout:
        raise InputError(f"another sweep is running in {out}; wait for it, or give another folder") from None
    with held:
        yield


def _is_index(path: Path) -> bool:
    try:
        index = json.loads(path.read_bytes())
        version, _ = int(index["format_version"]), index["cells"]
    except (OSError, ValueError, KeyError, TypeError):
        return False
    check_version(path.name, version, FORMAT_VERSION)
    return True


class Publisher:
    """Keeps the two tables up to date from a thread, and spends about a twentieth of the time on it at most."""

    def __init__(self, out: Path, index: Callable[[], dict[str, Any]]) -> None:
        self._out, self._index = out, index
        self.changed, self._closing = threading.Event(), threading.Event()
        self._thread = threading.Thread(target=self._follow, name="langevin-sweep-tables", daemon=True)

    def __enter__(self) -> "Publisher":
        self._write(summary=True)
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._closing.set()
        self.changed.set()
        self._thread.join()
        self._write(summary=True)

    def _follow(self) -> None:
        while True:
            changed = self.changed.wait(PULSE_SECONDS)
            self.changed.clear()
            if self._closing.is_set():
                return
            started = time.thread_time()
            try:
                self._write(summary=changed)
            except InputError:  # such as a spreadsheet that holds the summary open; the last write reports it
                self.changed.set()
            if self._closing.wait(max(20 * (time.thread_time() - started), 0.5)):
                return

    def _write(self, *, summary: bool) -> None:
        index = self._index()
        write(self._out / INDEX, json.dumps({"format_version": FORMAT_VERSION, **index}).encode(), overwrite=True)
        if summary:
            write(self._out / SUMMARY, to_csv(index["cells"], index["axes"]), overwrite=True)
