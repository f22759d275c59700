import math

import numpy as np
import pytest
from drivesim.weather.fog import AIRLIGHT, echo_through, linear_from_srgb, seen_through, srgb_from_linear
from hypothesis import given
from hypothesis import strategies as st

from drivesim.errors import InputError
from drivesim.state.weather import Weather

FOG = Weather(visibility_m=50).extinction_per_m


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
        ("missing.toml", "missing.toml"),
    ],
)
def test_a_bad_spec_names_its_fault(spec, cause):
    with pytest.raises(InputError, match=cause):
        Weather.parse(spec)


@pytest.mark.parametrize("text", ['visibility_m = "50"', "visibility_m =", "[fog]\nvisibility_m = 50"])
def test_a_bad_file_is_refused(tmp_path, text):
    (tmp_path / "w.toml").write_text(text)
    with pytest.raises(InputError):
        Weather.parse(tmp_path / "w.toml")


def test_check_values_for_a_visibility_of_50_m():
    assert pytest.approx(0.0599, rel=1e-3) == FOG
    assert echo_through(np.array(1.0), np.array(30.0), FOG, 120.0)[0] == pytest.approx(0.0275, rel=0.01)
    assert linear_from_srgb(np.array(0.5)) == pytest.approx(0.2140, rel=1e-3)


def test_five_percent_of_the_contrast_is_left_at_the_visibility():
    black, white = (linear_from_srgb(np.array(seen_through([np.array(v)] * 3, 50.0, FOG))) for v in (0.0, 1.0))
    np.testing.assert_allclose(white - black, 0.05, rtol=1e-6)
    np.testing.assert_allclose(black, 0.95 * np.array(AIRLIGHT), rtol=1e-6)


@given(st.floats(0, 1), st.floats(0, 200), st.floats(0, 200))
def test_two_stretches_of_fog_act_as_one_and_clear_air_as_none(value, near_m, far_m):
    colour = [np.array(value)] * 3
    twice = seen_through(seen_through(colour, far_m, FOG), near_m, FOG)
    np.testing.assert_allclose(twice, seen_through(colour, near_m + far_m, FOG), atol=1e-6)
    np.testing.assert_allclose(seen_through(colour, far_m, Weather().extinction_per_m), value, atol=1e-6)
    np.testing.assert_allclose(srgb_from_linear(linear_from_srgb(colour[0])), value, atol=1e-6)


def test_fog_shortens_a_lidars_reach_and_dark_targets_go_first():
    range_m = np.linspace(1, 120, 1191)

    def reach_m(intensity, extinction_per_m):
        detected = echo_through(np.full_like(range_m, intensity), range_m, extinction_per_m, 120.0)[1]
        assert (np.diff(detected.astype(int)) <= 0).all()
        return range_m[detected].max()

    assert reach_m(0, 0.0) == 120
    assert reach_m(0, FOG) < reach_m(1, FOG) < 50
    assert math.exp(-2 * FOG * reach_m(0, FOG)) == pytest.approx((reach_m(0, FOG) / 120) ** 2, rel=0.03)
