"""The explorer's jobs: a run, and the race."""

import json
from dataclasses import dataclass, replace
from typing import Any

from langevin_lab.api import iterate
from langevin_lab.io.tensors import AnyPrior
from langevin_lab.jobs import Job
from langevin_lab.registry import METHODS, SAMPLERS
from langevin_lab.run import Run
from langevin_lab.ui.allowed import DEFAULTS
from langevin_lab.ui.request import Request
from langevin_lab.ui.scene import Scene
from langevin_lab.ui.snapshot import Observer, Snapshot
from langevin_lab.ui.subjects import Subject

RACERS = ("adam-ld", "p-ld", "sgm-ld", "sgld")

type RunJob = Job[Snapshot]


@dataclass(frozen=True, eq=False)
class About:
    """What is known of a run before it starts."""

    label: str
    settings: dict[str, Any]  # those that differ from the defaults, and the names of its files
    scene: Scene
    race: object = None  # shared by the runs of one race


def single(request: Request, subject: Subject, race: object = None, prior: AnyPrior | None = None) -> RunJob:
    settings, names = request.settings.replace(**subject.chosen), request.names()
    prior, observer = prior or request.prior(), Observer()

    def observe(run: Run) -> Snapshot:
        if request.simulated and (run.iteration > 1 or run.status != "running"):  # the first update must not wait
            subject.scene.plan_tv(subject.problem, settings)
        snapshot = observer(run)
        if result := snapshot.result:  # only now, since a run that was told the names might open them
            files = {name: value for name, value in names.items() if name in result.settings}
            result.dataset.attrs["settings"] = json.dumps(result.settings | files)
        return snapshot

    about = About(label(settings.method), recipe(request, subject), subject.scene, race)
    return Job(lambda: iterate(subject.problem, prior=prior, **settings.changed()), observe, about)


def race(request: Request, subject: Subject) -> list[RunJob]:
    """The paper's comparison: one start, one measurement, and each sampler with its own defaults."""
    own = {name: DEFAULTS[name] for entry in SAMPLERS.values() for name in entry.settings}
    common, token = request.settings.replace(preset="small", level=0, chains=1, **own), object()
    files = {name: key for name, key in request.files.items() if name != "prior"}
    requests = [replace(request, settings=common.replace(method=method), files=files) for method in RACERS]
    return [single(each, subject, token) for each in requests]


def recipe(request: Request, subject: Subject | None) -> dict[str, Any]:
    """The settings that repeat a run elsewhere."""
    operator = {} if request.simulated else {"operator": request.settings.operator}
    return request.names() | operator | request.settings.changed() | dict(subject.chosen if subject else {})


def label(method: str) -> str:
    entry = (SAMPLERS | METHODS).get(method)
    return entry.label if entry else method[:40]
