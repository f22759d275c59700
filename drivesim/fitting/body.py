"""Finding the car's own body in its cameras' images, and keeping it out of the loss.

Plain asphalt stays the same from one image to the next, and so does a lane line. But only the body has an outline that
stays put although it lies across the way that the ground flows, with less going on under it than over it.
"""

import cv2
import numpy as np
from scipy import ndimage

from drivesim.compute import gpu
from drivesim.compute.threads import parallel_map
from drivesim.fitting.kernels.photometric import Pulls, Weights, image_pulls
from drivesim.geometry.poses import invert, transform
from drivesim.geometry.trajectory import Trajectory
from drivesim.logs.log import Log
from drivesim.render.formulas.camera import develop
from drivesim.scene.body import Body
from drivesim.sensors.camera import Camera

_FEWEST_PHOTOS, _MOST_PHOTOS = 6, 16
_APART_M = 0.5  # that the car must have moved between two photos
_WIDTH_PX = 400  # at which the search is made
_GROUND_WITHIN_M = 20.0  # farther off, things may well keep their place in the image
_WEAKEST_EDGE = 0.03  # in log brightness per pixel
_ACROSS_FLOW = 0.3  # the least sine of the angle between an outline and the flow
_NARROWEST = 0.3  # of the image's width, over which an outline must cross the flow: more than the car ahead does
_QUIETER = 0.3  # than the scene just over the outline


def find_bodies(log: Log, held_out: frozenset[int], ego: Trajectory) -> dict[str, Body]:
    """By camera, for those that see one."""

    def find(camera: Camera) -> Body | None:
        moved: list = []
        for capture in log.images.get(camera.name, ()):
            if capture.frame not in held_out:
                place_m = ego.at(capture.time_s)[:3, 3]
                if not moved or np.linalg.norm(place_m - moved[-1][1]) > _APART_M:
                    moved.append((capture, place_m))
        if len(moved) < _FEWEST_PHOTOS:
            return None
        captures = [moved[k][0] for k in np.unique(np.linspace(0, len(moved) - 1, _MOST_PHOTOS).astype(int))]
        times_s = np.array([capture.time_s for capture in captures])
        steps_m = (invert(ego.at(times_s)) @ ego.at(times_s + 0.1))[:, :3, 3]
        return find_body(camera, [capture.load() for capture in captures], np.median(steps_m, 0))

    found = zip(log.rig.cameras, parallel_map(find, log.rig.cameras), strict=True)
    return {camera.name: body for camera, body in found if body}


def find_body(camera: Camera, images: list[np.ndarray], heading: np.ndarray) -> Body | None:
    """`images` are from different places, and `heading` is the usual direction of travel in the ego's frame."""
    width_px = min(_WIDTH_PX, camera.width_px)
    size = width_px, max(round(camera.height_px * width_px / camera.width_px), 1)
    flow = _ground_flow(camera.resized(*size), heading)
    if not flow.any():
        return None
    first = min(int(flow.any((1, 2)).argmax()), max(size[1] - 2, 0))
    levels = [
        np.log(cv2.resize(image, size, interpolation=cv2.INTER_AREA)[first:] + np.float32(16)) for image in images
    ]
    heights_px = _enclosed(*_lasting_edges(levels, flow[first:]), levels) * camera.height_px / size[1]
    if not heights_px.any():
        return None
    heights_px = np.interp(
        (np.arange(camera.width_px) + 0.5) * width_px / camera.width_px - 0.5, np.arange(width_px), heights_px
    )
    picture = np.zeros((camera.height_px, camera.width_px, 4), np.uint8)
    picture[..., 3] = 255 * np.clip(heights_px - np.arange(camera.height_px)[::-1, None], 0, 1)
    rows = slice(-int(heights_px.max()) - 8, None)  # with a few to spare, which resizing mixes in
    picture[rows, :, :3] = np.median([image[rows] for image in images], 0)
    return Body(picture)


def _ground_flow(camera: Camera, heading: np.ndarray) -> np.ndarray:
    """[height, width, 2]: the unit direction in which near, level ground would flow, and 0 where none is in view."""
    pixels_px, mount = camera.pixel_centres_px(), camera.ego_from_sensor
    rays = camera.unproject(pixels_px)
    inverse_depth = -(rays @ mount[2, :3]) / max(mount[2, 3], 0.3)
    step = transform(invert(mount), mount[:3, 3] + 1e-3 * heading / (np.linalg.norm(heading) + 1e-9))
    flow = camera.project(rays - step)[0] - camera.project(rays)[0]
    near = inverse_depth > 1 / _GROUND_WITHIN_M
    return flow * (near / (np.linalg.norm(flow, axis=-1) + 1e-12))[..., None]


def _lasting_edges(levels: list[np.ndarray], flow: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The strength of the edge that most photos have at each pixel, and whether it always crosses the flow one way."""
    slopes = np.array([[cv2.Sobel(image, -1, 1 - k, k, scale=1 / 8) for image in levels] for k in (0, 1)])
    spare, flow = len(levels) // 5, flow.astype(np.float32)
    strength = np.sort(np.hypot(*slopes).max(-1), 0)[spare] * flow.any(-1)
    along = np.sort(slopes[0] * flow[..., :1] + slopes[1] * flow[..., 1:], 0)
    lasting = np.maximum(along[spare], -along[-1 - spare])
    return strength, ((lasting > _WEAKEST_EDGE) & (lasting > _ACROSS_FLOW * np.hypot(*slopes.mean(1)))).any(-1)


def _best_outline(strength: np.ndarray, across: np.ndarray, change: np.ndarray) -> np.ndarray:
    """Its height over the bottom in each column, which may be 0: the smooth path from side to side that keeps most to
    strong edges across the flow, with much change over them and little under them."""
    local = np.pad(cv2.blur(change, (9, 3)), ((4, 4), (0, 0)), "edge")
    calming = (local[:-8] - local[8:]) / (local[:-8] + local[8:] + 1e-3)
    merits = np.minimum(strength / (10 * _WEAKEST_EDGE), 1) + 0.5 * across + 1.5 * calming
    rewards = np.where(strength > _WEAKEST_EDGE, merits, -1)
    enclosed = np.minimum(change / (change.mean() + 1e-6), 1)[::-1].cumsum(0)
    rewards = np.vstack([np.zeros(strength.shape[1]), rewards[::-1] - 0.15 * enclosed])
    heights = np.arange(len(rewards))
    climbs = 0.1 * np.subtract.outer(heights, heights) ** 2
    totals, origins = np.zeros(len(rewards)), []
    for column in rewards.T:
        options = totals - climbs
        origins.append(options.argmax(1))
        totals = options.max(1) + column
    path = [totals.argmax()]
    for origin in origins[:0:-1]:
        path.append(origin[path[-1]])
    return np.array(path[::-1])


def _enclosed(strength: np.ndarray, across: np.ndarray, levels: list[np.ndarray]) -> np.ndarray:
    """For each column, how many rows at the bottom are the body's."""
    details = np.array([(image - cv2.blur(image, (5, 5))).mean(-1) for image in levels])
    change = abs(np.diff(details, axis=0)).mean(0)  # of fine detail in log brightness, which exposure and shade keep
    (height, width), outline = strength.shape, _best_outline(strength, across, change)
    rises, heights = np.arange(height, 0, -1)[:, None] - outline, np.zeros(width)
    for (run,) in ndimage.find_objects(ndimage.label(outline > 0)[0]):
        rise, crossings = rises[:, run], across[:, run][rises[:, run] == 0]
        under, over = change[:, run][rise < -3], change[:, run][(rise > 3) & (rise < 12)]
        distinct = crossings.sum() >= _NARROWEST * width
        if distinct and under.size and over.size and under.mean() < _QUIETER * over.mean():
            heights[run] = outline[run] - 0.5
    return heights


def pulls_around(
    body: Body | None,
    image: np.ndarray,
    alpha: np.ndarray,
    photo: np.ndarray,
    codes: np.ndarray,
    tone: np.ndarray,
    weights: Weights,
) -> Pulls:
    """As `image_pulls`, as if the photo showed just what we drew wherever the body hides the scene."""
    if body is None:
        return image_pulls(image, alpha, photo, codes, tone, weights)
    hidden = body.hidden(*alpha.shape[::-1])
    rows, photo = slice(hidden.any(1).argmax(), None), gpu.placed(photo).copy()
    ours = develop(image[:3, rows], alpha[rows], *tone[-1].reshape(3, 3, 1, -1))
    photo[:, rows] = np.where(hidden[rows], (255 * ours + 0.5).clip(0, 255), photo[:, rows])
    pulls = image_pulls(image, alpha, photo, codes, tone, weights)
    pulls.by_image[:, rows] *= ~hidden[rows]
    pulls.by_alpha[rows] *= ~hidden[rows]
    return pulls
