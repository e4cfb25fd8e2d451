"""A volume's folder: a result file a slice, `volume.tif`, and `volume.json`, which lists the slices in order."""

import json
from collections.abc import Iterable, Iterator
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any, Self

import numpy as np

from langevin_lab.errors import InputError
from langevin_lab.io import netcdf
from langevin_lab.io.export import pick, write_array
from langevin_lab.io.files import PathLike, check_version, reading, write

FORMAT_VERSION = 1
INDEX, VOLUME = "volume.json", "volume.tif"
SHOWN_FACTS = ("job", "status", "advice", "pixel_size", "length_unit", "slice_spacing")


@dataclass
class Index:
    source: str
    given: dict[str, Any]  # the settings
    job: str  # a digest of what shapes the answer; each result made for it holds the same
    slices: list[str]
    replacing: bool = False  # a pass with `overwrite` has not reached every slice yet
    assembled: bool = False  # `volume.tif` holds every finished slice
    faults: dict[str, str] = field(default_factory=dict)

    @classmethod
    def read(cls, out: Path) -> Self:
        if not (out / INDEX).exists():
            raise InputError(f"{out} holds no {INDEX}; give a result file, or a folder that reconstruct wrote")
        with reading(out / INDEX, "a volume's index") as file:
            values = json.loads(file.read_bytes())
            check_version(INDEX, values.pop("format_version"), FORMAT_VERSION)
            index = cls(**values)
            if any(Path(name).name != name for name in index.slices) or (type(index.source), type(index.given)) != (
                str,
                dict,
            ):
                raise ValueError("it is not laid out as one")
        return index

    def write(self, out: Path) -> None:
        content = json.dumps({"format_version": FORMAT_VERSION, **asdict(self)}, indent=1)
        write(out / INDEX, content.encode(), overwrite=True)


def result_path(out: Path, name: str) -> Path:
    return out / f"{name}.nc"


def peek(path: Path, variables: Iterable[str] = ()) -> netcdf.Contents | None:
    """The few facts that a pass needs, and these variables. None unless a whole file is there."""
    try:
        return netcdf.read(path, variables, SHOWN_FACTS)
    except (OSError, KeyError, ValueError):
        return None


def assemble(out: Path, index: Index, target: PathLike, variable: str = "estimate", *, overwrite: bool) -> list[str]:
    """Stack a variable of the slices, one in memory at a time. Returns those that are unfinished, and so are NaN."""
    name, missing = variable.strip().lower().replace("-", "_"), []

    def finished(slice_name: str) -> netcdf.Contents | None:
        found = peek(result_path(out, slice_name), [name])
        return (
            found if found and (found.attrs.get("job"), found.attrs.get("status")) == (index.job, "finished") else None
        )

    first = next((each for each in index.slices if finished(each)), None)
    if first is None:
        raise InputError(f"no slice in {out} is finished; go on with `langevin-lab resume {out}`")
    contents = netcdf.read(result_path(out, first), None, SHOWN_FACTS)
    like = pick(contents.variables, variable)

    def planes() -> Iterator[np.ndarray]:
        for each in index.slices:
            found = finished(each)
            if found is None or name not in found.variables:
                missing.append(each)
                yield np.full(like.values.shape, np.nan, np.float32)
            elif (plane := found.variables[name].values).shape == like.values.shape:
                yield plane.astype(np.float32, copy=False)
            else:
                raise InputError(f"{name} has other shapes in {first} and {each}, so they make no volume; export each")

    shape, axes = (len(index.slices), *like.values.shape), ("slice", *like.dims)
    write_array(target, planes(), shape, axes, contents.attrs, overwrite=overwrite)
    return missing
