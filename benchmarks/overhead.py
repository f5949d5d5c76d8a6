"""The gradient step on so few rows that only its overhead counts, beside Dask and Flower."""

import contextlib
import os
from pathlib import Path

import insitu
from _figures import report, report_speedup
from _peer import add_alone_option, start_peer
from _programs import gradient
from _study import SITES, bare_cluster, equal_to, gradient_step, new_study, size_options
from _timing import Contender, compare, in_a_loop, timed

# About a record of the audit log.
RECORD = b"x" * 1000


def disk_sync(folder: Path, stack: contextlib.ExitStack) -> Contender:
    file = stack.enter_context(open(folder / "log", "ab", buffering=0))  # noqa: SIM115

    def append() -> None:
        file.write(RECORD)
        os.fdatasync(file.fileno())

    return timed(append)


def main() -> None:
    parser = size_options("overhead", __doc__, rows=2000, turns=9)
    parser.add_argument("--steps", type=int, default=100, help="in each turn")
    add_alone_option(parser)
    options = parser.parse_args()
    print(f"{options.rows:,} x {options.columns} float64, {options.steps} steps a turn")
    with new_study(options.rows, options.columns) as study, contextlib.ExitStack() as stack:
        two = stack.enter_context(insitu.local_cluster(study.sites(), threads=1))
        bare = stack.enter_context(bare_cluster(study.sites()))
        three = stack.enter_context(insitu.local_cluster(study.sites(count=3), threads=1))
        secure = three.connect(secure_aggregation=True)
        contenders = {
            "insitu": gradient_step(study, two.connect()),
            "insitu without TLS or audit": gradient_step(study, bare.connect()),
            "insitu on 3 sites": gradient_step(study, three.connect()),
            "the same, masked": gradient_step(study, secure),
            "one sync of the disk": disk_sync(study.folder, stack),
        }
        if not options.alone:
            files = study.files()
            dask = stack.enter_context(
                start_peer("dask_cluster", files, [SITES], str(study.folder))
            )
            flower = stack.enter_context(start_peer("flower_rounds", files))
            contenders["Dask array"] = dask.doing("run", "gradient", study.w, SITES)
            contenders["Dask futures"] = dask.doing("run_as_futures", "gradient", study.w)
            contenders["Flower"] = flower.doing("gradient", study.w)
        loops = {name: in_a_loop(step, options.steps) for name, step in contenders.items()}
        medians = compare(loops, options.repeats, equal_to(gradient(study.X, study.y, study.w)))
        run = secure.last_run
        holds = run.secure_aggregation and run.rounds == 1
        report(f"small step, masked: {run.rounds} round trip", "1", holds)
    for peer in ("Dask array", "Dask futures", "Flower"):
        if peer in medians:
            report_speedup("small step", peer, medians[peer] / medians["insitu"], 20)


if __name__ == "__main__":
    main()
