// Saving the edits and the weather as a scenario file.

import { $, call, complain } from "./page.js";
import { setting } from "./state.js";

export function setUpSaving({ folder, free_name }) {
  let kept = JSON.stringify(setting().edits);
  Object.assign($("name"), { value: free_name, title: `A new file in ${folder}` });
  $("saving").onsubmit = async (event) => {
    event.preventDefault();
    const now = setting();
    try {
      const saved = await call("save", { setting: now, name: $("name").value });
      kept = JSON.stringify(now.edits);
      $("name").value = saved.free_name;
      Object.assign($("saved"), { textContent: saved.command, hidden: false });
      complain(null);
    } catch (error) {
      complain(error);
    }
  };
  addEventListener("beforeunload", (event) => kept === JSON.stringify(setting().edits) || event.preventDefault());
}
