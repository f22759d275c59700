"""Three red cars on a grey road, and a detector of red things, which fog defeats from afar."""

from dataclasses import replace

import cv2
import numpy as np
import worlds_by_hand as world

from drivesim.demo.log import demo_rig
from drivesim.geometry.boxes import Track
from drivesim.scene.graph import Actor

SIZE_M = (4.0, 1.8, 1.5)
PLACES_M = {"near": (11, -3.5, 0.75), "far": (24, 0, 0.75), "behind": (-12, 3, 0.75)}


def _car(name, place_m):
    shell = world.lattice(np.linspace(-2, 2, 21), np.linspace(-0.9, 0.9, 10), np.linspace(-0.65, 0.75, 8))
    body = world.node(shell, 0.08)
    rows = body.visual.rows()
    rows[:, world.column.COLOUR] = 0.9, 0.1, 0.1
    path = world.arc(0, 0.2, place_m)
    return Actor(Track(name, "car", SIZE_M, path), replace(body, visual=body.visual.with_rows(rows)), True)


def red_cars(places_m=PLACES_M, frames=3):
    rig = demo_rig((640, 128)).select(["front", "lidar"])
    rig = replace(rig, cameras=(replace(rig.cameras[0], cy_px=30.0),))
    road = world.node(world.lattice(np.arange(-20, 40), np.arange(-10, 11), [0]), (0.8, 0.8, 0.005))
    cars = [_car(*entry) for entry in places_m.items()]
    return world.scene(world.arc(5, (frames - 1) / 10), ground=road, actors=cars, rig=rig)


def detect(sample):
    for camera, image in sample.images.items():
        red = image[..., 0].astype(int) - image[..., 1] > 40
        for left, top, width, height, area in cv2.connectedComponentsWithStats(red.astype(np.uint8))[2][1:]:
            if area > 100:
                yield {
                    "camera": camera,
                    "label": "car",
                    "score": 0.9,
                    "box_px": (left, top, left + width, top + height),
                }


def detect_near(sample):
    return [box for box in detect(sample) if box["box_px"][3] - box["box_px"][1] > 50]
