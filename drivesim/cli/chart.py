"""Line charts of shares, as SVG."""

from collections.abc import Mapping, Sequence
from html import escape

_COLOURS = ("#62d0dc", "#ffc857", "#c792ea", "#82eb82", "#ff785a", "#7aa2f7")
_LEFT, _RIGHT, _TOP, _BOTTOM = 36, 450, 12, 172
_LEGEND_COLUMNS = 3


def chart(title: str, ticks: Sequence[str], lines: Mapping[str, Sequence[float | None]]) -> str:
    """Each line has a value from 0 to 1, or None, at each tick. A tick is broken into rows at each = and comma."""
    xs = [_LEFT + (_RIGHT - _LEFT) * (k + 0.5) / len(ticks) for k in range(len(ticks))]
    rows = [tick.replace("=", ",").split(",")[:4] for tick in ticks]
    legend_y = _BOTTOM + 26 + 13 * max(map(len, rows))

    def y(share: float) -> float:
        return _BOTTOM + (_TOP - _BOTTOM) * share

    parts = [
        f'<path d="M{_LEFT} {y(share)}H{_RIGHT}" stroke="#283040"/><text x="18" y="{y(share) + 4}">{share:g}</text>'
        for share in (0, 0.25, 0.5, 0.75, 1)
    ]
    for x, tick in zip(xs, rows, strict=True):
        parts += [f'<text x="{x:.0f}" y="{_BOTTOM + 16 + 13 * k}">{escape(row)}</text>' for k, row in enumerate(tick)]
    drawn = {name: values for name, values in lines.items() if any(value is not None for value in values)}
    for k, (name, values) in enumerate(drawn.items()):
        points = [(round(x), round(y(value), 1)) for x, value in zip(xs, values, strict=True) if value is not None]
        row, column = divmod(k, _LEGEND_COLUMNS)
        colour = _COLOURS[k % len(_COLOURS)]
        parts += [
            f'<polyline points="{" ".join(f"{a},{b}" for a, b in points)}" fill="none" stroke="{colour}"/>',
            *(f'<circle cx="{a}" cy="{b}" r="3" fill="{colour}"/>' for a, b in points),
            f'<text x="{105 + 138 * column}" y="{legend_y + 14 * row}" fill="{colour}">{escape(name[:26])}</text>',
        ]
    height = legend_y + 14 * -(-len(drawn) // _LEGEND_COLUMNS)
    style = 'fill="#9aa6b8" font-size="11" text-anchor="middle"'
    return f'<svg role="img" aria-label="{escape(title)}" viewBox="0 0 460 {height}" {style}>{"".join(parts)}</svg>'
