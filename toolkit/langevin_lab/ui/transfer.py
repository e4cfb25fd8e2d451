"""A learned prior at work on another operator."""

from collections.abc import Callable
from typing import Any, ClassVar

from panel import ui

from langevin_lab.errors import InputError
from langevin_lab.io.tensors import AnyPrior
from langevin_lab.jobs import Jobs
from langevin_lab.settings import GROUPS, NOISE_SETTINGS
from langevin_lab.ui import runs, text, wording
from langevin_lab.ui.allowed import DEFAULTS, OFFERED
from langevin_lab.ui.course import Course
from langevin_lab.ui.form import Form
from langevin_lab.ui.lesson_plots import Restoration
from langevin_lab.ui.live import button
from langevin_lab.ui.request import Request
from langevin_lab.ui.scene import Scene
from langevin_lab.ui.subjects import subject_of
from langevin_lab.ui.tile import grid

MEASURING = tuple(name for name in (*GROUPS["Operator"], *NOISE_SETTINGS) if name in OFFERED)
WAITING = "Once training has ended or is paused, its prior can restore another kind of measurement here."
READY = "The prior knows nothing of the operator. Choose another, and press Apply to restore the held-out image."


class OperatorForm(Form):
    names = MEASURING
    defaults: ClassVar = DEFAULTS | {"method": "ridge-map", "operator": "inpaint"}


class Transfer:
    """Its controls and plots are made when there first is a prior, so that they add nothing to the loading time."""

    def __init__(self, jobs: Jobs, on_change: Callable[[], None]) -> None:
        self._jobs, self._on_change = jobs, on_change
        self.words = text.Text(text.note(WAITING))
        self.view = ui.Column(
            text.heading("Apply the prior to another operator"), self.words, sizing_mode="stretch_width"
        )
        self.job: runs.RunJob | None = None
        self._offered: tuple[Course, AnyPrior] | None = None
        self._scene: Scene | None = None
        self._complaint, self._built = "", False

    @property
    def state(self) -> tuple[Any, ...]:
        """It changes whenever there is something new to draw."""
        run = self.job and (self.job.state, self.job.poll())
        return run, self._scene, self._scene and self._scene.tv, self._complaint

    def apply(self) -> None:
        if self._offered is None or (self.job and self.job.active):
            return
        course, prior = self._offered
        try:
            request = self._request(course)
            job = runs.single(request, subject_of(request), prior=prior)
            self._jobs.submit(job)
        except InputError as error:
            self._complaint = wording.refusal(error)
        else:
            self.job, self._complaint = job, ""
        self._on_change()

    def show(self, course: Course | None, prior: AnyPrior | None) -> None:
        """`prior` is None while there is none to apply."""
        offered = (course, prior) if course and prior else None
        if offered and not self._built:
            self._build()
        if prior is not (self._offered and self._offered[1]):
            self._offered = offered
            self._read_form()
        if self._built:
            self._draw()

    def _build(self) -> None:
        self._built = True
        self.form = OperatorForm(self._form_changed, ui.Row(sizing_mode="stretch_width"))
        self.button, self.pictures = button("Apply", self.apply, main=True), Restoration()
        self.button.margin = (9, 4, 4, 10)
        controls = ui.Row(self.button, self.form.view, sizing_mode="stretch_width")
        self.view.extend([controls, ui.Bokeh(grid(self.pictures.plots), margin=(4, 6, 16, 6))])

    def _request(self, course: Course) -> Request:
        return Request(course.image, self.form.settings().replace(size=course.settings.size, seed=course.settings.seed))

    def _form_changed(self) -> None:
        self._read_form()
        self._on_change()

    def _read_form(self) -> None:
        """The last restoration was of another problem or with another prior, so it goes."""
        if self.job:
            self.job.stop()
        self.job, self._complaint = None, ""
        if self._offered is None:
            return
        course = self._offered[0]
        try:
            subject = subject_of(self._request(course))
        except InputError as error:
            self._complaint = wording.refusal(error)
        else:
            self._scene = subject.scene
            self.form.hint("snr", subject.problem.origin.get("snr"))

    def _draw(self) -> None:
        job = self.job
        self.button.disabled = self._offered is None or bool(job and job.active)
        snapshot = job.snapshot if job else None
        warnings = wording.troubles(job.error, snapshot) if job else []
        self.words.html = text.note(READY if self._offered else WAITING)
        self.words.html += text.alerts(filter(None, [self._complaint, *warnings]))
        if self._scene:
            self.pictures.show(self._scene, snapshot, "Working…" if job else "Waiting for Apply")
