"""A made-up cohort at three sites, for the tests of formulas and of validation."""

import numpy as np
import pandas as pd

from support import merge_sites, split, write_sites

COHORT_ROWS = {"east": 150, "north": 210, "south": 240}


def make_cohort():
    """`grade` has no 4 at east, and `arm` no "b". Only `bmi` and `ward` have missing cells."""
    random = np.random.default_rng(11)
    count = sum(COHORT_ROWS.values())
    frame = pd.DataFrame(
        {
            "age": random.integers(20, 90, count),
            "dose": random.gamma(3, 1, count).round(3) + 0.1,
            "bmi": random.normal(27, 4, count).round(1),
            "grade": random.choice([10, 2, 3, 4], count),
            "arm": random.choice(["c", "a", "b"], count),
            "ward": random.choice(["eye", "lung", "größe"], count),
            "smoker": random.random(count) < 0.4,
            "blood pressure": random.normal(120, 9, count).round(),
        }
    )
    east = frame.index < COHORT_ROWS["east"]
    frame.loc[east & (frame["grade"] == 4), "grade"] = 3
    frame.loc[east & (frame["arm"] == "b"), "arm"] = "c"
    eta = 0.05 * (frame["age"] - 55) + 0.4 * (frame["dose"] - 3) + (frame["arm"] == "a") - 0.6
    frame["y"] = eta + random.normal(size=count)
    frame["risk"] = 1 / (1 + np.exp(-eta))
    frame["event"] = (random.random(count) < frame["risk"]).astype(int)
    frame.loc[5::23, "bmi"] = np.nan
    frame.loc[7::31, "ward"] = None
    return frame


def cohort_sites(cohort, folder):
    """North's columns and rows come in reverse."""
    frames = split(cohort, COHORT_ROWS)
    frames["north"] = frames["north"].iloc[::-1, ::-1]
    return write_sites(folder, "cohort", frames)


def cohort_sites_under(policies, cohort, folder):
    """As `cohort_sites`, with the same rows once more under each named policy."""
    files = cohort_sites(cohort, folder)
    others = {
        site: {name: {"path": own["cohort"], "policy": policy} for name, policy in policies.items()}
        for site, own in files.items()
    }
    return merge_sites(files, others)


def in_site_order(cohort):
    """The rows as the sites of `cohort_sites` pool them."""
    east, north, south = split(cohort, COHORT_ROWS).values()
    return pd.concat([east, north.iloc[::-1], south], ignore_index=True)
