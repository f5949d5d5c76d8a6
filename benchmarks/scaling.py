"""How the gradient step's time grows with ten times the rows, and with ten times the sites."""

import contextlib

import insitu
from _figures import report_at_most
from _programs import gradient
from _study import SITES, equal_to, gradient_step, new_study, size_options
from _timing import Contender, compare, in_a_loop

ROWS_OF_A_SMALL_SITE = 1000


def checked_step(rows: int, columns: int, sites: int, stack: contextlib.ExitStack) -> Contender:
    study = stack.enter_context(new_study(rows, columns))
    cluster = stack.enter_context(insitu.local_cluster(study.sites(count=sites), threads=1))
    step = gradient_step(study, cluster.connect())
    equal_to(gradient(study.X, study.y, study.w))(step()[1])
    return step


def main() -> None:
    parser = size_options("scaling", __doc__, rows=1_000_000, turns=9)
    parser.add_argument("--steps", type=int, default=20, help="in each turn")
    options = parser.parse_args()
    comparisons = {
        ("ten times the rows", "the time", 11): [
            (options.rows // 10, SITES),
            (options.rows, SITES),
        ],
        ("ten times the sites", "the overhead", 10): [
            (sites * ROWS_OF_A_SMALL_SITE, sites) for sites in (SITES, 10 * SITES)
        ],
    }
    for (work, what, target), sizes in comparisons.items():
        print(f"{work}; a turn is the median of {options.steps} steps")
        with contextlib.ExitStack() as stack:
            contenders = {
                f"{rows:,} rows on {sites} sites": in_a_loop(
                    checked_step(rows, options.columns, sites, stack), options.steps
                )
                for rows, sites in sizes
            }
            small, large = compare(contenders, options.repeats).values()
        report_at_most(work, large / small, what, target)


if __name__ == "__main__":
    main()
