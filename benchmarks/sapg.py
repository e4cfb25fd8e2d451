"""Ridge regularisers, trained on measurements of `stl10/train` and scored on `stl10/test`.

python benchmarks/sapg.py
"""

from typing import Any

import numpy as np

import langevin_lab as ll
from common import images, interval_scores, mean, oracle_tv, saved, table
from langevin_lab.measurements import make_problem, settings_image
from langevin_lab.methods.sapg import MAP_STRENGTH
from reproduce import TRAINING_SETS, prior_file

TASKS = ("blur", "poisson")


def trained(task: str, *, supervised: bool) -> ll.Prior:
    return ll.load_prior(prior_file(f"{task}-ridge{'-supervised' * supervised}"))


def cases(task: str) -> list[ll.Problem]:
    settings = ll.Settings.of(**TRAINING_SETS[task][1])
    return [make_problem(settings, settings_image(settings, file, colour=True)) for file in images("stl10/test")]


def score(task: str, prior: ll.Prior) -> float:
    return float(np.mean([ll.reconstruct(case, "ridge-map", prior=prior).final_psnr for case in cases(task)]))


def unsupervised(task: str) -> dict[str, Any]:
    prior = trained(task, supervised=False)
    sampled = [ll.reconstruct(case, "ridge-mmse", prior=prior) for case in cases(task)[:2]]
    return {
        "corrupted": float(np.mean([ll.diagnostics.psnr(case.measurement, case.truth) for case in cases(task)])),
        "oracle TV": float(np.mean([oracle_tv(case) for case in cases(task)])),
        "SAPG as learned": score(task, ll.Prior(prior.ridge, prior.ridge)),
        "SAPG, weakened": score(task, ll.Prior(prior.ridge, prior.ridge.weighted(MAP_STRENGTH))),
        "`ridge-map`": score(task, prior),
        "intervals": [interval_scores(result) for result in sampled],
    }


if __name__ == "__main__":
    rows = {task: saved("sapg", task, lambda task=task: unsupervised(task)) for task in TASKS}
    intervals = {task: row.pop("intervals") for task, row in rows.items()}
    for (task, row), other in zip(rows.items(), reversed(TASKS), strict=True):
        row["the other task's prior"] = score(task, trained(other, supervised=False))
        row["supervised"] = score(task, trained(task, supervised=True))
    table(["task", *rows["blur"]], ([task, *row.values()] for task, row in rows.items()))
    table(
        ["`ridge-mmse`", "90%, two images", "raw std"],
        (
            [task, " and ".join(f"{r['level 90']:.0f}" for r in found), mean(found, "raw")]
            for task, found in intervals.items()
        ),
    )
