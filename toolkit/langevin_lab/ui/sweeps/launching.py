"""Sweeps that a browser starts: what they may hold, where they go, and the thread that runs them."""

import hashlib
import logging
import threading
from contextlib import suppress
from pathlib import Path

from langevin_lab.errors import InputError
from langevin_lab.io.files import write
from langevin_lab.io.images import BUILT_IN
from langevin_lab.registry import METHODS, SAMPLERS
from langevin_lab.sweep import grids
from langevin_lab.sweep.runner import Sweep
from langevin_lab.ui.allowed import LIMITS, OFFERED

log = logging.getLogger(__name__)
MAX_CELLS = 500
MAX_CHARACTERS = 10_000
HOME = "sweeps"  # inside the browser's folder
_ELSEWHERE = "use `langevin-lab sweep`, and open its folder here"


def planned(text: str) -> Sweep:
    """The sweep that a visitor typed. No file is looked at until it is known to name none."""
    if len(text) > MAX_CHARACTERS:
        raise InputError(f"the sweep has more than {MAX_CHARACTERS:,} characters; {_ELSEWHERE}")
    spec = grids.parse(text, "the sweep")
    for grid in grids.grids(spec):
        _check(grid)
    return Sweep(spec, base=Path(__file__).parent, limit=MAX_CELLS)  # where no file has a built-in image's name


def _check(grid: grids.Grid) -> None:
    if others := grid.keys() - {*OFFERED, "image"}:
        raise InputError(f"{min(others)} cannot be given in a browser; {_ELSEWHERE}")
    for name, known in (("image", BUILT_IN), ("method", SAMPLERS | METHODS)):
        for value in grid.get(name, []):
            if value.lower() not in known:
                raise InputError(f"{name} is {value!r}; give one of {', '.join(known)}, or {_ELSEWHERE}")
    if None in grid.get("size", [None]):
        raise InputError(f"there is no size; add a line such as size = 64, up to {LIMITS['size']}")
    for name, limit in LIMITS.items():
        if (most := max(value or 0 for value in grid.get(name, [0]))) > limit:
            raise InputError(f"{name} is {most:,}, and a browser may give at most {limit:,}; for more, {_ELSEWHERE}")


class Launcher:
    """Runs one sweep at a time, since a sweep takes every core. It outlives the page that started it."""

    def __init__(self, workers: int | None = None) -> None:
        self.out: Path | None = None  # of the latest sweep
        self.error = ""
        self._workers, self._lock, self._stop = workers, threading.Lock(), threading.Event()

    @property
    def busy(self) -> bool:
        return self._lock.locked()

    @property
    def stopping(self) -> bool:
        return self.busy and self._stop.is_set()

    def start(self, text: str, root: Path) -> Path:
        """The folder that the sweep will fill. The same cells always get the same folder, so they carry on."""
        sweep = planned(text)
        out = root / HOME / _name(sweep)
        if not self._lock.acquire(blocking=False):
            raise InputError("a sweep is already running on this server; wait for it, or stop it")
        self.out, self.error = out, ""
        self._stop.clear()
        threading.Thread(target=self._run, args=(sweep, text, out), name="langevin-sweep", daemon=True).start()
        return out

    def stop(self) -> None:
        self._stop.set()

    def _run(self, sweep: Sweep, text: str, out: Path) -> None:
        try:
            if not (out / "sweep.toml").exists():
                write(out / "sweep.toml", text.encode(errors="replace"), overwrite=False)
            _borrow(sweep, out)
            sweep.run(out, workers=self._workers, progress=False, stop=self._stop)
        except InputError as error:
            self.error = str(error)
        except Exception:
            log.exception("The sweep in %s ended early", out)
            self.error = "the sweep ended early; the server's log says why"
        finally:
            self._lock.release()


def _name(sweep: Sweep) -> str:
    words = [word for word in sweep.axes if word != "seed"][:3] or [sweep.cells[0].settings["method"]]
    digest = hashlib.sha256(" ".join(sorted(cell.file for cell in sweep.cells)).encode()).hexdigest()
    return "-".join([*words, digest[:8]])


def _borrow(sweep: Sweep, out: Path) -> None:
    """Link the cells that an earlier launch has run, so that an edited sweep runs only its new ones."""
    wanted = {cell.file for cell in sweep.cells}
    for earlier in out.parent.glob("*/*.nc"):
        if earlier.name in wanted:
            with suppress(OSError):  # it is there already, or else it is run again
                (out / earlier.name).hardlink_to(earlier)


LAUNCHER = Launcher()
