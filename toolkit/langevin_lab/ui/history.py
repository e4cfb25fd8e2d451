"""The runs of one page, and their table."""

from collections.abc import Sequence

from langevin_lab.jobs import Jobs
from langevin_lab.ui import text
from langevin_lab.ui.allowed import as_text
from langevin_lab.ui.charts import COLOURS, Series
from langevin_lab.ui.runs import About, RunJob
from langevin_lab.ui.snapshot import Snapshot
from langevin_lab.ui.wording import duration, fact, number

MAX_RUNS = 12
FACTS = {
    "Coverage": ("coverage", "{:.1%}"),
    "R-hat": ("rhat", "{:.2f}"),
    "ESS": ("ess", "{:,.0f}"),
    "Weight decay": ("weight_decay", "{:.2g}"),
}
HEADER = ("Run", "Settings", "Status", "Iterations", "Time", "PSNR", "SSIM", *FACTS)


class History:
    """It holds only ids, so a run that the server drops is freed."""

    def __init__(self, jobs: Jobs, ids: Sequence[str] = ()) -> None:
        self._jobs = jobs
        self._numbers: dict[str, int] = {}
        self.add([job for key in dict.fromkeys(ids) if (job := jobs.get(key)) and isinstance(job.about, About)])

    @property
    def runs(self) -> list[RunJob]:
        return [job for key in self._numbers if (job := self._jobs.get(key))]

    @property
    def active(self) -> list[RunJob]:
        return [job for job in self.runs if job.active]

    @property
    def paused(self) -> bool:
        return any(job.state == "paused" for job in self.runs)

    def add(self, jobs: Sequence[RunJob]) -> None:
        first = max(self._numbers.values(), default=0) + 1
        self._numbers |= {job.id: first + n for n, job in enumerate(jobs)}
        kept = self.runs[-MAX_RUNS:] + self.active
        self._numbers = {key: n for key, n in self._numbers.items() if self._jobs.get(key) in kept}

    def clear(self) -> None:
        self._numbers = {job.id: self._numbers[job.id] for job in self.active}

    def team(self, job: RunJob) -> list[RunJob]:
        """The runs of this one's race, or itself alone."""
        return [other for other in self.runs if other is job or (job.about.race and other.about.race is job.about.race)]

    def label(self, job: RunJob) -> str:
        return f"{self._numbers[job.id]}. {job.about.label}"

    def series(self, job: RunJob, snapshot: Snapshot) -> Series:
        return Series(self.label(job), self._colour(job), snapshot)

    def table(self) -> str:
        if not (runs := self.runs):
            return "<p><small>Each run gets a row here, and stays on the plots for comparison.</small></p>"
        return text.table(HEADER, [(self._colour(job), self._cells(job)) for job in runs])

    def _colour(self, job: RunJob) -> str:
        return COLOURS[(self._numbers[job.id] - 1) % len(COLOURS)]

    def _cells(self, job: RunJob) -> list[str]:
        given = {name: value for name, value in job.about.settings.items() if name != "method"}
        settings = ", ".join(
            str(value) if name in ("image", "measurement") else f"{name} {as_text(value)}"
            for name, value in given.items()
        )
        cells = [self.label(job), settings, job.state]
        if (snapshot := job.snapshot) is None:
            return cells + [""] * (len(HEADER) - len(cells))
        return [
            *cells,
            f"{snapshot.iteration:,}",
            duration(snapshot.last("elapsed")),
            number("{:.2f} dB", snapshot.last("psnr")),
            number("{:.3f}", None if job.active else snapshot.facts.get("final_ssim")),
            *(fact(snapshot, *column) for column in FACTS.values()),
        ]
