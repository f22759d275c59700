import io
import os

import numpy as np
import pytest
from PIL import Image

from drivesim.errors import InputError
from drivesim.logs.images import read_image
from drivesim.logs.reading import inside, numbered_files, read_bytes


@pytest.mark.parametrize("name", ["../a", "a/../../b", "/a", "C:\\a", "c:a", "a\\..\\..\\b", "\\\\a\\b\\c", "", "a\0"])
def test_a_name_cannot_lead_outside(tmp_path, name):
    with pytest.raises(InputError, match=r"table\.json: names the file .* not inside the log"):
        inside(tmp_path, name, tmp_path / "table.json")


def test_a_name_may_have_either_slash(tmp_path):
    assert inside(tmp_path, "./a\\b/c..d", tmp_path) == tmp_path / "a/b/c..d"


def test_sizes_are_checked_before_reading(tmp_path):
    (path := tmp_path / "big").touch()
    os.truncate(path, 2**28 + 1)
    with pytest.raises(InputError, match="big: has 268,435,457 bytes, but the limit is 268,435,456"):
        read_bytes(path)
    Image.new("1", (8193, 1)).save(path, "PNG")
    with pytest.raises(InputError, match="8,193 pixels on a side"):
        read_image(path, (8193, 1))


def test_faulty_images_are_named(tmp_path):
    pixels = np.random.default_rng(0).integers(0, 255, (40, 60, 3), np.uint8)
    Image.fromarray(pixels).save(content := io.BytesIO(), "JPEG")
    whole = content.getvalue()
    assert read_image(tmp_path / "a", (60, 40), whole).shape == (40, 60, 3)
    for size_px, data, cause in [
        ((60, 40), whole[:-400], "truncated"),
        ((6, 4), whole, "6 x 4"),
        ((6, 4), b"", "JPEG"),
    ]:
        with pytest.raises(InputError, match=f"a: .*{cause}"):
            read_image(tmp_path / "a", size_px, data)


def test_numbered_files_have_a_suffix_in_either_case(tmp_path):
    for name in ("10.PKL.GZ", "02.pkl.gz", "._02.pkl.gz", "03 (copy).pkl.gz", "04.gz"):
        (tmp_path / name).touch()
    assert list(numbered_files(tmp_path, ".pkl.gz")) == [2, 10]
