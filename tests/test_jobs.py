import threading
import time
from functools import partial

import numpy as np
import pytest
import torch

from langevin_lab.errors import InputError
from langevin_lab.jobs import Job, Jobs

PATIENCE = 120  # seconds


class Counter:
    def __init__(self, iterations=10**9):
        self.iteration, self.iterations, self.status = 0, iterations, "running"

    def step(self):
        time.sleep(0.0005)
        self.iteration += 1
        if self.iteration == self.iterations:
            self.status = "finished"

    def stop(self):
        if self.status == "running":
            self.status = "stopped"


def counting(iterations=10**9):
    return Job(lambda: Counter(iterations), lambda work: np.int64(work.iteration))


def until(condition):
    deadline = time.monotonic() + PATIENCE
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.002)


@pytest.fixture
def jobs():
    jobs = Jobs(workers=1, waiting=2)
    yield jobs
    jobs.close()


def occupy(jobs):
    jobs.submit(job := counting())
    until(lambda: job.snapshot)
    return job


def test_an_unwatched_job_is_observed_only_first_and_last_and_in_its_worker(jobs):
    seen = []

    def observe(work):
        seen.append((work.iteration, threading.current_thread() is threading.main_thread()))
        return np.int64(work.iteration)

    jobs.submit(job := Job(lambda: Counter(30), observe))
    assert job.wait(PATIENCE)
    assert (job.state, seen) == ("finished", [(1, False), (30, False)])


def test_pause_step_resume_stop(jobs):
    job = occupy(jobs)
    job.pause()
    until(lambda: job.state == "paused")
    at = job.poll()
    job.step()
    job.step()
    until(lambda: job.snapshot == at + 2 and job.state == "paused")
    time.sleep(0.05)
    assert job.poll() == at + 2
    job.resume()
    until(lambda: job.poll() > at + 10)
    job.stop()
    assert job.wait(PATIENCE)
    assert job.state == "stopped"


def test_the_queue_is_first_come_and_bounded(jobs):
    first, second, third = occupy(jobs), counting(), counting()
    jobs.submit(second)
    jobs.submit(third)
    assert [jobs.ahead_of(job) for job in (first, second, third)] == [None, 0, 1]
    with pytest.raises(InputError, match="queue is full"):
        jobs.submit(counting())
    first.stop()
    until(lambda: second.snapshot)
    assert third.state == "queued"
    third.stop()
    assert (third.state, third.snapshot) == ("stopped", None)


def test_one_call_is_a_job(jobs):
    jobs.submit(job := Job.once(lambda: np.int64(7)))
    assert job.wait(PATIENCE)
    assert (job.state, job.snapshot) == ("finished", 7)


def test_running_jobs_share_the_threads(request):
    request.addfinalizer(partial(torch.set_num_threads, torch.get_num_threads()))
    request.addfinalizer((jobs := Jobs(threads=4)).close)
    first, second = (Job(Counter, lambda _: np.int64(torch.get_num_threads())) for _ in range(2))
    jobs.submit(first)
    until(lambda: first.poll() == 4)
    jobs.submit(second)
    until(lambda: first.poll() == second.poll() == 2)
    second.pause()
    until(lambda: first.poll() == 4)


def test_a_team_keeps_in_step(jobs):
    short, long = counting(20), Job(Counter, lambda work: np.array([work.iteration, short.active]))
    for _ in range(19):
        long.step()
        short.step()
    jobs.submit(short, long)
    until(lambda: short.state == long.state == "paused")
    assert (short.snapshot, *long.snapshot) == (19, 19, True)


def test_a_forgotten_pause_gives_way_only_when_someone_waits(jobs):
    jobs.patience = 0.02
    idle = occupy(jobs)
    idle.pause()
    assert not idle.wait(0.2)
    jobs.submit(waiting := counting(3))
    assert waiting.wait(PATIENCE)
    assert idle.state == "stopped"


@pytest.mark.parametrize(("error", "told"), [(InputError("give less"), "give less"), (OSError("/secret"), "OSError")])
def test_a_failure_is_reported_and_the_worker_goes_on(jobs, error, told):
    def build():
        raise error

    jobs.submit(failing := Job(build, np.int64))
    jobs.submit(after := counting(2))
    assert after.wait(PATIENCE)
    assert (failing.state, failing.error.split(";")[0]) == ("failed", told)


@pytest.mark.parametrize("limit", [{"stored": 2}, {"stored_bytes": 250}])
def test_the_oldest_ended_jobs_are_dropped(limit):
    jobs = Jobs(**limit)
    saved = [Job.saved(np.zeros(100, np.uint8), "finished") for _ in range(4)]
    for job in saved:
        jobs.keep(job)
    assert [jobs.get(job.id) for job in saved] == [None, None, *saved[2:]]
