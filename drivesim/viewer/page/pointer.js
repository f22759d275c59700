// Actors' outlines over the picture, and what a press on it does: choose an actor, move the chosen one, or look around.

import { choose, shift } from "./actors.js";
import { drag } from "./flying.js";
import { changed, look, movers, painters } from "./frames.js";
import { $, call } from "./page.js";
import { state } from "./state.js";

const CLICK_PX = 4, LABEL_PX = 13;

function shape(tag, attributes, ...children) {
  const element = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  element.append(...children);
  return element;
}

// Of the page, for each pixel of the picture.
const zoom = ({ size_px }) => Math.min($("stage").clientWidth / size_px[0], $("stage").clientHeight / size_px[1]);

function drawOutlines(shown) {
  const size = LABEL_PX / zoom(shown);
  const groups = shown.outlines.map((outline) => {
    const { name, lines, hull } = outline, [xs, ys] = [0, 1].map((k) => hull.map((point) => point[k]));
    const place = { x: (Math.min(...xs) + Math.max(...xs)) / 2, y: Math.max(Math.min(...ys) - size / 2, size) };
    const group = shape(
      "g",
      { class: name === null ? "ego" : name === state.chosen ? "chosen" : "" },
      shape("polygon", { points: hull.join(" ") }),
      shape("path", { d: lines.map((line) => `M${line.join(" ")}`).join("") }),
      shape("text", { ...place, "font-size": size }, name ?? ""),
    );
    return Object.assign(group, { outline });
  });
  $("outlines").setAttribute("viewBox", `0 0 ${shown.size_px.join(" ")}`);
  $("outlines").classList.toggle("all", state.overlays.boxes);
  $("outlines").replaceChildren(...groups);
}

export function setUpPointer() {
  let press = null, placing = null, drawn = [];
  painters.push(() => {
    if (state.shown && (drawn[0] !== state.shown || drawn[1] !== state.chosen)) drawOutlines(state.shown);
    drawn = [state.shown, state.chosen];
  });

  $("stage").onpointerdown = (event) => {
    if (event.target.closest("button")) return;
    const at = [event.clientX, event.clientY], { name = null, foot } = event.target.closest("g")?.outline ?? {};
    const carries = name !== null && name === state.chosen && event.button === 0 && state.drive === null;
    press = { from: at, last: at, name, foot, carries, shown: state.shown, dragged: false };
    $("stage").setPointerCapture(event.pointerId);
  };
  $("stage").onpointermove = (event) => {
    if (!press) return;
    const at = [event.clientX, event.clientY], { from, last, name, foot, shown } = press;
    press.dragged ||= Math.hypot(at[0] - from[0], at[1] - from[1]) > CLICK_PX;
    if (!press.dragged) return;
    if (press.carries) {
      placing = { name, at: foot.map((px, k) => (px + (at[k] - from[k]) / zoom(shown)) / shown.size_px[k]) };
      changed();
    } else drag(at[0] - last[0], at[1] - last[1], event.buttons !== 1 || event.shiftKey);
    press.last = at;
  };
  $("stage").onlostpointercapture = () => {
    if (press && !press.dragged) choose(press.name);
    press = null;
  };
  movers.push(async () => {
    const wanted = placing;
    placing = null;
    if (wanted) shift(wanted.name, await call("place", { ...wanted, look: look(1) }));
  });
}
