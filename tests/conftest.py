import subprocess
import sys

import pytest


@pytest.hookimpl(optionalhook=True)
def pytest_xdist_setupnodes():
    """Compile the kernels before the workers start, which would each do so."""
    subprocess.run([sys.executable, "-m", "skpsdd.warm_up"], check=True)
