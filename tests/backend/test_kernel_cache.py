import shutil
import subprocess
import sys

import pytest

from sca_bayes import lanes

CONSTANT_READER = """from sca_bayes import constants
from sca_bayes.constants import LIMIT, Level
from sca_bayes.lanes import helper, kernel

DERIVED = LIMIT + 0


@kernel
def read():
    return {expression}


@helper
def get_limit():
    return LIMIT


@helper
def get_default(limit=LIMIT):
    return limit
"""

KERNEL = """from sca_bayes.lanes import LANES, kernel


@kernel
def width():
    return LANES
"""


def test_a_cached_kernel_is_reused_until_a_file_that_it_draws_on_changes(tmp_path):
    def run():
        code = "from sca_bayes.wide import width; print(width(), len(width.stats.cache_hits))"
        return subprocess.check_output([sys.executable, "-B", "-c", code], cwd=tmp_path, text=True).split()

    (package := tmp_path / "sca_bayes").mkdir()
    (package / "__init__.py").touch()
    (package / "wide.py").write_text(KERNEL)
    shutil.copy(lanes.__file__, copy := package / "lanes.py")
    assert (run(), run()) == (["8", "0"], ["8", "1"])
    copy.write_bytes(copy.read_bytes().replace(b"LANES = 8", b"LANES = 4"))
    assert run() == ["4", "0"]


@pytest.mark.parametrize(
    "expression", ["LIMIT", "constants.LIMIT", "DERIVED", "get_limit()", "get_default()", "Level.TOP.value"]
)
def test_cache_key_covers_a_constant_from_another_file(expression, tmp_path):
    def run_kernel(limit):
        (package / "constants.py").write_text(
            f"import enum\nLIMIT = {limit}\nclass Level(enum.Enum):\n    TOP = LIMIT\n"
        )
        code = "from sca_bayes.reader import read; print(read(), len(read.stats.cache_hits))"
        return subprocess.check_output([sys.executable, "-B", "-c", code], cwd=tmp_path, text=True).split()

    (package := tmp_path / "sca_bayes").mkdir()
    (package / "__init__.py").touch()
    shutil.copy(lanes.__file__, package)
    (package / "reader.py").write_text(CONSTANT_READER.format(expression=expression))
    assert [run_kernel(limit) for limit in (1, 1, 2)] == [["1", "0"], ["1", "1"], ["2", "0"]]
