"""What levels of detail cost a scene's first camera, against drawing every Gaussian, over eight of its frames."""

import argparse

import cv2
import numpy as np

import drivesim
from drivesim.render.camera import draw_camera, draw_world, part_poses


def drawn(scene, state, camera):
    """With levels of detail, and with none."""
    time_s = state.time_of(camera.name)
    nodes = [scene.sky, scene.ground, scene.static, *(scene.actors[track.name].node for track in state.actors)]
    poses = part_poses(state.ego.at(time_s) @ camera.ego_from_sensor, [track.path.at(time_s) for track in state.actors])
    both = draw_world(scene, state, camera, time_s), draw_camera(camera, [n.visual.at(time_s) for n in nodes], poses)
    return [drawing.image[:3].clip(0, 1).transpose(1, 2, 0) for drawing in both]


def psnr_db(pairs):
    return -10 * np.log10(np.mean([np.mean((a - b) ** 2) for a, b in pairs]) + 1e-12)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("scene")
    whole = drivesim.Scene.load(parser.parse_args().scene)
    camera, frames = whole.rig.cameras[0], list(whole.recording.frames)
    views = [whole.near(whole.logged_state(frame))[0][:2] for frame in frames[:: -(-len(frames) // 8)]]
    large = [drawn(*view, camera) for view in views]
    print(f"{camera.width_px} x {camera.height_px}: {psnr_db(large):.1f} dB")
    for size_px in ((camera.width_px // 2, camera.height_px // 2), (256, 80)):
        shrunk = [cv2.resize(exact, size_px, interpolation=cv2.INTER_AREA) for _, exact in large]
        small = zip(*(drawn(*view, camera.resized(*size_px)) for view in views), strict=True)
        levels_db, full_db = (psnr_db(zip(images, shrunk, strict=True)) for images in small)
        print(f"{size_px[0]} x {size_px[1]}, against that scaled down: {levels_db:.1f} dB; {full_db:.1f} dB without")
