// Presets and sliders. A slider that is not set leaves its field to follow from the others.

import { changed, painters } from "./frames.js";
import { $, clamp, make } from "./page.js";
import { state } from "./state.js";

const STOPS = 200;

function valueAt({ left, right, power }, share) {
  return Number((power ? left + (right - left) * share ** power : left * (right / left) ** share).toPrecision(2));
}

function shareOf({ left, right, power }, value) {
  if (!power) return Math.log(value / left) / Math.log(right / left);
  return clamp((value - left) / (right - left), 0, 1) ** (1 / power);
}

function choose(weather) {
  state.weather = weather;
  changed();
}

function sliderRow(slider, values) {
  const { key, title, unit, rest } = slider, output = make("output");
  const input = make("input", { type: "range", id: key, min: 0, max: STOPS });
  const unset = make("button", { title: `Unset ${key}` }, "×");
  const row = make("div", { className: "slider" }, make("label", { htmlFor: key, title: key }, title), input, output, unset);
  input.oninput = () => choose({ ...values(), [key]: valueAt(slider, input.value / STOPS) });
  unset.onclick = () => choose(Object.fromEntries(Object.entries(values()).filter(([other]) => other !== key)));
  painters.push(() => {
    const value = values()[key];
    row.classList.toggle("set", value !== undefined);
    output.value = value === undefined ? "auto" : `${Number(value.toPrecision(3))}${unit.length && unit !== "°" ? " " : ""}${unit}`;
    if (valueAt(slider, input.value / STOPS) !== value) input.value = STOPS * shareOf(slider, value ?? rest);
  });
  return row;
}

export function setUpWeather({ title, first, presets, sliders }) {
  for (const [name, weather] of [[title, null], ...Object.entries(presets)]) {
    const button = make("button", { onclick: () => choose(weather) }, name);
    painters.push(() => (button.ariaPressed = JSON.stringify(weather) === JSON.stringify(state.weather)));
    $("presets").append(button);
  }
  for (const [k, [heading, group]] of Object.entries(sliders).entries()) {
    const rows = group.map((slider) => sliderRow(slider, () => state.weather ?? first));
    $("weather").append(make("details", { open: k === 0 }, make("summary", {}, heading), ...rows));
  }
}
