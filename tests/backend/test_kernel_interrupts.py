"""An interrupt inside a kernel reaches the caller as KeyboardInterrupt."""

import runpy
import signal
import sys
from contextlib import contextmanager

import pytest
from numba.core import serialize
from numba.core.codegen import CPUCodeLibrary

from sca_bayes.lanes import kernel


@pytest.fixture
def make_arrays(tmp_path):
    source = "import numpy as np\ndef make_arrays(size):\n    return np.zeros(size), np.ones(size)\n"
    (tmp_path / "module.py").write_text(source)
    return kernel(runpy.run_path(str(tmp_path / "module.py"))["make_arrays"])


@contextmanager
def send_sigint_on_entering(function):
    def on_event(frame, event, _):
        if event == "call" and frame.f_code is function.__code__:
            signal.raise_signal(signal.SIGINT)

    original_profiler = sys.getprofile()
    sys.setprofile(on_event)
    try:
        yield
    finally:
        sys.setprofile(original_profiler)


def test_interrupt_while_boxing_the_result_is_not_a_system_error(make_arrays, interruptible):
    make_arrays(2)
    with pytest.raises(KeyboardInterrupt), send_sigint_on_entering(serialize._numba_unpickle):
        make_arrays(2)
    assert make_arrays(2)[1].tolist() == [1, 1]


def test_interrupt_in_an_llvm_callback_is_not_lost(make_arrays, interruptible):
    original_hook = sys.unraisablehook
    with pytest.raises(KeyboardInterrupt), send_sigint_on_entering(CPUCodeLibrary._object_compiled_hook):
        make_arrays(2)
    assert sys.unraisablehook is original_hook and make_arrays(2)[1].tolist() == [1, 1]
