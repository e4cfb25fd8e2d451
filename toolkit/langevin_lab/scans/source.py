"""What a scan's file holds, with the settings that add to it: sinograms, flats, darks, angles and distances."""

import math
import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from langevin_lab.errors import InputError
from langevin_lab.io.angles import MAX_ANGLES, Angles, read_angles, stored_angles
from langevin_lab.io.arrays import NAMES, find, matching, open_array, open_file, open_frames, pick
from langevin_lab.io.containers import Contents, as_text
from langevin_lab.io.stored import ALL, MAX_SLICES, Index, Stored, millimetres
from langevin_lab.scans.layout import Order, Slices, arrange, grey, parse_axes
from langevin_lab.scans.views import in_degrees
from langevin_lab.settings import MAX_VIEWS, Settings

MAX_BINS = 16_384
PROJECTION, FLAT, DARK = range(3)  # NXtomo's image keys
FRAME_NAMES = {"flats": r"flats?|whites?|open.?beam|ob", "darks": r"darks?"}  # in a folder, beside the projections
LENGTHS: dict[str, list[tuple[tuple[str, ...], bool]]] = {  # by name, and whether a number with no unit is in mm
    "bin_width": [
        (("pixelSizePost", "bin_width"), True),
        (("actual_pixel_size_x", "x_actual_pixel_size", "objective/resolution"), False),
        (("x_pixel_size", "pixel_size_x", "pixel_size"), False),
        (("parameters/pixelSize",), True),
    ],
    "source_distance": [(("distanceSourceOrigin", "source_distance", "source_origin"), True)],
    "detector_distance": [(("distanceOriginDetector", "detector_distance", "origin_detector"), True)],
    "span": [(("distanceSourceDetector",), True)],
}


def is_scan(contents: Contents) -> bool:
    return bool(matching(contents, (*NAMES["angles"], *NAMES["flats"], "exchange/data", "sinogram", "sino")))


class Source:
    """Opening it reads the file's description, and at most a few slices."""

    def __init__(self, path: Path, files: Sequence[Path], settings: Settings, views: int | None) -> None:
        """`files` are those of a folder. `views` is their number, if the user gave it."""
        self.name, self.settings = path.name, settings
        self.contents: Contents = {}
        self.frames: dict[str, Stored] = {}
        self.key, self.files = "", list(files)
        stored = self._open_folder(path) if path.is_dir() else self._open_file(path)
        angles = self._angles()
        stored, angles = self._sort_frames(stored, angles)
        self.frames |= {role: open_array(file, role, axes=1) for role, file in settings.given(FRAME_NAMES).items()}
        if stored.dtype.kind == "c" or stored.ndim > 3:
            raise InputError(
                f"{self.name} holds {stored.dtype} of shape {stored.shape}; give a real sinogram, or a stack of them"
            )
        self.order = self._order(stored, angles, views)
        self.slices = Slices(stored, self.order)
        self._check_limits()
        self.angles = None if angles is None else in_degrees(angles, settings.angle_unit, self._angles_name)
        self.lengths = self._lengths(stored)

    def frame(self, role: str, index: int) -> np.ndarray | None:
        """The mean flat or dark of one slice. The highest and lowest tenths are left out, for stray hits."""
        if (stored := self.frames.get(role)) is None:
            return None
        shape, count, bins = stored.shape, self.slices.count, self.slices.bins
        if stored.notes.get("elsewhere") or stored.dtype.kind not in "biuf":
            raise InputError(f"the {role} in {stored.path.name} are not numbers in that file; give them with --{role}")
        if stored.ndim == 3 and shape[1:] in ((count, bins), (1, bins)):
            rows = stored.read(ALL, index if shape[1] > 1 else 0)
        elif (stored.ndim == 3 and (shape[0], shape[2]) == (count, bins)) or shape == (count, bins):
            rows = stored.read(index)
        elif shape[-1:] == (bins,) and (math.prod(shape) == bins or (stored.ndim == 2 and count == 1)):
            rows = stored.read()
        elif stored.ndim == 2 and shape[0] == bins and count == 1:
            rows = stored.read().T
        else:
            wanted = f"{count} rows of {bins} bins" if count > 1 else f"{bins} bins"
            raise InputError(f"the {role} have shape {shape}, but the scan has {wanted}; give frames of that size")
        rows = np.sort(rows.reshape(-1, bins).astype(np.float64), axis=0)
        with np.errstate(all="ignore"):
            return rows[len(rows) // 10 : len(rows) - len(rows) // 10].mean(0)

    def number(self, names: Sequence[str]) -> float | None:
        stored = find(self.contents, names, self.key)
        if stored is None or stored.dtype.kind not in "iuf" or math.prod(stored.shape) != 1:
            return None
        return value if math.isfinite(value := float(stored.read().item())) else None

    def _open_file(self, path: Path) -> Stored:
        self.contents = open_file(path)
        self.key = pick(self.contents, path, "measurement", self.settings.array)
        found = {role: find(self.contents, NAMES[role], self.key) for role in FRAME_NAMES}
        self.frames = {role: item for role, item in found.items() if item is not None and 0 not in item.shape}
        return self.contents[self.key]

    def _open_folder(self, path: Path) -> Stored:
        for role, pattern in FRAME_NAMES.items():
            own = [
                file for file in self.files if re.search(rf"(?<![a-z])({pattern})(field)?(?![a-z])", file.stem.lower())
            ]
            if 0 < len(own) < len(self.files):
                self.frames[role] = open_frames(path, own, role)
                self.files = sorted(set(self.files) - set(own), key=self.files.index)
        return open_frames(path, self.files, "measurement")

    @property
    def _angles_name(self) -> str:
        return Path(self.settings.angles or self.name).name

    def _angles(self) -> Angles | None:
        if self.settings.angles is not None:
            if self.settings.angle_range is not None:
                raise InputError("both angles and angle_range are given; give only one of them")
            return read_angles(self.settings.angles)
        stored = find(self.contents, NAMES["angles"], self.key)
        return None if stored is None or self.settings.angle_range is not None else stored_angles(stored)

    def _sort_frames(self, stored: Stored, angles: Angles | None) -> tuple[Stored, Angles | None]:
        """NXtomo keeps projections, flats and darks in one array, and says which each frame is."""
        keys = find(self.contents, ("image_key_control", "image_key"), self.key)
        if keys is None:
            stated = parse_axes(self.settings.axes or stored.notes.get("axes", ""), stored.ndim)
            return (stored if stated else grey(stored.squeezed()).squeezed()), angles
        if stored.ndim != 3 or keys.shape != stored.shape[:1] or keys.shape[0] > MAX_ANGLES:
            raise InputError(
                f"{self.name} has image keys of shape {keys.shape} for frames of shape {stored.shape}; match them"
            )
        kinds = keys.read()
        if not (kinds == PROJECTION).any():
            raise InputError(f"{self.name} marks no frame as a projection; give those frames the image key 0")
        self.frames |= {
            role: _some(stored, kinds == key) for role, key in (("flats", FLAT), ("darks", DARK)) if key in kinds
        }
        if angles is not None and len(angles[0]) == len(kinds):
            angles = angles[0][kinds == PROJECTION], angles[1]
        return replace(_some(stored, kinds == PROJECTION), notes={"axes": "view,slice,bin"}), angles

    def _order(self, stored: Stored, angles: Angles | None, views: int | None) -> Order:
        count = views if angles is None else len(angles[0])
        order = parse_axes(self.settings.axes or stored.notes.get("axes", ""), stored.ndim)
        if order is None and self.settings.axes:
            example = "view,bin" if stored.ndim == 2 else "view,slice,bin"
            raise InputError(
                f"axes is {self.settings.axes!r}, but {self.name} has shape {stored.shape}; name each axis, "
                f"as in {example}"
            )
        if (
            order is None
            and self.key.endswith("exchange/data")
            and stored.ndim == 3
            and count in (None, stored.shape[0])
        ):
            order = ("view", "slice", "bin")
        raw = bool(self.frames)
        order = order or arrange(stored, count, raw=raw) or arrange(stored, None, raw=raw)
        assert order is not None
        found = stored.shape[order.index("view")]
        if angles is not None and found != count:
            raise InputError(
                f"{self.name} has {found:,} views, in shape {stored.shape}, but {self._angles_name} lists {count:,} "
                "angles; give one angle a view"
            )
        if views not in (None, found):
            raise InputError(
                f"{self.name} has {found:,} views, but {views:,} are given; match them, or thin them with --every"
            )
        return order

    def _check_limits(self) -> None:
        slices = self.slices
        for count, what, least, most in (
            (slices.views, "views", 1, MAX_VIEWS),
            (slices.bins, "bins", 4, MAX_BINS),
            (slices.count, "slices", 1, MAX_SLICES),
        ):
            if not least <= count <= most:
                raise InputError(f"{self.name} has {count:,} {what}, outside the limits; give {least} to {most:,}")

    def _lengths(self, stored: Stored) -> dict[str, float]:
        """In mm: `bin_width`, and for a fan beam `source_distance` and `detector_distance`."""
        found = {name: value for name in LENGTHS if (value := self._length(name)) is not None}
        if "pixel_size" in stored.notes:
            found.setdefault("bin_width", stored.notes["pixel_size"])
        if (span := found.pop("span", None)) and "source_distance" in found:
            found["detector_distance"] = span - found["source_distance"]
        if "source_distance" not in found and self.settings.source_distance is None:
            found.pop("detector_distance", None)  # of a parallel beam, it changes nothing
        found |= self.settings.given(("bin_width", "source_distance", "detector_distance"))
        if found.keys() - {"bin_width"} and (missing := LENGTHS.keys() - found.keys() - {"span"}):
            options = " and ".join(f"--{name.replace('_', '-')}" for name in sorted(missing))
            raise InputError(f"a fan beam needs its detector's pitch and both distances, in mm; give {options}")
        return found

    def _length(self, name: str) -> float | None:
        for names, plain in LENGTHS[name]:
            stored, value = find(self.contents, names, self.key), self.number(names)
            if stored is None or value is None or value < 0 or (value == 0 and name != "detector_distance"):
                continue
            shared = find(self.contents, ("distanceUnit", "length_unit"), self.key)
            unit = stored.notes.get("units", stored.notes.get("unit")) or (shared and as_text(shared.read()))
            if unit and (scale := millimetres(unit)):
                return value * scale
            if plain and unit:
                raise InputError(f"{self.name} gives its lengths in {unit[:20]!r}; give m, cm, mm, um or nm")
            if plain:
                return value
        return None


def _some(stored: Stored, wanted: np.ndarray) -> Stored:
    """The frames of a stack that are marked."""

    runs = np.flatnonzero(np.diff(wanted, prepend=False, append=False)).reshape(-1, 2).tolist()

    def fetch(index: Index) -> np.ndarray:
        return np.concatenate([stored.read(slice(*run), *index[1:]) for run in runs])[index[0]]

    return replace(stored, shape=(int(wanted.sum()), *stored.shape[1:]), fetch=fetch)
