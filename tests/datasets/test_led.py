import numpy as np
import pytest

from skpsdd import Constraint
from skpsdd.datasets import make_led, make_led_pixels

SEGMENT_CODES = [0x3F, 0x06, 0x5B, 0x4F, 0x66, 0x6D, 0x7D, 0x07, 0x7F, 0x6F]


@pytest.mark.parametrize(("make", "width"), [(make_led, 14), (make_led_pixels, 157)])
def test_rows_show_their_digit_and_obey_the_constraint(make, width):
    led = make(5000, random_state=0)
    assert led.data.shape == (5000, width)
    assert (led.data[:, :7] @ 2 ** np.arange(7) == np.take(SEGMENT_CODES, led.target)).all()
    assert set(led.target) == set(range(10))
    assert Constraint.from_formula(led.constraint, width).check(led.data).all()
    assert (make(5000, random_state=0).data == led.data).all()
    assert (make(5000, random_state=1).data != led.data).any()
    with pytest.raises(ValueError, match="n_samples"):
        make(0)


def test_readings_are_faulty_and_free():
    led = make_led(random_state=0)
    assert 0.1 < (led.data[:, :7] != led.data[:, 7:]).mean() < 0.2
    assert Constraint.from_formula(led.constraint, 14).count() == 10 * 2**7


def test_pixel_rules_forbid_stray_and_dark_strokes():
    led = make_led_pixels(200, random_state=0)
    stray, dark = led.data[led.target == 1][:2]
    stray[7:].reshape(15, 10)[4, 1] = 1
    dark[7:].reshape(15, 10)[2:7, 8] = 0
    assert not Constraint.from_formula(led.constraint, 157).check([stray, dark]).any()
