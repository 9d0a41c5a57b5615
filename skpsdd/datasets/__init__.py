"""The tasks of the SamplePSDD paper and the density-estimation benchmarks.

Each function returns a Bunch with the rows as ``data`` and their rule as ``constraint``.
Nothing is downloaded: a loader takes the path of your own copy.
"""

from skpsdd.datasets.led import make_led, make_led_pixels
from skpsdd.datasets.preflib import load_preflib
from skpsdd.datasets.tables import load_debd, load_dota2

__all__ = ["load_debd", "load_dota2", "load_preflib", "make_led", "make_led_pixels"]
