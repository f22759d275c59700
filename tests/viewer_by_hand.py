"""A small street for the viewer, whose names would be markup if a page let them."""

import base64
import io
from dataclasses import replace

import numpy as np
import worlds_by_hand as hand
from PIL import Image

from drivesim.demo.log import demo_rig

PARKED = '<img src=x onerror="document.title=1"> **[a](b)**.\\'
LOG = "<script>document.title=1</script>"


def street():
    ground = hand.node(hand.lattice(np.arange(-5, 70), np.arange(-9, 10), 0), (0.7, 0.7, 0.01), shade=0.3)
    walls = hand.node(hand.lattice(np.arange(0, 70, 2), [-9, 9], [1, 3]), (0.8, 0.1, 0.8), shade=0.6)
    actors = [
        hand.actor(PARKED, hand.arc(0, 0, (14, -3.5, 0.75)), parked=True),
        hand.actor("__proto__", hand.arc(10, start_m=(24, 3.5, 0.75))),
    ]
    rig = demo_rig((192, 96))
    rig = replace(rig, cameras=rig.cameras[:1], lidars=(replace(rig.lidars[0], columns=256),))
    ground = replace(ground, visual=replace(ground.visual, setback_m=1.0))
    scene = hand.scene(ground=ground, static=walls, actors=actors, rig=rig)
    return replace(scene, recording=replace(scene.recording, name=LOG))


def decoded(url):
    return np.asarray(Image.open(io.BytesIO(base64.b64decode(url.partition(",")[2]))))
