"""The explorer's main area: its layout, and how runs are drawn on it."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

import panel as pn
from bokeh import layouts
from panel import ui

from langevin_lab.ui import text, wording
from langevin_lab.ui.charts import Charts
from langevin_lab.ui.checks import Checks
from langevin_lab.ui.history import History
from langevin_lab.ui.live import button, progress
from langevin_lab.ui.pictures import Pictures
from langevin_lab.ui.runs import RACERS, RunJob
from langevin_lab.ui.scene import Scene
from langevin_lab.ui.snapshot import Snapshot
from langevin_lab.ui.takeaway import Takeaway

type Team = dict[RunJob, Snapshot | None]  # a run, or the runs of a race


class Board:
    """`actions` are the buttons of the top row, by their labels. `managing` go above the table of runs."""

    def __init__(self, history: History, actions: Mapping[str, Callable[[], None]], managing: Sequence[Any]) -> None:
        self._history = history
        self.pictures, self.charts, self.takeaway = Pictures(), Charts(), Takeaway()
        self.checks = Checks(self.pictures.truth.ranges)
        self.buttons = {label: button(label, action, main=label == "Run") for label, action in actions.items()}
        self.status, self.alerts, self.table = text.Text(height=44), text.Text(), text.Text(margin=(4, 10))
        self.shown = ui.Select(label="Shown", options={"None": ""}, value="", visual_size="small", width=200)
        self.alone = ui.Switch(label="This sampler alone", size="small", visible=False, align="center")
        self.replay = ui.Player(
            label="Replay", start=0, end=1, interval=400, variant="minimal", width=280, visible=False
        )
        self.options = [self.shown, self.alone, self.replay, *self.pictures.options, *self.charts.options]
        self.view = self._layout(managing)

    def select(self, key: str) -> None:
        options = {"None": ""} | {self._history.label(job): job.id for job in self._history.runs}
        self.shown.param.update(options=options, value=key)

    def draw(self, job: RunJob | None, team: Team, scene: Scene | None, idle: str, complaint: str) -> None:
        """`idle` is the status line while there is no step to show."""
        racing = len(team) == len(RACERS) and not self.alone.value
        self.alone.visible = len(team) == len(RACERS)
        final = team.get(job) if job else None
        frame = self._replay_frame(job, None if racing else final)
        if job and not racing:
            team = {job: final if final is None or frame is None else final.rewound(frame)}
        self._draw_status(job, team, idle)
        self.alerts.html = text.alerts(filter(None, [complaint, *_warnings(team)]))
        self.alerts.html += text.note(scene.words) if scene and scene.words else ""
        self._draw_pictures(job, team, scene, racing=racing)
        history = self._history
        self.checks.show(history.series(job, final) if job and final else None)
        others = [other for other in history.runs if other not in team and not other.active]
        self.charts.show(
            scene,
            [history.series(member, seen) for member, seen in team.items() if seen],
            [history.series(other, other.snapshot) for other in others if other.snapshot],
        )

    def tabulate(self, job: RunJob | None, settings: dict[str, Any]) -> None:
        """The parts that change seldom. `settings` are those of the controls."""
        busy = bool(self._history.active)
        for label, disabled in {"Run": busy, "Race samplers": busy, "Pause": not busy, "Stop": not busy}.items():
            self.buttons[label].disabled = disabled
        self.buttons["Pause"].label = "Resume" if self._history.paused else "Pause"
        self.table.html = self._history.table()
        result = job.snapshot.result if job and job.snapshot else None
        self.takeaway.show(job.about.settings if job else settings, result)

    def _layout(self, managing: Sequence[Any]) -> ui.Column:
        row, column = partial(ui.Row, sizing_mode="stretch_width"), partial(ui.Column, sizing_mode="stretch_width")
        bar = partial(ui.FlexBox, align_items="center", sizing_mode="stretch_width")
        plots = layouts.column(self.pictures.layout, self.charts.traces, sizing_mode="stretch_width")
        view = column(
            row(*self.buttons.values(), self.status, self.takeaway.download, margin=(2, 0, 0, 6)),
            self.alerts,
            ui.Bokeh(plots, margin=(0, 6)),
            bar(*self.charts.options, *self.pictures.options),
            self.pictures.words,
            rest := column(),
        )
        below = [
            ui.Bokeh(self.charts.diagnostics, margin=(0, 6)),
            self.checks.view,
            text.heading("Runs"),
            bar(self.shown, self.alone, self.replay, *managing),
            self.table,
            text.heading("Repeat this run"),
            self.takeaway.view,
        ]
        pn.state.onload(lambda: rest.extend(below))  # so that the first screen does not wait for what is under it
        return view

    def _draw_pictures(self, job: RunJob | None, team: Team, scene: Scene | None, *, racing: bool) -> None:
        snapshot = team.get(job) if job else None
        if scene is None:
            self.pictures.clear()
        elif racing:
            self.pictures.show_race(scene, [(racer.about.label, seen) for racer, seen in team.items()], snapshot)
        else:
            moving = bool(job and job.state == "running" and snapshot and snapshot.iteration > 1)
            self.pictures.show(scene, snapshot, moving=moving)

    def _draw_status(self, job: RunJob | None, team: Team, idle: str) -> None:
        # A race goes on while any of its samplers does.
        lead = next((member for member in (job, *team) if member and member.active), job)
        if lead and (snapshot := team.get(lead)):
            details = wording.scores(snapshot) if len(team) == 1 else _standings(team)
            self.status.html = progress(lead.state, snapshot, details, len(self._history.active))
        else:
            self.status.html = text.progress(idle, 0, "")

    def _replay_frame(self, job: RunJob | None, snapshot: Snapshot | None) -> int | None:
        """The slider's last place is the run's end, and it goes back there for each new run."""
        frames = len(snapshot.arrays.get("frame", ())) if snapshot else 0
        tags = [job.id] if job and frames else []
        if tags != self.replay.tags:
            self.replay.param.update(tags=tags, visible=bool(frames), end=frames or 1, value=frames, direction=0)
        return self.replay.value if self.replay.value < frames else None


def _standings(team: Team) -> str:
    return " · ".join(f"{job.about.label} {wording.standing(seen)}" for job, seen in team.items() if seen)


def _warnings(team: Team) -> list[str]:
    """In a race, each is given once, after the samplers that earned it."""
    earned: dict[str, list[str]] = {}
    for job, seen in team.items():
        for words in wording.troubles(job.error, seen):
            earned.setdefault(words, []).append(job.about.label)
    return [f"{', '.join(labels)}. {words}" if len(team) > 1 else words for words, labels in earned.items()]
