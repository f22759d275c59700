"""The medium around a sensor: where the fog's patches have drifted to, and where traffic has thrown up spray."""

import numpy as np

from drivesim.geometry.boxes import VEHICLES
from drivesim.geometry.poses import transform
from drivesim.scene.graph import Scene
from drivesim.state.world import WorldState
from drivesim.weather.chance import stream
from drivesim.weather.conditions import Conditions
from drivesim.weather.medium import PUFFS, WAVES, Air

_WAVELENGTHS_M = np.geomspace(30, 140, WAVES)
_PUFF_AGES_S = np.array([0.03, 0.15, 0.35, 0.7])
_SPRAY_FROM_M_S = 5.0  # slower tyres only splash


def air_at(scene: Scene, state: WorldState, conditions: Conditions, eye_m: np.ndarray, time_s: float, seed: int) -> Air:
    rng = stream(seed, "fog")
    headings_rad, starts_rad = rng.uniform(0, 2 * np.pi, (2, WAVES))
    vectors = np.stack([np.cos(headings_rad), np.sin(headings_rad), rng.uniform(-2, 2, WAVES)], 1)
    vectors *= 2 * np.pi / _WAVELENGTHS_M[:, None]
    phases_rad = (starts_rad + vectors @ (eye_m - (conditions.drift_m.real, conditions.drift_m.imag, 0))) % (2 * np.pi)
    height_m = eye_m[2] - scene.terrain.height_m(state.ego.at(state.time_s)[:2, 3])
    return Air(
        fog_per_m=conditions.fog_per_m * np.exp(-conditions.thinning_per_m * height_m),
        thinning_per_m=conditions.thinning_per_m,
        waves=np.column_stack([np.full(WAVES, conditions.patchiness / WAVES), vectors, phases_rad]).tolist(),
        shower_per_m=conditions.shower_per_m,
        puffs=_spray(state, conditions, eye_m, time_s).tolist(),
        airlight=conditions.airlight,
    )


def _spray(state: WorldState, conditions: Conditions, eye_m: np.ndarray, time_s: float) -> np.ndarray:
    """Puffs where each vehicle's tail was a moment ago, which spread and thin. Those that fill most of the view."""
    puffs = [np.zeros((PUFFS, 5))]
    for track in state.actors if conditions.water_mm else ():
        speed_m_s = float(np.linalg.norm(track.path.velocity_m_s(time_s)))
        if track.label in VEHICLES and speed_m_s > _SPRAY_FROM_M_S:
            length_m, width_m, height_m = track.size_m
            spreads_m = width_m * (0.3 + 0.35 * _PUFF_AGES_S)
            tails_m = transform(track.path.at(time_s - _PUFF_AGES_S), np.array([-length_m / 2, 0, 0.3 - height_m / 2]))
            tails_m[:, :2] += np.outer(_PUFF_AGES_S, (conditions.wind_m_s.real, conditions.wind_m_s.imag))
            depth = min(conditions.water_mm, 3) * (speed_m_s - _SPRAY_FROM_M_S) / 60
            puffs.append(np.column_stack([tails_m - eye_m, 1 / spreads_m, depth * np.exp(-_PUFF_AGES_S / 0.6)]))
    found = np.concatenate(puffs)
    worth = found[:, 4] / (1 + (found[:, :3] ** 2).sum(1) * found[:, 3] ** 2)
    return found[np.argsort(-worth, kind="stable")[:PUFFS]]
