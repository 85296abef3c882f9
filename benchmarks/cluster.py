"""Two one-thread workers against one, on a real scheduler, with the models already loaded."""

import argparse
import os

import distributed
from plain import report, timed

from voirdire import load_rows, make_judge
from voirdire.judges import Client
from voirdire.judges.workers import disconnect


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--judge", default="hf:google/flan-t5-small")
    parser.add_argument("--json", action="store_true")
    options = parser.parse_args()

    os.environ |= {"OMP_NUM_THREADS": "1", "MKL_NUM_THREADS": "1"}
    rows, seconds, scores = load_rows("sample"), {}, {}
    with (
        distributed.LocalCluster(
            n_workers=1, threads_per_worker=1, host="127.0.0.1", dashboard_address="127.0.0.1:0"
        ) as cluster,
        Client.fresh(),
    ):
        judge = make_judge(options.judge, scheduler=cluster.scheduler_address)
        for workers in (1, 2):
            cluster.scale(workers)
            cluster.wait_for_workers(workers)
            judge.score(rows[:16])
            verdicts, seconds[workers] = timed(lambda: judge.score([*rows, *rows]))
            scores[workers] = [verdict.score for verdict in verdicts]
        disconnect()  # before the scheduler goes
    found = {
        "prompts": 2 * len(rows),
        "one_worker_seconds": round(seconds[1], 1),
        "two_workers_seconds": round(seconds[2], 1),
        "speed_up": round(seconds[1] / seconds[2], 2),
        "same_scores": scores[1] == scores[2],
    }
    report({options.judge: found}, as_json=options.json)


if __name__ == "__main__":
    main()
