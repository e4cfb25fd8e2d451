"""Where a large photograph is cut, how its tiles are weighted, and a survey that looks at a few windows of it."""

import itertools
import math
from collections.abc import Callable
from dataclasses import replace

import torch
from torch import Tensor
from torch.nn.functional import avg_pool2d

from langevin_lab.errors import InputError
from langevin_lab.methods.borders import mended
from langevin_lab.noise import Uneven
from langevin_lab.operators import Blur, Inpaint, Operator
from langevin_lab.problem import Data

WHOLE_VALUES = 3 * 512**2  # pixels times channels; an image up to this size is solved whole
GREY_SIDE, COLOUR_SIDE = 512, 384
RIM, BLEND = 8, 24  # pixels at a cut: those that count for nothing, and those that fade into the neighbour's
LEAST_MEASURED = 0.02  # of a tile's pixels; a hole is filled from its edges, so a tile must reach them
SURVEY_SIDE = 160

type Window = tuple[slice, slice, slice]


class Tiling:
    """Overlapping windows of one shape. Their weights add up to 1 at every pixel."""

    def __init__(self, whole: tuple[int, int], side: int, rim: int) -> None:
        (rows, self._down), (columns, self._across) = (_spans(length, side, rim) for length in whole)
        self.shape = (self._down.shape[1], self._across.shape[1])
        self.windows: list[Window] = [(slice(None), *pair) for pair in itertools.product(rows, columns)]

    def weights(self, index: int) -> Tensor:
        row, column = divmod(index, len(self._across))
        return self._down[row].outer(self._across[column])


def plan(data: Data, side: int | None) -> Tiling | None:
    """None if the image is solved whole. `side` is the user's choice, and 0 for no tiles."""
    whole, operator = data.operator.shape, data.operator
    if side == 0 or (side is None and math.prod(data.shape) <= WHOLE_VALUES):
        return None
    if not isinstance(operator, Inpaint) and operator.tile(whole) is None and not isinstance(operator, Blur):
        if side is None:
            return None
        raise InputError("only blur, denoise and inpaint can be cut into tiles; leave tile out")
    # A pixel's blur reaches past a cut, and what is lost there is felt for a few more reaches of the PSF.
    rim = RIM + (3 * max(operator.margins) if isinstance(operator, Blur) else 0)
    side = max(side or (GREY_SIDE if len(data.y) == 1 else COLOUR_SIDE), 2 * (2 * rim + BLEND))
    while side < max(whole):
        tiling = Tiling(whole, side, rim)
        if all(_is_measured(data, window) for window in tiling.windows):
            return tiling
        side = side * 3 // 2
    return None


def cut(data: Data, window: Window) -> Data:
    y = data.y[window].contiguous()
    part = replace(data, operator=_operator_in(data.operator, window, (y.shape[1], y.shape[2])), y=y)
    if data.pattern is not None:
        part = replace(part, pattern=data.pattern[window].contiguous())
    if isinstance(data.noise, Uneven):
        part = part.with_sigma(data.sigma)
    (_, down, across), (rows, columns) = window, data.operator.shape
    return mended(part, (down.start > 0, down.stop < rows, across.start > 0, across.stop < columns))


def survey_windows(data: Data, survey: Callable[[Data], Data]) -> Data:
    """One scale and one noise level for all tiles, or their strength of smoothing would differ at the cuts."""
    least = 4 * max(data.operator.margins) if isinstance(data.operator, Blur) else 0
    windows = _telling_windows(data, max(SURVEY_SIDE, least))
    seen = [survey(part) for window in windows if _is_measured(data, window) and (part := cut(data, window)).rms]
    if not seen:
        return survey(data)
    typical = sorted(seen, key=lambda part: part.sigma * part.unit)[len(seen) // 2]
    unit = max(part.unit for part in seen)
    scaled, typical = data.scaled(1 / unit), typical.scaled(typical.unit / unit)
    whole = replace(scaled, nonnegative=all(part.nonnegative for part in seen), estimated=typical.estimated)
    if data.noise is not None or typical.noise is None:
        return whole
    return whole.with_sigma(typical.sigma) if isinstance(typical.noise, Uneven) else replace(whole, noise=typical.noise)


def _telling_windows(data: Data, side: int) -> list[Window]:
    """Around the brightest and the darkest spot, and five more that are spread over the image."""
    whole = data.operator.shape
    coarse = avg_pool2d(data.y, 4, ceil_mode=True)
    spots = [divmod(int(index), coarse.shape[2]) for index in (coarse.amax(0).argmax(), coarse.amin(0).argmin())]
    centres = [(4 * row, 4 * column) for row, column in spots]
    centres += [(round(whole[0] * (n + 0.5) / 5), round(whole[1] * ((2 * n + 1) % 5 + 0.5) / 5)) for n in range(5)]
    corners = (
        [max(min(at - side // 2, n - side), 0) for at, n in zip(centre, whole, strict=True)] for centre in centres
    )
    return [(slice(None), slice(row, row + side), slice(column, column + side)) for row, column in corners]


def _is_measured(data: Data, window: Window) -> bool:
    return data.operator.observed is None or bool(data.operator.observed[window[1:]].mean() >= LEAST_MEASURED)


def _operator_in(operator: Operator, window: Window, shape: tuple[int, int]) -> Operator:
    if isinstance(operator, Inpaint):
        part: Operator | None = Inpaint(shape, mask=operator.observed[window[1:]])
    elif isinstance(operator, Blur):
        part = Blur(shape, psf=operator.psf)
    else:
        part = operator.tile(shape)
    assert part is not None
    return part.to(operator.device)


def _spans(length: int, most: int, rim: int) -> tuple[list[slice], Tensor]:
    """The fewest equal spans that cover `length` and overlap enough, with each one's weights."""
    overlap = 2 * rim + BLEND
    count = max(math.ceil((length - overlap) / (most - overlap)), 1)
    side = math.ceil((length + (count - 1) * overlap) / count)
    spans = [slice(start, start + side) for start in torch.linspace(0, length - side, count).round().long().tolist()]
    rise = ((torch.arange(side) - rim + 0.5) / BLEND).clamp(0, 1)
    rise = (rise * math.pi / 2).sin().square()
    weights, total = torch.ones(count, side), torch.zeros(length)
    weights[1:] *= rise
    weights[:-1] *= rise.flip(0)
    for span, weight in zip(spans, weights, strict=True):
        total[span] += weight
    return spans, weights / torch.stack([total[span] for span in spans])
