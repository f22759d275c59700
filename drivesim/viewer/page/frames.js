// The one loop that asks for pictures. It has one request out at a time, for the latest state, so none grows stale.

import { $, call, clamp, complain } from "./page.js";
import { setting, state } from "./state.js";

const SCALES = [1, 0.7, 0.5, 0.35]; // of the stage's size, while things move
const SLOW_MS = 80, QUICK_MS = 35, REST_MS = 180, MOST_PX = 2560;

export const movers = []; // run before each picture, with the seconds since the last; they call `changed` to go on
export const painters = []; // bring the page in line with the state
export const chores = []; // further pictures, which wait until all is at rest

let dirty = false, wake = () => {}, level = 2;

export function changed() {
  dirty = true;
  wake();
}

export function repaint() {
  for (const paint of painters) paint();
}

export function look(scale, exact = false) {
  const sides = [$("stage").clientWidth, $("stage").clientHeight];
  sides[1] = Math.min(sides[1], sides[0] * (state.view.tallest ?? Infinity));
  scale = Math.min(scale, MOST_PX / Math.max(...sides));
  const size_px = sides.map((side) => Math.max(Math.round(side * scale), 16));
  const { sensor, eye } = state.view, { points, observed } = state.overlays;
  return { setting: setting(), sensor, eye, size_px, exact, points, observed };
}

async function draw(wanted) {
  const shown = await call("picture", wanted);
  if (wanted.exact && dirty) return;
  $("picture").src = shown.image;
  await $("picture").decode();
  state.shown = shown;
  repaint();
}

function untilChanged(most_ms) {
  return new Promise((resolve) => {
    wake = resolve;
    if (dirty) resolve();
    else if (most_ms) setTimeout(resolve, most_ms);
  });
}

async function keepUp() {
  let last_ms = performance.now();
  while (dirty) {
    const now_ms = performance.now(), frame = new Promise(requestAnimationFrame); // which a hidden tab waits for
    dirty = false;
    for (const move of movers) await move((now_ms - last_ms) / 1e3);
    repaint();
    await draw(look(SCALES[level]));
    const took_ms = performance.now() - now_ms;
    level = clamp(level + (took_ms > SLOW_MS) - (took_ms < QUICK_MS), 0, SCALES.length - 1);
    await frame;
    last_ms = now_ms;
    if (!dirty) {
      await untilChanged(REST_MS);
      last_ms = performance.now();
    }
  }
}

export async function run() {
  new ResizeObserver(changed).observe($("stage"));
  for (let failed = false; ; ) {
    await untilChanged();
    document.body.dataset.state = "moving";
    try {
      await keepUp();
      if (failed) complain(null);
      failed = false;
      await draw(look(devicePixelRatio, true));
      for (const chore of chores) if (!dirty) await chore();
    } catch (error) {
      complain(error);
      [failed, dirty, state.playing, state.drive] = [true, false, false, null];
      repaint();
    }
    if (!dirty) document.body.dataset.state = "idle";
  }
}
