// Follow a reconstruction, if one is running, and then show its scene.

import { setUpActors } from "./actors.js";
import { setUpDriving } from "./driving.js";
import { setUpFlying } from "./flying.js";
import { run } from "./frames.js";
import { $, call, complain } from "./page.js";
import { setUpPointer } from "./pointer.js";
import { setUpSaving } from "./saving.js";
import { setUpTimeline } from "./timeline.js";
import { setUpViews } from "./views.js";
import { setUpWeather } from "./weather.js";

const POLL_MS = 700;

async function aboutScene() {
  for (;;) {
    const about = await call("about"), { stage, done, glimpse } = about;
    $("fitting").hidden = stage === undefined;
    if (stage === undefined) return about;
    $("stage-name").textContent = stage;
    $("progress").value = done;
    $("done").value = `${Math.floor(100 * done)}%`;
    if (glimpse) {
      [$("fit").src, $("photo").src, $("glimpse").hidden] = [glimpse.fit, glimpse.photo, false];
      $("fit-name").textContent = `The fit so far, with ${glimpse.gaussians.toLocaleString("en")} Gaussians`;
      $("photo-name").textContent = `The log's ${glimpse.camera}`;
    }
    await new Promise((resolve) => setTimeout(() => requestAnimationFrame(resolve), POLL_MS));
  }
}

function show(about) {
  document.title = `${about.file} · drivesim`;
  $("file").textContent = about.file;
  $("log").textContent = $("log").title = `${about.log} · ${about.frames.length} frames`;
  $("findings").textContent = about.findings.join("\n");
  setUpViews(about.rig);
  setUpTimeline(about);
  setUpWeather(about.weather);
  setUpActors(about);
  setUpSaving(about);
  setUpFlying();
  setUpPointer();
  setUpDriving();
  return run();
}

aboutScene().then(show).catch(complain);
