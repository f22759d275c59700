// Elements, and calls to the server. Text only ever becomes text nodes, so no name can act as markup.

const SLOW_MS = 1000;

export const $ = (id) => document.getElementById(id);

export function make(tag, properties, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...children);
  return element;
}

export async function call(name, given = null) {
  const request = { method: "POST", headers: { "Content-Type": "application/json" }, body: JSON.stringify(given) };
  const slow = setTimeout(() => ($("busy").hidden = false), SLOW_MS);
  const reply = await fetch(name, request).catch(() => null);
  clearTimeout(slow);
  $("busy").hidden = true;
  if (!reply) throw new Error("drivesim no longer answers. Was it ended?");
  if (!reply.ok) throw new Error(await reply.text());
  return reply.json();
}

export function complain(error) {
  Object.assign($("fault"), { textContent: error?.message ?? "", hidden: !error, onclick: () => complain(null) });
}

export const clamp = (value, low, high) => Math.min(Math.max(value, low), high);

export function turned([x, y, z = 0], angle_rad) {
  const [cos, sin] = [Math.cos(angle_rad), Math.sin(angle_rad)];
  return [x * cos - y * sin, x * sin + y * cos, z];
}
