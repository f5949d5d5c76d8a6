"""The SDK installs with pip, and lives beside other packages."""

import os
import subprocess
import sys

import insitu
from support import ROOT

CHECK_IMPORT = """
import sys, insitu
assert not {"pandas", "pyarrow", "pyspark"} & sys.modules.keys()
ours = [m for name, m in sys.modules.items() if name.startswith("insitu.") and "pb2" in name]
print(insitu.__file__, *sorted({m.DESCRIPTOR.package for m in ours}))
"""


def test_an_installed_copy_imports_without_pandas_or_others_message_names(tmp_path):
    pip = [
        sys.executable,
        "-m",
        "pip",
        "install",
        "--no-deps",
        "--no-index",
        "--no-build-isolation",
    ]
    subprocess.run([*pip, "--quiet", "--target", tmp_path, ROOT / "client/python"], check=True)
    assert (tmp_path / "insitu/py.typed").exists()
    output = subprocess.check_output(
        [sys.executable, "-c", CHECK_IMPORT],
        env={**os.environ, "PYTHONPATH": str(tmp_path)},
        text=True,
    )
    assert output == f"{tmp_path / 'insitu/__init__.py'} insitu.v1 org.nd4j.ir\n"


def test_the_tests_use_this_checkouts_sdk():
    assert insitu.__file__ == str(ROOT / "client/python/src/insitu/__init__.py")
