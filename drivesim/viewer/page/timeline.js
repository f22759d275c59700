// The log's time: scrubbing and playing.

import { changed, movers, painters } from "./frames.js";
import { taken } from "./keys.js";
import { $ } from "./page.js";
import { state } from "./state.js";

export function setUpTimeline({ frames, times_s, start_s }) {
  const [first_s, last_s] = [times_s[0], times_s.at(-1)];
  const indexAt = (time_s) => Math.max(times_s.findLastIndex((at_s) => at_s <= time_s + 1e-6), 0);
  state.time_s = times_s[indexAt(start_s)];

  $("frame").max = frames.length - 1;
  $("frame").oninput = ({ target }) => {
    Object.assign(state, { time_s: times_s[target.value], playing: false });
    changed();
  };
  $("play").onclick = () => {
    Object.assign(state, { time_s: times_s[indexAt(state.time_s)], playing: !state.playing });
    changed();
  };
  addEventListener("keydown", (event) => {
    if (event.code !== "Space" || taken(event) || event.target.matches("button, summary, [type=checkbox]")) return;
    event.preventDefault();
    $("play").click();
  });
  movers.push((duration_s) => {
    if (!state.playing) return;
    state.time_s = state.time_s === last_s ? first_s : Math.min(state.time_s + duration_s, last_s);
    changed();
  });
  painters.push(() => {
    const driving = state.drive !== null, time_s = driving ? state.shown.time_s : state.time_s, index = indexAt(time_s);
    $("frame").value = index;
    $("frame").disabled = $("play").disabled = driving;
    $("play").textContent = state.playing ? "Pause" : "Play";
    $("clock").value = `${(time_s - first_s).toFixed(1)} s${driving ? "" : ` · frame ${frames[index]}`}`;
  });
}
