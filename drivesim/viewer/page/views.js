// The strip of views: a free camera, each of the rig's cameras and each LiDAR. And what is drawn over them.

import { changed, chores, painters } from "./frames.js";
import { $, call, make } from "./page.js";
import { setting, state } from "./state.js";

const EYE = { position_m: [1.5, 0, 1.7], yaw_rad: 0, pitch_rad: 0, field_deg: 64, follows: true };
const ABOVE = { ...EYE, position_m: [-17, 0, 12], pitch_rad: 0.55, field_deg: 80 };

export let free;

export function goHome(view) {
  state.view = Object.assign(view, { eye: structuredClone(view.home) });
  changed();
}

// A rig's camera is fixed to the car, so moving on from it takes the free one.
export function movableEye() {
  if (state.view.fixed) state.view = Object.assign(free, { eye: structuredClone(state.view.home) });
  changed();
  return state.view.eye;
}

function addView(title, view, size_px) {
  const image = make("img", { alt: "" }), button = make("button", { title }, image, make("span", {}, title));
  view.eye = structuredClone(view.home);
  button.onclick = () => {
    if (state.view === view) goHome(view);
    state.view = view;
    changed();
  };
  $("sensors").append(button);

  let drawn;
  const look = () => ({ setting: setting(), sensor: view.sensor, eye: view.eye, size_px });
  const wanted = () => JSON.stringify([look(), state.shown?.time_s]); // a drive's time is in no setting
  painters.push(() => {
    button.ariaPressed = state.view === view;
    image.classList.toggle("stale", drawn !== wanted());
  });
  chores.push(async () => {
    const asked = wanted();
    if (drawn === asked) return;
    image.src = (await call("picture", look())).image;
    drawn = asked;
    image.classList.remove("stale");
  });
  return view;
}

export function setUpViews({ cameras, lidars, front }) {
  // The free camera sees no higher or lower than the front one, so that it opens on what the log observed.
  const { eye, rise = Infinity } = cameras.find(({ name }) => name === front) ?? {};
  const tallest = Math.max(rise / Math.tan((EYE.field_deg * Math.PI) / 360), 0.35);
  const size_px = [360, Math.round(360 * Math.min(tallest, 0.55))];
  state.view = free = addView("Free camera", { sensor: null, home: { ...EYE, ...eye }, tallest }, size_px);
  for (const { name, eye } of cameras) addView(name, { sensor: name, home: { ...EYE, ...eye }, fixed: true }, [480, 190]);
  for (const name of lidars) addView(name, { sensor: name, home: ABOVE }, [320, 190]);

  for (const name of Object.keys(state.overlays)) {
    $(name).onclick = () => {
      $(name).ariaPressed = state.overlays[name] = !state.overlays[name];
      changed();
    };
  }
  $("points").hidden = !lidars.length;
  painters.push(() => {
    const { observed, returns, ranges } = state.shown ?? {};
    $("ranges").hidden = !ranges;
    if (ranges && $("ranges").src !== ranges) $("ranges").src = ranges;
    if (!state.shown) return;
    $("facts").value = ranges ? `${returns.toLocaleString("en")} returns` : `${Math.round(100 * observed)}% observed`;
  });
}
