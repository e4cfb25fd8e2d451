"""The sampler explorer: pick a problem and a sampler, and watch it run."""

import time
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import panel as pn
from bokeh import layouts
from panel import ui

from langevin_lab.errors import InputError
from langevin_lab.jobs import JOBS, Job, Jobs
from langevin_lab.ui import runs, text, uploads, wording
from langevin_lab.ui.address import Address
from langevin_lab.ui.allowed import OFFERED
from langevin_lab.ui.charts import Charts
from langevin_lab.ui.checks import Checks
from langevin_lab.ui.controls import Controls, file_input
from langevin_lab.ui.history import History
from langevin_lab.ui.live import LiveApp, button, progress
from langevin_lab.ui.pictures import Pictures
from langevin_lab.ui.runs import RunJob
from langevin_lab.ui.scene import Scene, prepare
from langevin_lab.ui.snapshot import Snapshot
from langevin_lab.ui.takeaway import Takeaway

READY = "Ready. Press Run to reconstruct the image from its measurement."
TABLE_PERIOD = 2  # seconds


class Explorer(LiveApp):
    """The whole app. In a notebook, `Explorer(image="phantom", snr=40)` starts from those settings."""

    title = "Sampler explorer"

    def __init__(self, jobs: Jobs = JOBS, **settings: Any) -> None:
        super().__init__()
        self._jobs, self._address = jobs, Address(("image", *OFFERED, "runs"))
        query = {name: str(value) for name, value in settings.items()} | self._address.read()
        self.history = History(jobs, query.get("runs", "").split("-"))
        self.controls = Controls(self._settings_changed, self._complain)
        self.pictures, self.charts, self.takeaway = Pictures(), Charts(), Takeaway()
        self.checks = Checks(self.pictures.truth.ranges)
        self._scene: Scene | None = None  # of the controls' problem
        self._settings: dict[str, Any] = {}
        self._drawn: tuple[Any, ...] = ()
        self._listed: tuple[Any, ...] = ()
        self._build()
        self._restore(query)
        self._keep_fresh()

    def run(self) -> None:
        self._start(lambda: [runs.single(self.controls.image, self.controls.settings())])

    def race(self) -> None:
        self._start(lambda: runs.race(self.controls.image, self.controls.settings()))

    def step(self) -> None:
        if self.history.active:
            self._order(Job.step)
        else:
            self._start(lambda: [runs.single(self.controls.image, self.controls.settings())], paused=True)

    def pause(self) -> None:
        """Pause, or resume what is paused."""
        self._order(Job.resume if self._paused() else Job.pause)

    def stop(self) -> None:
        self._order(Job.stop)

    def open(self, upload: uploads.Upload) -> None:
        try:
            self._jobs.keep(job := runs.opened(upload))
        except InputError as error:
            self._complain(error)
        else:
            self._adopt([job])

    def clear(self) -> None:
        self.history.clear()
        self._adopt([])

    def refresh(self) -> None:
        everyone = self.history.runs
        states = [(job.id, job.state) for job in everyone]
        if self.shown.value not in ("", *(job.id for job in everyone)):
            self._select("")
        job = self._jobs.get(self.shown.value)
        team = self.history.team(job) if job else []
        snapshots = {member: member.poll() for member in team}
        scene = job.about.scene if job else self._scene
        place = self._jobs.ahead_of(job) if job and job.state == "queued" else None
        options = [widget.value for widget in self._options]
        now = (states, snapshots, scene, scene and scene.tv_psnr, place, options, self._complaint, self._settings)
        if now != self._drawn:
            self._drawn = now
            with self._redrawing():
                self._draw(job, snapshots, scene, place)
                self._list(job, states)

    def _build(self) -> None:
        actions = {
            "Run": self.run,
            "Pause": self.pause,
            "Step": self.step,
            "Stop": self.stop,
            "Race samplers": self.race,
        }
        self.buttons = {label: button(label, action, main=label == "Run") for label, action in actions.items()}
        self.status, self.alerts, self.table = text.Text(height=44), text.Text(), text.Text(margin=(4, 10))
        self.shown = ui.Select(label="Shown", options={"None": ""}, value="", visual_size="small", width=200)
        self.alone = ui.Switch(label="This sampler alone", size="small", visible=False, align="center")
        self.replay = ui.Player(
            label="Replay", start=0, end=1, interval=400, variant="minimal", width=280, visible=False
        )
        self._options = [self.shown, self.alone, self.replay, *self.pictures.options, *self.charts.options]
        for widget in self._options:
            widget.param.watch(lambda _: self.refresh(), "value")
        self.sidebar, self.main = self.controls.view, self._layout()

    def _layout(self) -> ui.Column:
        row = partial(ui.Row, sizing_mode="stretch_width")
        top = layouts.column(self.pictures.layout, self.charts.traces, sizing_mode="stretch_width")
        panes = [ui.Bokeh(part, margin=(0, 6)) for part in (top, self.charts.diagnostics)]
        opener = file_input("Open a result", uploads.MAX_RESULT_BYTES, self.open, accept=".nc", align="center")
        clear = ui.Button(
            label="Clear", variant="outlined", size="small", align="center", on_click=lambda _: self.clear()
        )
        main = ui.Column(
            row(*self.buttons.values(), self.status, self.takeaway.download, margin=(2, 0, 0, 6)),
            self.alerts,
            panes[0],
            ui.FlexBox(*self.charts.options, *self.pictures.options, align_items="center", sizing_mode="stretch_width"),
            self.pictures.words,
            self._address,
            sizing_mode="stretch_width",
        )
        below = [
            panes[1],
            self.checks.view,
            text.heading("Runs"),
            ui.FlexBox(self.shown, self.alone, self.replay, opener, clear, align_items="center"),
            self.table,
            text.heading("Repeat this run"),
            self.takeaway.view,
        ]
        main.append(rest := ui.Column(sizing_mode="stretch_width"))
        pn.state.onload(lambda: rest.extend(below))  # so that the first screen does not wait for what is under it
        return main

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

    def _read_controls(self) -> None:
        try:
            settings = self.controls.settings()
            problem, self._scene = prepare(self.controls.image, settings)
        except InputError as error:
            self._complaint = wording.refusal(error)
        else:
            self._settings, self._complaint = settings.changed(), ""
            self.controls.hint("snr", problem.origin.get("snr"))

    def _settings_changed(self) -> None:
        before = self._scene
        self._read_controls()
        if self._scene is not before and not self.history.active:
            self._select("")  # the last run's images would not match the new truth
        self._write_address()
        self.refresh()

    def _start(self, make: Callable[[], Sequence[RunJob]], *, paused: bool = False) -> None:
        if self.history.active:
            return
        try:
            team = make()
            for job in team if paused else ():
                job.step()
            self._jobs.submit(*team)
        except InputError as error:
            self._complain(error)
        else:
            self._adopt(team)

    def _adopt(self, team: Sequence[RunJob], complaint: str = "") -> None:
        """Add runs to the page, and show the newest."""
        self.history.add(team)
        self._complaint, everyone = complaint, self.history.runs
        self._select(self.history.team(everyone[-1])[0].id if everyone else "")
        self._write_address()
        self.refresh()

    def _select(self, key: str) -> None:
        options = {"None": ""} | {self.history.label(job): job.id for job in self.history.runs}
        self.shown.param.update(options=options, value=key)

    def _order(self, order: Callable[[RunJob], None]) -> None:
        for job in self.history.active:
            order(job)

    def _paused(self) -> bool:
        return any(job.state == "paused" for job in self.history.runs)

    def _write_address(self) -> None:
        self._address.write(self.controls.query() | {"runs": "-".join(job.id for job in self.history.runs)})

    def _draw(
        self, job: RunJob | None, snapshots: dict[RunJob, Snapshot | None], scene: Scene | None, place: int | None
    ) -> None:
        racing = len(snapshots) == len(runs.RACERS) and not self.alone.value
        self.alone.visible = len(snapshots) == len(runs.RACERS)
        final = snapshots.get(job) if job else None
        frame = self._replay_frame(job, None if racing else final)
        if job and not racing:
            snapshots = {job: final if final is None or frame is None else final.rewound(frame)}
        self._draw_words(job, snapshots, place)
        if scene is None:
            return
        snapshot = snapshots.get(job) if job else None
        if racing:
            self.pictures.show_race(scene, [(racer.about.label, seen) for racer, seen in snapshots.items()], snapshot)
        else:
            self.pictures.show(
                scene, snapshot, moving=bool(job and job.state == "running" and snapshot and snapshot.iteration > 1)
            )
        self.checks.show(self.history.series(job, final) if job and final else None)
        others = [other for other in self.history.runs if other not in snapshots and not other.active]
        self.charts.show(
            scene,
            [self.history.series(member, seen) for member, seen in snapshots.items() if seen],
            [self.history.series(other, other.snapshot) for other in others if other.snapshot],
        )

    def _replay_frame(self, job: RunJob | None, snapshot: Snapshot | None) -> int | None:
        """The slider's last place is the run's end, and it goes back there for each new run."""
        frames = len(snapshot.arrays.get("frame", ())) if snapshot else 0
        tags = [job.id] if job and frames else []
        if tags != self.replay.tags:
            self.replay.param.update(tags=tags, visible=bool(frames), end=frames or 1, value=frames, direction=0)
        return self.replay.value if self.replay.value < frames else None

    def _draw_words(self, job: RunJob | None, snapshots: dict[RunJob, Snapshot | None], place: int | None) -> None:
        # A race goes on while any of its samplers does.
        lead = next((member for member in (job, *snapshots) if member and member.active), job)
        if lead and (snapshot := snapshots.get(lead)):
            details = wording.scores(snapshot) if len(snapshots) == 1 else _standings(snapshots)
            self.status.html = progress(lead.state, snapshot, details, len(self.history.active))
        else:
            self.status.html = text.progress(wording.before_first_step(lead.state, place) if lead else READY, 0, "")
        self.alerts.html = text.alerts(filter(None, [self._complaint, *_warnings(snapshots)]))

    def _list(self, job: RunJob | None, states: list[tuple[str, str]]) -> None:
        """The parts that change seldom."""
        now = (job, states, self._settings, time.monotonic() // TABLE_PERIOD, self._paused() and job and job.snapshot)
        if now == self._listed:
            return
        self._listed, busy = now, bool(self.history.active)
        for label, disabled in {"Run": busy, "Race samplers": busy, "Pause": not busy, "Stop": not busy}.items():
            self.buttons[label].disabled = disabled
        self.buttons["Pause"].label = "Resume" if self._paused() else "Pause"
        self.table.html = self.history.table()
        result = job.snapshot.result if job and job.snapshot else None
        self.takeaway.show(job.about.settings if job else self._settings, result)


def _standings(snapshots: dict[RunJob, Snapshot | None]) -> str:
    return " · ".join(f"{job.about.label} {seen.last('psnr'):.2f} dB" for job, seen in snapshots.items() if seen)


def _warnings(snapshots: dict[RunJob, Snapshot | None]) -> list[str]:
    """In a race, each is given once, after the samplers that earned it."""
    earned: dict[str, list[str]] = {}
    for job, seen in snapshots.items():
        for words in wording.troubles(job.error, seen):
            earned.setdefault(words, []).append(job.about.label)
    return [f"{', '.join(labels)}. {words}" if len(snapshots) > 1 else words for words, labels in earned.items()]
