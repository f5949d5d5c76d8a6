"""Fits a Poisson regression across three sites, none of which shows its rows.

The data are the RAND Health Insurance Experiment's 20,190 rows (public domain), as shipped in
statsmodels. The model explains a person's number of visits to a doctor.

Without options it starts the sites on this machine.
"""

import argparse
import sys
import tempfile
from collections import Counter
from pathlib import Path

import numpy as np
import pandas as pd
import statsmodels.api as sm
from numpy.typing import NDArray

import insitu

SITES = ("east", "north", "south")
RESPONSE = "mdvis"
TOLERANCE = 1e-8
MOST_STEPS = 50


def write_site_files(pooled: pd.DataFrame, folder: Path) -> dict[str, dict[str, Path]]:
    folder.mkdir(parents=True, exist_ok=True)
    thirds = np.array_split(np.arange(len(pooled)), len(SITES))
    for site, rows in zip(SITES, thirds, strict=True):
        pooled.iloc[rows].to_csv(folder / f"{site}.csv", index=False)
    return {site: {"randhie": folder / f"{site}.csv"} for site in SITES}


def newton_step(X: insitu.Array, y: insitu.Array, beta: insitu.Array) -> insitu.Array:
    mean = np.exp(X @ beta)
    score = X.T @ (y - mean)
    information = X.T @ (X * mean[:, None])
    return np.linalg.solve(information, score)


def fit(session: insitu.Session, predictors: list[str]) -> tuple[NDArray[np.float64], str]:
    """The coefficients, intercept first, and an account of what left the sites."""
    table = session.table("randhie")
    X = table.assign(const=1.0)[["const", *predictors]].to_array()
    y = table[RESPONSE]

    beta = np.zeros(1 + len(predictors))
    plan = newton_step(X, y, session.parameter("beta", beta)).explain()
    print(f"The plan of one Newton step:\n\n{plan}\n")

    beta[0] = np.log(y.mean().compute())
    runs = [session.last_run]
    for _ in range(MOST_STEPS):
        # Declared, so that a site which approves each stage approves all steps at once.
        step = newton_step(X, y, session.parameter("beta", beta)).compute()
        runs.append(session.last_run)
        beta += step
        if np.abs(step).max() < 1e-12:
            break
    else:
        sys.exit(f"Newton's method did not converge in {MOST_STEPS} steps.")

    released: Counter[str] = Counter()
    for run in runs:
        released.update(run.bytes_released)
    rounds = sum(run.rounds for run in runs)
    lines = [f"A starting value and {len(runs) - 1} Newton steps took {rounds} round trips."]
    for site, rows in runs[-1].rows.items():
        lines.append(f"  {site:<6} holds {rows:,} rows; {released[site]:,} bytes left it")
    return beta, "\n".join(lines)


def run_study(session: insitu.Session, pooled: pd.DataFrame) -> None:
    predictors = [name for name in pooled.columns if name != RESPONSE]
    model = sm.GLM(pooled[RESPONSE], sm.add_constant(pooled[predictors]), sm.families.Poisson())
    expected = model.fit(tol=1e-12).params
    beta, traffic = fit(session, predictors)

    comparison = pd.DataFrame({"federated": beta, "statsmodels, pooled": expected})
    difference = np.abs(beta - expected.to_numpy()).max()
    print(comparison.to_string(float_format="{:.12f}".format))
    print(f"\nThe largest difference is {difference:.1e}.\n\n{traffic}\n")
    if not difference <= TOLERANCE:
        sys.exit(f"The coefficients differ by more than {TOLERANCE}.")

    print("Asking for the rows themselves:")
    try:
        session.table("randhie").to_array().compute()
    except insitu.PolicyError as refusal:
        print(f"  insitu.PolicyError: {refusal}")
    else:
        sys.exit("The sites released their rows, which their policy forbids.")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    mode = parser.add_mutually_exclusive_group()
    mode.add_argument(
        "--write-sites",
        type=Path,
        metavar="FOLDER",
        help="only write east.csv, north.csv and south.csv there",
    )
    mode.add_argument(
        "--coordinator",
        metavar="HOST:PORT",
        help="use a running consortium, whose sites serve those files as `randhie`",
    )
    parser.add_argument("--identity", metavar="FOLDER", help="an analyst's, for --coordinator")
    options = parser.parse_args()
    if options.identity and not options.coordinator:
        parser.error("--identity needs --coordinator")

    pooled = sm.datasets.randhie.load_pandas().data
    if options.write_sites:
        write_site_files(pooled, options.write_sites)
    elif options.coordinator:
        with insitu.connect(options.coordinator, identity=options.identity) as session:
            run_study(session, pooled)
    else:
        with (
            tempfile.TemporaryDirectory() as folder,
            insitu.local_cluster(write_site_files(pooled, Path(folder))) as cluster,
        ):
            print(f"One coordinator and {len(SITES)} workers run with TLS and the default policy.")
            print()
            run_study(cluster.connect(), pooled)


if __name__ == "__main__":
    try:
        main()
    except insitu.Error as error:
        sys.exit(f"insitu.{type(error).__name__}: {error}")
