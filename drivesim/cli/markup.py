"""What the pages share. Each is one HTML file that holds its own style and pictures."""

import base64
import io
from collections.abc import Mapping
from html import escape
from importlib.resources import files
from string import Template

import numpy as np
from PIL import Image


def photo_url(image: np.ndarray) -> str:
    return _data_url(image, quality=88)


def diagram_url(image: np.ndarray) -> str:
    return _data_url(image, lossless=True, quality=30)


def _data_url(image: np.ndarray, **settings: int) -> str:
    encoded = io.BytesIO()
    Image.fromarray(image).save(encoded, "WEBP", method=1, **settings)
    return "data:image/webp;base64," + base64.b64encode(encoded.getvalue()).decode()


def document(kind: str, lead: str, facts: Mapping[str, str], **fields: str) -> str:
    """The template `kind`.html, filled with `fields` of HTML, under a header of plain text."""

    def template(name: str) -> Template:
        return Template(files("drivesim.cli").joinpath(f"{name}.html").read_text("utf-8"))

    return template("shell").substitute(
        kind=kind,
        lead=escape(lead),
        facts="".join(f"<div><dt>{escape(k)}</dt><dd>{escape(v)}</dd></div>" for k, v in facts.items()),
        body=template(kind).substitute(fields),
    )
