// All that the user has chosen. Maps hold what is keyed by a name, which may be any text, even "__proto__".

export const state = {
  time_s: 0,
  playing: false,
  drive: null, // the number of the drive by hand
  weather: null, // null is the one that the viewer was opened with
  edits: { clone: new Map(), move: new Map(), retime: new Map(), remove: new Set() },
  hiddenNodes: new Set(),
  hiddenActors: new Set(),
  chosen: null, // an actor's name
  view: null, // a sensor or none, its eye, and the eye's home
  overlays: { boxes: false, points: false, observed: false },
  shown: null, // the last picture, with its facts
};

export function setting() {
  const { remove, ...tables } = state.edits;
  const edits = Object.fromEntries(Object.entries(tables).map(([key, table]) => [key, Object.fromEntries(table)]));
  return {
    time_s: state.time_s,
    weather: state.weather,
    edits: { ...edits, remove: [...remove] },
    hidden_nodes: [...state.hiddenNodes],
    hidden_actors: [...state.hiddenActors],
    drive: state.drive,
  };
}
