"""The problem that the controls describe. Uploads are read in the background, so that the page stays live."""

from typing import Any

from langevin_lab.errors import InputError
from langevin_lab.io.images import BUILT_IN
from langevin_lab.jobs import Job, Jobs
from langevin_lab.ui import wording
from langevin_lab.ui.request import Request
from langevin_lab.ui.subjects import Subject, subject_of

_readers = Jobs(workers=2, stored=0, threads=1)  # apart from the queue of runs, which may be long


class Preview:
    def __init__(self) -> None:
        self.subject: Subject | None = None
        self.error = ""  # why there is no subject
        self.reading = ""  # the name of the upload that is being read
        self._asked: Any = None
        self._job: Job[Subject] | None = None

    def ask(self, request: Request) -> None:
        if request.problem == self._asked and not self.error:
            return
        if self._job:
            self._job.stop()
        if self.subject and self.subject.problem.truth is None:
            self.subject.scene.drop_waiting()
        self._asked, self._job, self.reading, self.error = request.problem, None, "", ""
        try:
            if request.source in BUILT_IN:
                self.subject = subject_of(request)
            else:
                name = next(iter(request.names().values()))
                _readers.submit(job := Job.once(lambda: subject_of(request)))
                self._job, self.reading = job, name or "the upload"
        except InputError as error:
            self.subject, self.error = None, wording.refusal(error)

    def poll(self) -> bool:
        """Whether a reading has just ended."""
        if (job := self._job) is None or job.active:
            return False
        self._job, self.reading = None, ""
        self.subject, self.error = job.snapshot, job.error and wording.refusal(job.error)
        if self.subject and self.subject.problem.truth is None:
            self.subject.scene.plan_noise(self.subject.problem)
        return True
