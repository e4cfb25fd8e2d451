"""The sampler explorer: pick a problem and a sampler, and watch it run."""

import time
from collections.abc import Callable, Sequence
from typing import Any

from panel import ui

from langevin_lab.errors import InputError
from langevin_lab.jobs import JOBS, Job, Jobs
from langevin_lab.ui import runs, wording
from langevin_lab.ui.address import Address
from langevin_lab.ui.board import Board
from langevin_lab.ui.controls import Controls
from langevin_lab.ui.history import History
from langevin_lab.ui.live import LiveApp
from langevin_lab.ui.opening import opened
from langevin_lab.ui.preview import Preview
from langevin_lab.ui.request import Request
from langevin_lab.ui.runs import RunJob
from langevin_lab.ui.subjects import Subject
from langevin_lab.ui.upload_button import UploadButton
from langevin_lab.ui.uploads import Upload

READY = "Ready. Press Run to reconstruct the image from its measurement."
TABLE_PERIOD = 2  # seconds

type Maker = Callable[[Request, Subject], Sequence[RunJob]]


class Explorer(LiveApp):
    """The whole app. In a notebook, `Explorer(image="phantom", snr=40)` starts from those settings."""

    title = "Sampler explorer"

    def __init__(self, jobs: Jobs = JOBS, **settings: Any) -> None:
        super().__init__()
        self._jobs, self._address = jobs, Address(("image", *Controls.names, "runs"))
        query = {name: str(value) for name, value in settings.items()} | self._address.read()
        self.history = History(jobs, query.get("runs", "").split("-"))
        self.controls, self.preview = Controls(self._settings_changed, self._complain), Preview()
        self._request: Request | None = None  # while the controls make sense
        self._recipe: dict[str, Any] = {}
        self._waiting: Maker | None = None  # a start that was asked for while an upload was being read
        self._drawn: tuple[Any, ...] = ()
        self._listed: tuple[Any, ...] = ()
        self._build()
        self._restore(query)
        self._keep_fresh()

    def run(self) -> None:
        self._start(lambda request, subject: [runs.single(request, subject)])

    def race(self) -> None:
        self._start(runs.race)

    def step(self) -> None:
        if self.history.active:
            self._order(Job.step)
        else:
            self._start(_one_step)

    def pause(self) -> None:
        """Pause, or resume what is paused."""
        self._order(Job.resume if self.history.paused else Job.pause)

    def stop(self) -> None:
        self._order(Job.stop)

    def open(self, upload: Upload) -> None:
        try:
            self._jobs.keep(job := opened(upload))
        except InputError as error:
            self._complain(error)
        else:
            self._adopt([job])

    def clear(self) -> None:
        self.history.clear()
        self._adopt([])

    def refresh(self) -> None:
        if self.preview.poll():
            self._read_controls(ask=False)
            if make := self._waiting:
                self._start(make)
        board, states = self.board, [(job.id, job.state) for job in self.history.runs]
        if board.shown.value not in ("", *dict(states)):
            board.select("")
        job = self._jobs.get(board.shown.value)
        team = {member: member.poll() for member in (self.history.team(job) if job else ())}
        subject = self.preview.subject
        scene = job.about.scene if job else subject.scene if subject else None
        words = (self._idle_words(job), self._complaint or self.preview.error)
        options = [widget.value for widget in board.options]
        found = (scene and (scene.tv, scene.words), subject and subject.scene.noise)
        if (now := (states, team, scene, found, words, options, self._recipe)) == self._drawn:
            return
        self._drawn = now
        with self._redrawing((states, [bool(seen) for seen in team.values()], options)):
            board.draw(job, team, scene, *words)
            self.controls.show_found(subject)
            self._list(job, states)

    def _build(self) -> None:
        actions = {"Run": self.run, "Pause": self.pause, "Step": self.step, "Stop": self.stop}
        opener = UploadButton("Open a result", self.open, self._complain, accept=".nc", align="center")
        clear = ui.Button(
            label="Clear", variant="outlined", size="small", align="center", on_click=lambda _: self.clear()
        )
        self.board = Board(self.history, actions | {"Race samplers": self.race}, [opener, clear])
        for widget in self.board.options:
            widget.param.watch(lambda _: self.refresh(), "value")
        self.sidebar, self.main = self.controls.view, self.board.view
        self.main.append(self._address)

    def _restore(self, query: dict[str, str]) -> None:
        refusal = ""
        try:
            self.controls.fill(query)
        except InputError as error:
            refusal = wording.unused(error)
        if query.get("runs") and not self.history.runs:
            refusal = refusal or "The runs in the address are no longer on the server. Press Run to repeat one."
        self._read_controls()
        self._adopt([], refusal or self._complaint)

    def _read_controls(self, *, ask: bool = True) -> None:
        try:
            request = self.controls.request()
            if ask:
                self._complaint = ""
                self.preview.ask(request)
            request.prior()
            self._request, self._recipe = request, runs.recipe(request, self.preview.subject)
        except InputError as error:
            self._request, self._complaint = None, wording.refusal(error)

    def _settings_changed(self) -> None:
        before, self._waiting = self.preview.subject, None
        self._read_controls()
        if (self.preview.reading or self.preview.subject is not before) and not self.history.active:
            self.board.select("")  # the last run's images would not match the new measurement
        self._write_address()
        self.refresh()

    def _start(self, make: Maker) -> None:
        if self.history.active:
            return
        self._read_controls(ask=self._request is None)
        self._waiting = make if self.preview.reading else None
        if self._waiting or not (self._request and self.preview.subject):
            self.refresh()
            return
        try:
            self._jobs.submit(*(team := make(self._request, self.preview.subject)))
        except InputError as error:
            self._complain(error)
        else:
            self._adopt(team)

    def _adopt(self, team: Sequence[RunJob], complaint: str = "") -> None:
        """Add runs to the page, and show the newest."""
        self.history.add(team)
        self._complaint, everyone = complaint, self.history.runs
        self.board.select(self.history.team(everyone[-1])[0].id if everyone else "")
        self._write_address()
        self.refresh()

    def _order(self, order: Callable[[RunJob], None]) -> None:
        for job in self.history.active:
            order(job)

    def _write_address(self) -> None:
        self._address.write(self.controls.query() | {"runs": "-".join(job.id for job in self.history.runs)})

    def _idle_words(self, job: RunJob | None) -> str:
        if job:
            return wording.before_first_step(job.state, self._jobs.ahead_of(job) if job.state == "queued" else None)
        if self.preview.reading:
            return f"Reading {self.preview.reading}…" + " The run will then start." * bool(self._waiting)
        return READY if self.preview.subject else "Waiting for a measurement that can be used."

    def _list(self, job: RunJob | None, states: list[tuple[str, str]]) -> None:
        moment = time.monotonic() // TABLE_PERIOD, self.history.paused and job and job.snapshot
        if (now := (job, states, self._recipe, moment)) != self._listed:
            self._listed = now
            self.board.tabulate(job, self._recipe)


def _one_step(request: Request, subject: Subject) -> list[RunJob]:
    (job := runs.single(request, subject)).step()
    return [job]
