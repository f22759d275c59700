// Driving by hand, from where the logged car is at the chosen time.

import { changed, movers, painters } from "./frames.js";
import { axis } from "./keys.js";
import { $, call } from "./page.js";
import { setting, state } from "./state.js";
import { free, goHome } from "./views.js";

const HINTS = {
  flying: "Drag to look · W A S D, Q E to fly · Click an actor, then drag it",
  driving: "W or ↑ to speed up · S or ↓ to brake · A D or ← → to steer · R to start again · Esc to leave",
};
const ENDINGS = {
  completed: "Route completed",
  collision: "Collision",
  off_road: "Off the road",
  off_route: "Off the route",
  unobserved: "Beyond what the log observed",
  out_of_time: "Out of time",
};

export function setUpDriving() {
  let wanted = false, begun = false, status = null;
  const start = () => {
    wanted = true;
    changed();
  };
  const leave = () => {
    state.drive = null;
    changed();
  };
  $("drive").onclick = () => (state.drive === null ? start() : leave());
  addEventListener("keydown", ({ code, target }) => {
    if (state.drive === null || target.type === "text") return;
    if (code === "Escape") leave();
    if (code === "KeyR") start();
  });

  movers.push(async (duration_s) => {
    if (wanted) {
      [wanted, begun, status, state.playing] = [false, false, null, false];
      if (!state.view.eye.follows) goHome(free);
      state.drive = await call("drive", setting());
    }
    if (state.drive === null || (status && status.outcome !== "driving")) return;
    const controls = { steer: axis("left"), accelerate: axis("ahead") };
    const moving = begun; // the world waits for the first key
    begun ||= Object.values(controls).some(Boolean);
    status = await call("steer", { drive: state.drive, ...controls, duration_s: moving ? duration_s : 0 });
    if (begun) changed();
  });

  painters.push(() => {
    const driving = state.drive !== null;
    $("drive").textContent = driving ? "Leave" : "Drive";
    $("hint").textContent = driving ? HINTS.driving : HINTS.flying;
    $("dashboard").hidden = !(driving && status);
    $("editor").inert = driving;
    if (!status) return;
    const { outcome, speed_m_s, completion, score, collided_with } = status;
    $("speedometer").textContent = `${Math.round(3.6 * speed_m_s)} km/h`;
    $("outcome").textContent = !begun
      ? "Press W to begin"
      : outcome === "driving"
        ? `${Math.round(100 * completion)}% of the route`
        : `${ENDINGS[outcome]}${collided_with && ` with ${collided_with}`} · score ${score.toFixed(2)}`;
  });
}
