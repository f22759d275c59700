"""Naming conditions, and what follows from them."""

import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from worlds_by_hand import scene

from drivesim.errors import InputError
from drivesim.state.weather import KEYS, Weather
from drivesim.weather.conditions import Conditions

RECORDING = scene().recording


def test_presets_pairs_and_files(tmp_path):
    file = tmp_path / "a=b.toml"
    file.write_bytes(b"\xef\xbb\xbf# saved on Windows\r\nvisibility_m = 50\r\n")
    for spec in ("visibility_m=50", " visibility_m = 5e1, ", file, str(file), Weather(50)):
        assert Weather.parse(spec) == Weather(visibility_m=50)
    assert Weather.parse("clear") == Weather.parse("visibility_m=inf") == Weather()
    assert Weather.parse("Fog").visibility_m < 100 < Weather.parse("haze").visibility_m < math.inf


@pytest.mark.parametrize(
    ("spec", "cause"),
    [
        ("", "no preset"),
        ("foggy", "clear, overcast, haze, fog"),
        ("visibility=50", "unknown key visibility; the keys are visibility_m"),
        ("visibility_m=far", "not key=number"),
        ("visibility_m=0", "must be a number"),
        ("visibility_m=-5", "must be a number"),
        ("visibility_m=nan", "must be a number"),
        ("rain_mm_h=-1", "rain_mm_h is -1.0, but must be a number from 0 to 200"),
        ("lux=1,lux=2", "lux is given twice"),
        ("rain_mm_h=2,5", "'5' is no preset"),
        ("missing.toml", "missing.toml"),
    ],
)
def test_a_bad_spec_names_its_fault(spec, cause):
    with pytest.raises(InputError, match=cause):
        Weather.parse(spec)


@pytest.mark.parametrize(
    "text",
    [
        'visibility_m = "50"',
        "visibility_m =",
        "[fog]\nvisibility_m = 50",
        "later = 3",
        "dirt = true",
        "[[later]]\ntime_s = -1",
        "[[later]]\ntime_s = true",
        pytest.param(f"visibility_m = {10**400}", id="huge"),
        "# nothing",
    ],
)
def test_a_bad_file_is_refused(tmp_path, text):
    (tmp_path / "w.toml").write_text(text)
    with pytest.raises(InputError):
        Weather.parse(tmp_path / "w.toml")


@given(st.sampled_from(list(KEYS)), st.floats())
def test_a_value_is_kept_or_refused_by_name(key, value):
    low, high = KEYS[key].metadata["range"]
    if low <= value <= high:
        conditions = Conditions.of(Weather.parse(f"{key}={value!r}"), RECORDING, 1.0)
        assert all(np.isfinite(number) for name, number in vars(conditions).items() if name != "readout_s")
    else:
        with pytest.raises(InputError, match=f"{key} is .* from {low:g} to"):
            Weather(**{key: value})


def test_presets_combine_and_keys_win():
    assert Weather.parse("rain_mm_h=3, night,RAIN") == Weather(rain_mm_h=3, lux=0.3)


def test_weather_changes_steadily_and_the_air_drifts_by_the_winds_integral(tmp_path):
    (tmp_path / "w.toml").write_text(
        "wind_m_s = 0\nwind_heading_deg = 0\n[[later]]\ntime_s = 2\nwind_m_s = 4\nvisibility_m = 30\nlux = 2\n"
        "[[later]]\ntime_s = 3\nrain_mm_h = 10"
    )
    start, middle, end = (Conditions.of(Weather.parse(tmp_path / "w.toml"), RECORDING, t) for t in (0, 1, 5))
    assert not start.hazy and not start.shaded
    assert (middle.fog_per_m, middle.lux, middle.rain_mm_h) == pytest.approx((math.log(20) / 60, 200, 0))
    assert (end.fog_per_m, end.lux, end.rain_mm_h) == pytest.approx((math.log(20) / 30, 2, 10))
    assert (middle.drift_m, end.drift_m) == pytest.approx((1, 4 + 3 * 4))


@pytest.mark.parametrize("step", ["rain", Weather(later=((1, Weather(50)),))])
def test_a_change_that_would_not_take_effect_is_refused(step):
    with pytest.raises(InputError, match="each of later"):
        Weather(later=((2, step),))
