"""`kube-extender simulate --jobs`."""

import csv
import random

import pytest

from extender.model.errors import InvalidInput
from tests.unit.simulate.support import printed, report

HEADER = "job_id,submission_time,duration,num_gpu"
HOUR = 3600
# Job, submission, duration and GPUs, on two nodes. The gang has to wait until `first` ends.
JOBS = [
    ("first", 0, 4 * HOUR, 4),
    ("gang", HOUR, HOUR, 16),
    ("short", 2 * HOUR, HOUR, 1),
    ("long", 2 * HOUR, 5 * HOUR, 1),
]


def trace(folder, jobs, nodes=2):
    path = folder / "jobs.csv"
    path.write_text("\n".join([HEADER, *(",".join(map(str, job)) for job in jobs)]) + "\n")
    return "--jobs", path, "--gpu-nodes", nodes


def starts(folder, *flags):
    printed("--placements", folder / "out.csv", *flags)
    with (folder / "out.csv").open(newline="") as file:
        return {row["job_id"]: int(row["start"]) for row in csv.DictReader(file)}


@pytest.mark.parametrize(
    ("flags", "gang", "short", "long"),
    [
        (["--policies=best-effort"], 7, 2, 2),
        (["--policies=fifo"], 4, 5, 5),
        (["--policies=easy"], 4, 2, 5),
        (["--policies=kube-extender"], 4, 5, 5),
        (["--policies=kube-extender", "--declared-durations"], 4, 2, 5),
    ],
    ids=str,
)
def test_the_hour_at_which_each_job_starts(tmp_path, flags, gang, short, long):
    found = starts(tmp_path, *trace(tmp_path, JOBS), *flags)

    assert found == {"first": 0, "gang": gang * HOUR, "short": short * HOUR, "long": long * HOUR}


def test_the_policy_file_applies(tmp_path):
    policy = tmp_path / "policy.yaml"
    policy.write_text("apiVersion: kube-extender.io/v1\nkind: Policy\nqueueing: {holdAfter: never}\n")

    assert starts(tmp_path, *trace(tmp_path, JOBS), "--config", policy)["gang"] == 7 * HOUR


def test_the_figures_and_a_job_that_never_fits(tmp_path):
    flags = trace(tmp_path, [*JOBS, ("huge", 0, 1, 17)])

    result = report(*flags)

    assert result["workload"] == {"nodes": 2, "jobs": 4, "jobs_that_never_fit": 1}
    assert result["policies"]["easy"] == {
        "mean_hours": 6 / 4,
        "gpu_weighted_hours": pytest.approx((3 * 16 + 3) / 22),
        "gang_mean_hours": 3,
        "worst_hours": 3,
    }
    assert "best-effort" in printed(*flags, "--plot", tmp_path / "waits.png")
    assert (tmp_path / "waits.png").read_bytes().startswith(b"\x89PNG")


def test_hidden_durations_do_not_change_a_start_before_the_job_ends(tmp_path):
    dice = random.Random(1)
    jobs = [
        (f"j{n}", n * 600, dice.randrange(1, 4 * HOUR), dice.choice((1, 1, 2, 4, 8, 16))) for n in range(60)
    ]

    def run(jobs):
        return starts(tmp_path, *trace(tmp_path, jobs, nodes=4), "--policies=kube-extender")

    before, cut = run(jobs), 6 * HOUR
    after = run(
        [(name, at, took + HOUR * (before[name] + took > cut), gpus) for name, at, took, gpus in jobs]
    )

    assert after != before
    assert {n: at for n, at in after.items() if at <= cut} == {n: at for n, at in before.items() if at <= cut}


@pytest.mark.parametrize(
    ("job", "cause"),
    [
        (("first", 0, 1, 1), "listed twice"),
        (("x", 0, 1, 0), "at least 1"),
        (("x", -1, 1, 1), "submission_time"),
        (("x", 0, "long", 1), "duration"),
    ],
)
def test_a_bad_row_is_an_error_that_names_its_line(tmp_path, job, cause):
    with pytest.raises(InvalidInput, match=f"line 6.*{cause}"):
        printed(*trace(tmp_path, [*JOBS, job]))
