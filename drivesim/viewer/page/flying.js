// Moving the eye with the mouse and the keys.

import { movers, painters } from "./frames.js";
import { axis, hurried } from "./keys.js";
import { $, clamp, turned } from "./page.js";
import { state } from "./state.js";
import { movableEye } from "./views.js";

const SPEED_M_S = 6, HURRY = 4, WHEEL_M = 0.01, PAN_M = 0.02; // the last two for each pixel

function fly(ahead_m, left_m, up_m) {
  const eye = movableEye(), way_m = turned([ahead_m, left_m, up_m], eye.yaw_rad);
  eye.position_m = eye.position_m.map((m, k) => m + way_m[k]);
}

export function drag(across_px, down_px, pans) {
  if (pans) return fly(0, across_px * PAN_M, down_px * PAN_M);
  const eye = movableEye(), per_px = (eye.field_deg * Math.PI) / 180 / $("stage").clientWidth;
  eye.yaw_rad += across_px * per_px;
  eye.pitch_rad = clamp(eye.pitch_rad - down_px * per_px, -Math.PI / 2, Math.PI / 2);
}

// The eye stays where it is, and only its frame changes.
function follow(follows) {
  const eye = movableEye(), { position_m, yaw_rad } = state.shown.ego;
  eye.position_m = follows
    ? turned(eye.position_m.map((m, k) => m - position_m[k]), -yaw_rad)
    : turned(eye.position_m, yaw_rad).map((m, k) => m + position_m[k]);
  Object.assign(eye, { follows, yaw_rad: eye.yaw_rad + (follows ? -yaw_rad : yaw_rad) });
}

export function setUpFlying() {
  $("stage").oncontextmenu = (event) => event.preventDefault();
  $("stage").onwheel = (event) => {
    event.preventDefault();
    const { pitch_rad } = movableEye(), way_m = -event.deltaY * WHEEL_M * (event.deltaMode ? 30 : 1);
    fly(way_m * Math.cos(pitch_rad), 0, -way_m * Math.sin(pitch_rad));
  };
  $("follows").onchange = ({ target }) => state.shown && follow(target.checked);
  painters.push(() => ($("follows").checked = state.view.eye.follows));
  movers.push((duration_s) => {
    const way = ["ahead", "left", "up"].map(axis), step_m = SPEED_M_S * (hurried() ? HURRY : 1) * Math.min(duration_s, 0.3);
    if (state.drive === null && way.some(Boolean)) fly(...way.map((sign) => sign * step_m));
  });
}
