"""A wrong program or file gives a clear error, shows no cell, and leaves the daemons serving."""

import numpy as np
import pytest

import insitu
from support import PUBLIC, raises_at_next_line

PLANTED = "7355608"
GOOD_ROWS = "".join(f"{row},{PLANTED}\n" for row in range(1, 21))


@pytest.fixture
def table(guarded, visits):
    table = guarded.table("visits")
    yield table
    assert table["age"].sum().compute() == visits["age"].sum()


def test_a_wrong_shape(table):
    X = table[["age", "bmi"]].to_array()
    with raises_at_next_line(insitu.PlanError, "matmul", "2", "3"):
        product = X @ np.ones(3)
        product.sum().compute()


def test_a_type_is_refused_like_a_result(table):
    with raises_at_next_line(insitu.PlanError, "add"):
        _ = (table[["age", "bmi"]].to_array() + np.ones(3)).shape


def test_an_unknown_column(table):
    with raises_at_next_line(insitu.DataError, "agee"):
        column = table["agee"]
        column.mean().compute()


def test_an_unknown_dataset(guarded):
    with raises_at_next_line(insitu.DataError, "vists"):
        guarded.table("vists").count()


@pytest.mark.parametrize(
    "ask",
    [
        lambda x: np.sort(x),
        lambda x: np.argsort(x),
        lambda x: np.cumsum(x),
        lambda x: x[0],
        lambda x: x[:20],
        lambda x: x[[1, 2, 3]],
        lambda x: x.reshape(-1, 2),
        lambda x: np.concatenate([x, x]),
        lambda x: np.outer(x, x),
        lambda x: x[:, None] @ x[None, :],
        lambda x: x * np.ones(191),
        lambda x: x + x[x > 50],
    ],
)
def test_what_needs_all_rows_in_one_place_is_a_planning_error(table, ask):
    line = rf"test_errors.py:{ask.__code__.co_firstlineno}\b"
    with pytest.raises(insitu.PlanError, match=line) as caught:
        ask(table["age"]).sum().compute()
    assert "row" in str(caught.value)


def test_a_singular_matrix(table):
    X = table[["age"]].to_array() * [1, 0]
    with raises_at_next_line(insitu.DataError, "singular"):
        np.linalg.inv(X.T @ X).compute()


@pytest.fixture(scope="module")
def messy(tmp_path_factory):
    """North's files are all good. Each of south's datasets has the fault that it is named for."""
    folder = tmp_path_factory.mktemp("messy")
    contents = {
        "good": f"x,secret\n{GOOD_ROWS}",
        "ragged": f"x,secret\n{GOOD_ROWS}1,{PLANTED},{PLANTED}\n{GOOD_ROWS}",
        "short": f"x,secret\n{GOOD_ROWS}{PLANTED}\n{GOOD_ROWS}",
        "unquoted": f'x,secret\n{GOOD_ROWS}1,"{PLANTED}\n',
        "text": f"x,secret\n{GOOD_ROWS}word{PLANTED},1\n",
        "renamed": f"y,secret\n{GOOD_ROWS}",
    }
    south = {"missing": folder / "absent.csv", "corrupt": folder / "corrupt.parquet"}
    south["corrupt"].write_text(f"PAR1{GOOD_ROWS}")
    for name, text in contents.items():
        south[name] = folder / f"{name}.csv"
        south[name].write_text(text)
    sites = {"north": dict.fromkeys(south, south["good"]), "south": south}
    with insitu.local_cluster(sites) as cluster:
        yield cluster


@pytest.mark.parametrize(
    "dataset", ["missing", "ragged", "short", "unquoted", "corrupt", "text", "renamed"]
)
def test_a_bad_file_names_its_site_and_no_cell(messy, dataset):
    session = messy.connect()
    with raises_at_next_line(insitu.DataError, "south") as caught:
        session.table(dataset)["x"].sum().compute()
    assert "south" in caught.value.sites
    for text in (str(caught.value), str(session.datasets()), messy.workers["south"].log()):
        assert PLANTED not in text
    assert session.table(dataset, exclude=["south"])["x"].sum().compute() == 210
    assert session.table("good")["x"].sum().compute() == 420


def test_a_bad_file_is_listed_with_its_problem(messy):
    problems = {d.name for d in messy.connect().datasets() if d.problem}
    assert problems == {"missing", "ragged", "short", "unquoted", "corrupt"}


@pytest.mark.parametrize(
    "ask",
    [
        lambda cells: (cells.sum() * np.ones(3))[cells.astype(int)].sum(),
        lambda cells: (2 ** -cells.astype(int)).sum(),
        lambda cells: cells.max(),
        lambda cells: cells,
    ],
)
def test_a_failure_caused_by_a_cell_does_not_show_it(messy, ask):
    with pytest.raises(insitu.Error) as caught:
        ask(messy.connect().table("good")["secret"]).compute()
    assert "north" in str(caught.value)
    assert PLANTED not in str(caught.value) + messy.workers["north"].log()


def test_a_file_that_appears_changes_and_goes(tmp_path):
    path = tmp_path / "late.csv"
    with insitu.local_cluster({"north": {"late": path}}, policy=PUBLIC) as cluster:
        session = cluster.connect()
        total = session.table("late")["x"].sum()
        with pytest.raises(insitu.DataError, match="north"):
            total.compute()
        path.write_text("x\n1\n2\n")
        assert total.compute() == 3
        path.write_text("x\n10\n20\n30\n")
        assert total.compute() == 60
        path.write_text("y,x\n5,100\n")
        assert session.table("late")["y"].sum().compute() == 5
        assert total.compute() == 100
        path.unlink()
        with pytest.raises(insitu.DataError, match="north"):
            total.compute()


def test_text_among_numbers_is_explained_until_the_file_is_mended(tmp_path):
    path = tmp_path / "t.csv"
    path.write_text("x\n1\n?\n3\n")
    with insitu.local_cluster({"north": {"t": path}}, policy=PUBLIC) as cluster:
        x = cluster.connect().table("t")["x"]
        with raises_at_next_line(insitu.PlanError, "`x` holds text at north", "`missing`"):
            np.nanmean(x).compute()
        path.write_text("x\n1\nNA\n3\n")
        assert np.nanmean(x).compute() == 2


def test_a_long_text_repeated_beyond_memory_is_an_error(table):
    wide = table["age"][:, None] * np.ones(100_000)
    with raises_at_next_line(insitu.Error, "not enough memory"):
        (np.where(wide > 0, "a" * 1_000_000, "b") == "b").sum().compute()
    assert table.count() > 0
