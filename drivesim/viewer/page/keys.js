// The keys that are held, by their place on the keyboard, so that any layout has the same cross.

import { changed } from "./frames.js";
import { state } from "./state.js";

const AXES = {
  ahead: [["KeyW", "ArrowUp"], ["KeyS", "ArrowDown"]],
  left: [["KeyA", "ArrowLeft"], ["KeyD", "ArrowRight"]],
  up: [["KeyE"], ["KeyQ"]],
};
const held = new Set();

export const hurried = () => held.has("ShiftLeft") || held.has("ShiftRight");

export function axis(name) {
  const [more, less] = AXES[name].map((codes) => codes.some((code) => held.has(code)));
  return more - less;
}

// Whether a key belongs to the control that has the focus, or to the browser.
export function taken({ target, code, ctrlKey, metaKey, altKey }) {
  const slides = target.type === "range" && code.startsWith("Arrow") && state.drive === null;
  return ctrlKey || metaKey || altKey || slides || ["text", "number"].includes(target.type);
}

addEventListener("keydown", (event) => {
  if (taken(event)) return;
  held.add(event.code);
  if (Object.values(AXES).flat(2).includes(event.code)) {
    event.preventDefault();
    changed();
  }
});
addEventListener("keyup", (event) => held.delete(event.code));
addEventListener("blur", () => held.clear());
// What the mouse has pressed gives the keys back, so that Space plays and does not press it again.
addEventListener("click", ({ target, detail }) => detail && target.closest("button, summary, [type=checkbox]")?.blur());
