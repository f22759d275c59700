"""What the pages share. Each is one HTML file that holds its own style and pictures."""

import base64
import io
from collections.abc import Mapping
from html import escape
from importlib.resources import files
from pathlib import Path
from string import Template

import numpy as np
from PIL import Image

Table = list[list[str]]  # of plain text, with the heads first


def photo_url(image: np.ndarray) -> str:
    return _data_url(image, quality=88)


def diagram_url(image: np.ndarray) -> str:
    return _data_url(image, lossless=True, quality=30)


def _data_url(image: np.ndarray, **settings: int) -> str:
    encoded = io.BytesIO()
    Image.fromarray(image).save(encoded, "WEBP", method=1, **settings)
    return "data:image/webp;base64," + base64.b64encode(encoded.getvalue()).decode()


def table(cells: Table) -> str:
    head, *rows = ([escape(cell) for cell in row] for row in cells)
    lines = "".join(f"<tr><th>{title}<td>{'<td>'.join(cells)}" for title, *cells in rows)
    return f"<figure><table><tr><th>{'<th>'.join(head)}{lines}</table></figure>"


def figure(title: str, note: str, html: str) -> str:
    return f"<figure><figcaption><span>{escape(title)}</span><span>{escape(note)}</span></figcaption>{html}</figure>"


def image_figure(title: str, note: str, layout: str, urls: Mapping[str, str]) -> str:
    images = "".join(f'<img src="{url}" alt="{escape(f"{title}: {what}")}">' for what, url in urls.items())
    return figure(title, note, f'<div class="{layout}">{images}</div>')


def filled(template: str, **fields: str) -> str:
    return Template(files("drivesim.cli").joinpath(f"{template}.html").read_text("utf-8")).substitute(fields)


def document(kind: str, lead: str, facts: Mapping[str, str], **fields: str) -> str:
    """The template `kind`.html, filled with `fields` of HTML, under a header of plain text."""
    return filled(
        "shell",
        kind=kind,
        lead=escape(lead),
        facts="".join(f"<div><dt>{escape(k)}</dt><dd>{escape(v)}</dd></div>" for k, v in facts.items()),
        body=filled(kind, **fields),
    )


def is_document(kind: str, path: Path) -> bool:
    with path.open("rb") as file:
        return f'<meta name="generator" content="drivesim {kind}">'.encode() in file.read(512)
