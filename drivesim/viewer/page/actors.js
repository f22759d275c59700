// The scene graph, and the edits of its actors. They are kept as the tables of a scenario file.

import { changed, painters, repaint } from "./frames.js";
import { $, make, turned } from "./page.js";
import { state } from "./state.js";
import { free, goHome } from "./views.js";

const NODES = { sky: "Sky", ground: "Ground", static: "Static world" };
const NUMBERS = [
  { table: "move", key: "ahead_m", title: "Ahead, m", step: 0.5, min: -1000, max: 1000, usual: 0 },
  { table: "move", key: "left_m", title: "Left, m", step: 0.1, min: -1000, max: 1000, usual: 0 },
  { table: "move", key: "turn_deg", title: "Turn, °", step: 5, min: -360, max: 360, usual: 0 },
  { table: "retime", key: "delay_s", title: "Delay, s", step: 0.1, min: -600, max: 600, usual: 0 },
  { table: "retime", key: "speed", title: "Speed, ×", step: 0.05, min: 0.05, max: 20, usual: 1 },
];
const [AHEAD, LEFT, TURN] = NUMBERS, GAP_M = 2;
const { edits } = state, actors = new Map();

// Of a range in an opened file, its middle.
function read(name, { table, key, usual }) {
  const ends = [edits[table].get(name)?.[key] ?? usual].flat();
  return (ends[0] + ends.at(-1)) / 2;
}

function write(name, { table, key, usual, min, max }, value) {
  const values = { ...edits[table].get(name), [key]: Number(Math.min(Math.max(value, min), max).toFixed(2)) };
  if (values[key] === usual) delete values[key];
  if (Object.keys(values).length) edits[table].set(name, values);
  else edits[table].delete(name);
  changed();
}

// By a way in the actor's own frame, as it is turned now.
export function shift(name, way_m) {
  const [ahead_m, left_m] = turned(way_m, (read(name, TURN) * Math.PI) / 180);
  write(name, AHEAD, read(name, AHEAD) + ahead_m);
  write(name, LEFT, read(name, LEFT) + left_m);
}

export function choose(name) {
  state.chosen = name;
  repaint();
}

function goTo({ name, time_s, place_m }) {
  if (state.drive !== null || state.shown?.outlines.some((outline) => outline.name === name)) return;
  Object.assign(state, { time_s, playing: false });
  goHome(free);
  free.eye.yaw_rad = Math.atan2(place_m[1], place_m[0] - free.eye.position_m[0]);
}

function toggle(set, name) {
  if (!set.delete(name)) set.add(name);
  changed();
}

const checkbox = (hidden, name, properties) =>
  make("input", { type: "checkbox", checked: true, onchange: () => toggle(hidden, name), ...properties });

function addActor(actor) {
  const { name, label, parked } = actor, note = make("span"), button = make("button", { title: name }, name);
  const row = make("li", {}, checkbox(state.hiddenActors, name, { ariaLabel: `Show ${name}` }), button, note);
  button.onclick = () => {
    goTo(actor);
    choose(name);
  };
  painters.push(() => {
    const edited = [edits.clone, edits.move, edits.retime].some((table) => table.has(name));
    row.classList.toggle("chosen", name === state.chosen);
    row.classList.toggle("removed", edits.remove.has(name));
    const text = `${edited ? "edited · " : ""}${parked ? "parked " : ""}${label}`;
    if (note.textContent !== text) note.textContent = text; // a long log has thousands of rows
  });
  actors.set(name, actor);
  $("actors").append(row);
}

function duplicate(of) {
  let number = 2;
  while (actors.has(`${of}_${number}`)) number++;
  const name = `${of}_${number}`;
  edits.clone.set(name, { of });
  for (const table of [edits.move, edits.retime]) if (table.has(of)) table.set(name, table.get(of));
  addActor({ ...actors.get(of), name });
  shift(name, [-actors.get(of).length_m - GAP_M, 0]);
  choose(name);
}

function addNumber(number) {
  const { key, title, step, table } = number, input = make("input", { type: "number", id: key, step });
  const label = make("label", {}, title, input);
  input.oninput = () => Number.isFinite(input.valueAsNumber) && write(state.chosen, number, input.valueAsNumber);
  input.onblur = repaint;
  painters.push(() => {
    if (state.chosen === null) return;
    label.hidden = table === "retime" && actors.get(state.chosen).parked;
    if (document.activeElement !== input) input.value = read(state.chosen, number);
  });
  $("numbers").append(label);
}

export function setUpActors(about) {
  for (const table of ["clone", "move", "retime"]) edits[table] = new Map(Object.entries(about.edits[table]));
  edits.remove = new Set(about.edits.remove);
  for (const [name, title] of Object.entries(NODES)) {
    $("nodes").append(make("label", {}, checkbox(state.hiddenNodes, name, { id: `show-${name}` }), title));
  }
  about.actors.forEach(addActor);
  NUMBERS.forEach(addNumber);

  $("duplicate").onclick = () => duplicate(state.chosen);
  $("remove").onclick = () => toggle(edits.remove, state.chosen);
  $("reset").onclick = () => {
    for (const table of [edits.move, edits.retime, edits.remove]) table.delete(state.chosen);
    changed();
  };
  painters.push(() => {
    $("editor").hidden = state.chosen === null;
    $("chosen").textContent = state.chosen;
    $("duplicate").disabled = about.inserted.includes(state.chosen); // a file's clones come before its inserts
    $("remove").textContent = edits.remove.has(state.chosen) ? "Bring back" : "Remove";
  });
}
