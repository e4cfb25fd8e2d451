"""A projector with no ray-by-pixel matrix: a view's spectrum is a line through the image's, found by gridding."""

import math

import torch
from torch import Tensor
from torch.nn.functional import pad

from langevin_lab.operators.ct_geometry import Geometry
from langevin_lab.operators.sparse import LinearMap, Taps

# A Kaiser-Bessel kernel four cells wide, on a grid that is twice as fine as the image needs.
WIDTH, SHARPNESS = 4, 9.0
DEGREE = 6  # of the polynomials that stand for it
GRID_CELLS = 2**20  # in one pass over a batch


def projector(geometry: Geometry) -> LinearMap:
    """From flat images to flat sinograms."""
    return FanGridding(geometry) if geometry.fan else Gridding(geometry)


class Gridding(LinearMap):
    """Parallel beam. It follows Joseph's projector up to a cycle a pixel, so the aliasing is the same too.

    With `interpolating`, the transpose instead interpolates linearly between bins, and divides by their pitch.
    """

    def __init__(self, geometry: Geometry, *, interpolating: bool = False, band: float = 1.0) -> None:
        self.shape, self.views, self.bins = geometry.shape, geometry.views, geometry.bins
        # Views repeat with this period, which keeps the image's next copy off the detector.
        reach = (geometry.radius + 2) / geometry.pitch + max(geometry.center, geometry.bins - geometry.center) + 2
        self.length = _fast_length(max(math.ceil(reach), geometry.bins))
        period = self.length * geometry.pitch
        frequencies = torch.arange(min(math.ceil(band * period), self.length), dtype=torch.float64) / period
        lines = _Lines(geometry, frequencies)
        self.grid, self.half, self.lines = lines.grid, lines.half, lines.stored()
        self.signs = torch.cat([lines.fold(views)[2] for views in lines.chunks])
        self.taper = _taper(self.shape, self.grid)
        shift = torch.polar(
            (1 + frequencies.sign()) / period, -2 * math.pi * geometry.center * geometry.pitch * frequencies
        )
        self.shift = shift.to(torch.complex64)
        self.blur = _blur(geometry, frequencies.float(), interpolating=interpolating)
        self.batch = max(1, GRID_CELLS // math.prod(self.grid))

    def forward(self, x: Tensor) -> Tensor:
        return torch.cat([self._project(part) for part in x.reshape(-1, *self.shape).split(self.batch)]).flatten(1)

    def transpose(self, y: Tensor) -> Tensor:
        parts = y.reshape(-1, self.views, self.bins).split(self.batch)
        return torch.cat([self._spread(part) for part in parts]).flatten(1)

    def _project(self, x: Tensor) -> Tensor:
        rows = torch.fft.fft(self._centred(x * self.taper, 1))[..., : self.half]
        plane = torch.fft.fft(self._centred(rows.mT, 0)).flatten(1)
        real, imaginary = self.lines.forward(_parts(plane)).view(2, len(x), self.views, -1)
        spectra = torch.complex(real * self.blur, imaginary * self.blur * self.signs) * self.shift
        return torch.fft.ifft(spectra, self.length, norm="forward").real[..., : self.bins]

    def _spread(self, y: Tensor) -> Tensor:
        spectra = torch.fft.fft(y, self.length)[..., : len(self.shift)] * self.shift.conj()
        parts = torch.cat([spectra.real, spectra.imag * self.signs]).mul_(self.blur)
        plane = torch.complex(*self.lines.transpose(parts.flatten(1)).chunk(2))
        rows = self._cropped(torch.fft.ifft(plane.view(len(y), self.half, -1), norm="forward"), 0).mT
        return (self._cropped(torch.fft.ifft(rows, self.grid[1], norm="forward"), 1) * self.taper.conj()).real

    def _centred(self, values: Tensor, axis: int) -> Tensor:
        """Pads the last axis, which is the image's `axis`, so that the rotation axis is in the middle of the grid."""
        before = self.grid[axis] // 2 - self.shape[axis] // 2
        return pad(values, (before, self.grid[axis] - self.shape[axis] - before))

    def _cropped(self, values: Tensor, axis: int) -> Tensor:
        return values.narrow(-1, self.grid[axis] // 2 - self.shape[axis] // 2, self.shape[axis])


class _Lines(Taps):
    """Reads radial lines from the half of a real image's spectrum that is kept, as (column, row).

    Its columns start `WIDTH // 2` before frequency 0, so that the kernel never leaves them.
    """

    def __init__(self, geometry: Geometry, frequencies: Tensor) -> None:
        self.grid = tuple(2 * _fast_length(max(n, 2 * WIDTH)) for n in geometry.shape)
        self.half = self.grid[1] // 2 + WIDTH + 1
        super().__init__(geometry.views, len(frequencies), self.half * self.grid[0])
        self.angles, self.frequencies = geometry.angles[:, None], frequencies
        share = torch.linspace(0, 1, 64, dtype=torch.float64)
        values = _kernel(share[:, None] + WIDTH // 2 - 1 - torch.arange(WIDTH))
        # Centring the image on the grid flips the sign of every other cell.
        flipped = values * (-1) ** torch.arange(WIDTH)
        self.polynomials = torch.linalg.lstsq(torch.linalg.vander(share - 0.5, N=DEGREE + 1), flipped).solution.float()

    def fold(self, views: slice) -> tuple[Tensor, Tensor, Tensor]:
        """Each sample's place in the kept half, in cycles a pixel, and -1 where it is the conjugate of that place."""
        down, across = -self.angles[views].sin() * self.frequencies, self.angles[views].cos() * self.frequencies
        across = across - across.round()
        signs = torch.where(across < 0, -1, 1).to(torch.int8)
        return down * signs, across.abs(), signs

    def taps(self, views: slice) -> tuple[Tensor, Tensor]:
        down, across, _ = self.fold(views)
        (rows, row_weights), (columns, column_weights) = (
            self._near(down * self.grid[0]),
            self._near(across * self.grid[1]),
        )
        indices = ((columns + WIDTH // 2) * self.grid[0])[..., None] + (rows % self.grid[0])[..., None, :]
        return indices, column_weights[..., None] * row_weights[..., None, :]

    def _near(self, position: Tensor) -> tuple[Tensor, Tensor]:
        below = position.floor()
        first, share = below.int() - (WIDTH // 2 - 1), (position - below - 0.5).float()
        powers = [(1 - 2 * (first & 1)).float()]
        for _ in range(DEGREE):
            powers.append(powers[-1] * share)
        cells = first[..., None] + torch.arange(WIDTH, dtype=torch.int32, device=first.device)
        return cells, torch.tensordot(torch.stack(powers), self.polynomials, ([0], [0]))


def _parts(values: Tensor) -> Tensor:
    """A batch's real parts, then its imaginary ones."""
    return torch.view_as_real(values).movedim(-1, 0).flatten(0, 1)


def _fast_length(least: int) -> int:
    from scipy.fft import next_fast_len  # slow to load

    return next_fast_len(least, real=True)


def _kernel(distance: Tensor) -> Tensor:
    return torch.special.i0(SHARPNESS * (1 - (2 * distance / WIDTH).square()).sqrt()) / math.sinh(SHARPNESS)


def _taper(shape: tuple[int, int], grid: tuple[int, ...]) -> Tensor:
    """Undoes the kernel's shading of the image, and moves its spectrum along by the spare columns."""
    down, across = (
        (torch.arange(n, dtype=torch.float64) - n // 2) / cells for n, cells in zip(shape, grid, strict=True)
    )
    roots = ((SHARPNESS**2 - (math.pi * WIDTH * position).square()).sqrt() for position in (down, across))
    rows, columns = (root * math.sinh(SHARPNESS) / (WIDTH * root.sinh()) for root in roots)
    return rows.float()[:, None] * torch.polar(columns, 2 * math.pi * (WIDTH // 2) * (across + 0.5)).to(torch.complex64)


def _blur(geometry: Geometry, frequencies: Tensor, *, interpolating: bool) -> Tensor:
    """The response of the interpolation between pixels, or bins, and of a bin that is wider than a pixel."""
    if interpolating:
        return (frequencies * geometry.pitch).sinc().square()
    steepness = geometry.angles.cos().abs().maximum(geometry.angles.sin().abs()).float()
    aperture = frequencies * geometry.pitch
    return (
        (steepness[:, None] * frequencies).sinc().square() * aperture.sinc() / (aperture / geometry.rays_a_bin).sinc()
    )


class FanGridding(LinearMap):
    """Fan beam: each ray is interpolated from a finely sampled parallel-beam sinogram."""

    BAND = 0.7  # cycles a pixel

    def __init__(self, geometry: Geometry) -> None:
        rays = geometry.split(geometry.rays_a_bin)
        rebinning = _Rebinning(rays)
        self.parallel, self.rebinning = Gridding(rebinning.parallel, band=self.BAND), rebinning.stored()
        self.rays_a_bin = geometry.rays_a_bin

    def forward(self, x: Tensor) -> Tensor:
        rays = torch.cat([self.rebinning.forward(self.parallel.forward(part)) for part in x.split(self.parallel.batch)])
        return rays.view(len(x), -1, self.rays_a_bin).mean(-1)

    def transpose(self, y: Tensor) -> Tensor:
        parts = (y[..., None].expand(-1, -1, self.rays_a_bin) / self.rays_a_bin).flatten(1).split(self.parallel.batch)
        return torch.cat([self.parallel.transpose(self.rebinning.transpose(part)) for part in parts])


class _Rebinning(Taps):
    """Cubic interpolation in angle and offset. Only the parallel views that some ray needs are kept."""

    PITCH = 0.5  # pixels

    def __init__(self, fan: Geometry) -> None:
        self.count = math.ceil(math.pi * fan.radius)  # views in a half turn: a pixel apart at the image's corners
        step = math.pi / self.count
        self.angles, self.tilts = fan.angles[:, None] / step, fan.tilts / step
        offsets = (fan.offsets * fan.tilts.cos()).clamp(-fan.radius - 4, fan.radius + 4) / self.PITCH
        self.middle = math.ceil(offsets.abs().max()) + 2
        self.columns, self.column_weights = _cubic(offsets)
        first, last = (self.angles - self.tilts.max()).floor() - 1, (self.angles - self.tilts.min()).floor() + 2
        needed = ((torch.arange(self.count) - first) % self.count <= last - first).any(0)
        self.rows = (needed.cumsum(0) - 1).int()
        self.parallel = Geometry(
            fan.shape, needed.nonzero()[:, 0].double() * step, 2 * self.middle + 1, self.middle, self.PITCH
        )
        super().__init__(fan.views, fan.bins, self.parallel.views * self.parallel.bins)

    def taps(self, views: slice) -> tuple[Tensor, Tensor]:
        rows, weights = _cubic((self.angles[views] - self.tilts) % (2 * self.count))
        mirror = 1 - 2 * (rows // self.count & 1)  # half a turn on, a view is seen from behind
        starts = self.rows[rows % self.count] * self.parallel.bins + self.middle
        indices = starts[..., None] + mirror[..., None] * self.columns[:, None]
        return indices, weights[..., None] * self.column_weights[:, None]


def _cubic(position: Tensor) -> tuple[Tensor, Tensor]:
    """The four nearest whole numbers, and Keys's weights for them."""
    below = position.floor()
    t = (position - below).float()
    s = 1 - t
    weights = [-0.5 * t * s * s, s + t * s * (1 - 1.5 * t), t + t * s * (1 - 1.5 * s), -0.5 * s * t * t]
    return below.int()[..., None] + torch.arange(-1, 3, dtype=torch.int32, device=t.device), torch.stack(weights, -1)
