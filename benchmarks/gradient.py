"""A logistic regression's gradient and a Gram matrix, beside what the machine can do at best."""

import contextlib

import insitu
from _figures import memory_mb, report, report_at_most, report_speedup
from _peer import Peer, add_alone_option, start_peer
from _programs import gradient, gram
from _study import (
    MEMORY_ALLOWANCE_MB,
    SITES,
    Study,
    bare_cluster,
    equal_to,
    gradient_step,
    new_study,
    size_options,
)
from _timing import compare, fastest, timed

MEMORY_FACTOR = 1.3


def time_gradient(
    study: Study, session: insitu.Session, bare: insitu.Session, pooled: Peer | None, turns: int
) -> None:
    print("gradient step")
    contenders = {
        "insitu": gradient_step(study, session),
        "insitu without TLS or audit": gradient_step(study, bare),
    }
    if pooled is not None:
        ways = {way: pooled.doing(way) for way in ("read_by_dot", "read_by_max")}
        contenders["NumPy"] = pooled.doing("run", "gradient", study.w)
        contenders["one read"] = ways[fastest(ways)]
    medians = compare(contenders, turns, equal_to(gradient(study.X, study.y, study.w)))
    report(
        f"gradient step: {session.last_run.rounds} round trip", "1", session.last_run.rounds == 1
    )
    loss = medians["insitu"] / medians["insitu without TLS or audit"] - 1
    report(f"gradient step: TLS and audit add {loss:+.1%}", "at most +10%", loss <= 0.1)
    if pooled is not None:
        ours = medians["insitu"]
        report_at_most("gradient step", ours / medians["one read"], "one read of the data", 1.4)
        report_speedup("gradient step", "pooled NumPy", medians["NumPy"] / ours, 1.5)


def time_gram(study: Study, session: insitu.Session, pooled: Peer | None, turns: int) -> None:
    print("Gram matrix")
    operands = study.operands(session)
    contenders = {"insitu": timed(lambda: gram(*operands).compute())}
    if pooled is not None:
        contenders["dsyrk, threaded"] = pooled.doing("run", "gram", study.w)
        contenders["dsyrk, a half on each core"] = pooled.doing("gram_by_halves")
    medians = compare(contenders, turns, equal_to(study.X.T @ study.X))
    if pooled is not None:
        ours = medians.pop("insitu")
        report_at_most("Gram matrix", ours / min(medians.values()), "the faster dsyrk", 1.15)


def main() -> None:
    parser = size_options("gradient", __doc__, rows=1_000_000, turns=21)
    parser.add_argument("--format", choices=["parquet", "csv"], default="parquet")
    add_alone_option(parser)
    options = parser.parse_args()
    print(f"{options.rows:,} x {options.columns} float64, on {SITES} sites of one thread")
    with (
        new_study(options.rows, options.columns) as study,
        insitu.local_cluster(sites := study.sites(options.format), threads=1) as cluster,
        bare_cluster(sites) as bare,
        contextlib.nullcontext()
        if options.alone
        else start_peer("pooled", study.files()) as pooled,
    ):
        session = cluster.connect()
        time_gradient(study, session, bare.connect(), pooled, options.repeats)
        time_gram(study, session, pooled, options.repeats)
        data_mb = (study.X.nbytes + study.y.nbytes) / SITES / 1e6
        peak = max(memory_mb(worker.pid, "VmHWM") for worker in cluster.workers.values())
        limit = MEMORY_FACTOR * data_mb + MEMORY_ALLOWANCE_MB
        measured = f"a worker peaks at {peak:.0f} MB for {data_mb:.0f} MB of data"
        report(measured, f"under {limit:.0f} MB", peak < limit)


if __name__ == "__main__":
    main()
