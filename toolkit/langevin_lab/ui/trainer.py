"""The prior trainer: watch SAPG learn a regulariser from noisy measurements, then use it on another operator."""

import io
from collections.abc import Mapping
from typing import Any, ClassVar

from panel import ui

from langevin_lab.errors import InputError
from langevin_lab.io.tensors import AnyPrior
from langevin_lab.jobs import JOBS, Job, Jobs
from langevin_lab.ui import text, wording
from langevin_lab.ui.address import Address
from langevin_lab.ui.allowed import DEFAULTS
from langevin_lab.ui.course import SETS, Course, plan
from langevin_lab.ui.form import Form
from langevin_lab.ui.lesson import Learned, lesson
from langevin_lab.ui.lesson_plots import LessonPlots
from langevin_lab.ui.live import LiveApp, button, progress
from langevin_lab.ui.takeaway import download
from langevin_lab.ui.transfer import MEASURING, Transfer

READY = "Ready. Press Run to learn a prior from the noisy measurements alone."


class CourseForm(Form):
    names = ("size", *MEASURING, "iterations", "seed")
    defaults: ClassVar = DEFAULTS | {
        "image": "colour",
        "size": 96,
        "operator": "blur",
        "method": "ridge-map",
        "iterations": 1000,
    }
    helps: ClassVar = {
        "image": "Tiles of these are measured; training sees only the measurements.",
        "size": "The held-out image's longer side. Tiles have half of it.",
        "iterations": "Steps of training.",
        "seed": "Seeds the noise, masks and chains.",
    }

    def _offer(self, query: Mapping[str, str], operator: str) -> None:
        if query.get("image", "colour") not in SETS:
            raise InputError(f"image is {query['image']!r}; give one of {', '.join(SETS)}")
        super()._offer(query, operator)


class Trainer(LiveApp):
    """The whole app. In a notebook, `Trainer(operator="denoise", photons=60)` starts from those settings."""

    title = "Prior trainer"

    def __init__(self, jobs: Jobs = JOBS, **settings: Any) -> None:
        super().__init__()
        self._jobs, self._address = jobs, Address(("image", *CourseForm.names, "training"))
        images = {chosen.label: name for name, chosen in SETS.items()}
        self.form = CourseForm(self._settings_changed, ui.Column(sizing_mode="stretch_width"), images)
        self.plots, self.transfer = LessonPlots(), Transfer(jobs, self.refresh)
        self._course: Course | None = None  # of the form's settings
        self._key = ""  # the job's id, so that a job which the server drops is freed
        self._drawn: tuple[Any, ...] = ()
        self._build()
        self._restore({name: str(value) for name, value in settings.items()} | self._address.read())
        self._keep_fresh()

    @property
    def job(self) -> Job[Learned] | None:
        job = self._jobs.get(self._key)
        return job if job and isinstance(job.about, Course) else None

    @property
    def prior(self) -> AnyPrior | None:
        """What has been learned, while training is paused or once it has ended."""
        job = self.job
        return job.snapshot.prior if job and job.snapshot and job.state != "running" else None

    def run(self) -> None:
        if self.job and self.job.active:
            return
        try:
            self._jobs.submit(job := lesson(self.form.image, self.form.settings()))
        except InputError as error:
            self._complain(error)
        else:
            self._key, self._complaint = job.id, ""
            self._write_address()
            self.refresh()

    def pause(self) -> None:
        """Pause, or resume what is paused."""
        if job := self.job:
            job.resume() if job.state == "paused" else job.pause()

    def stop(self) -> None:
        if job := self.job:
            job.stop()

    def refresh(self) -> None:
        job = self.job
        state, snapshot = (job.state, job.poll()) if job else (None, None)
        course = job.about if job and (job.active or not self._moved_on(job)) else self._course
        place = self._jobs.ahead_of(job) if job and state == "queued" else None
        now = (state, snapshot, course, course and course.held_out.tv, place, self._complaint, self.transfer.state)
        if now == self._drawn:
            return
        self._drawn = now
        with self._redrawing((state, bool(snapshot))):
            self._draw_words(job, snapshot, place)
            if course:
                self.plots.show(course, snapshot if job and course is job.about else None)
            self.transfer.show(job.about if job else None, self.prior)

    def _moved_on(self, job: Job[Learned]) -> bool:
        """Whether the form now describes other measurements. The job's prior can still be downloaded and applied."""
        return self._course is not None and self._course.problem != job.about.problem

    def _build(self) -> None:
        actions = {"Run": self.run, "Pause": self.pause, "Stop": self.stop}
        self.buttons = {label: button(label, action, main=label == "Run") for label, action in actions.items()}
        self.status, self.alerts = text.Text(height=44), text.Text()
        self.download = download("Download prior", "prior.safetensors", self._file)
        top = ui.Row(
            *self.buttons.values(), self.status, self.download, margin=(2, 0, 0, 6), sizing_mode="stretch_width"
        )
        plots = ui.Bokeh(self.plots.layout, margin=(0, 6))
        self.sidebar = self.form.view
        self.main = ui.Column(top, self.alerts, plots, self.transfer.view, self._address, sizing_mode="stretch_width")

    def _file(self) -> io.BytesIO:
        return io.BytesIO(prior.to_bytes() if (prior := self.prior) else b"")

    def _restore(self, query: dict[str, str]) -> None:
        self._key, refusal = query.get("training", ""), ""
        try:
            self.form.fill(query)
        except InputError as error:
            refusal = wording.unused(error)
        if self._key and not self.job:
            refusal = refusal or "The training in the address is no longer on the server. Press Run to repeat it."
        self._read_form()
        self._complaint = refusal or self._complaint
        self._write_address()
        self.refresh()

    def _read_form(self) -> None:
        try:
            self._course, _, held_out = plan(self.form.image, self.form.settings())
        except InputError as error:
            self._complaint = wording.refusal(error)
        else:
            self._complaint = ""
            self.form.hint("snr", held_out.origin.get("snr"))

    def _settings_changed(self) -> None:
        self._read_form()
        self._write_address()
        self.refresh()

    def _write_address(self) -> None:
        self._address.write(self.form.query() | {"training": self._key if self.job else ""})

    def _draw_words(self, job: Job[Learned] | None, snapshot: Learned | None, place: int | None) -> None:
        if job and snapshot:
            self.status.html = progress(job.state, snapshot, _scores(snapshot))
        else:
            self.status.html = text.progress(wording.before_first_step(job.state, place) if job else READY, 0, "")
        troubles = wording.troubles(job.error, snapshot) if job else []
        self.alerts.html = text.alerts(filter(None, [self._complaint, *troubles]))
        busy = bool(job and job.active)
        for label, control in self.buttons.items():
            control.disabled = busy == (label == "Run")
        self.buttons["Pause"].label = "Resume" if job and job.state == "paused" else "Pause"
        self.download.disabled = self.prior is None


def _scores(snapshot: Learned) -> str:
    parts = [wording.fact(snapshot, name, name + " {:.2f}") for name in ("fit", "balance")]
    return " · ".join(filter(None, [*parts, wording.number("held-out PSNR {:.2f} dB", snapshot.last("psnr"))]))
