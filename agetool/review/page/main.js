// The frame of the page: its tabs, the list of people, undo and the keyboard.

import * as check from "./check.js";
import { $, askName, edit, element, get, inTurn, say, state, thumbnail } from "./common.js";
import * as look from "./look.js";
import * as people from "./people.js";

const TABS = { people, look, check };
const POLL_MILLISECONDS = 1500;  // for changes from an editor, a scan or a run
const ticked = new Set();  // the people to merge
let version = null;

// What is on the page takes no input until the move is made, since saves may be waiting before it.
state.go = (place) => {
  look.flush();
  $("main").inert = true;
  inTurn(async () => {
    Object.assign(state, place);
    try {
      await draw();
    } finally {
      $("main").inert = false;
    }
  });
};

const choose = (person) => state.go({ person, face: null, frame: null });

function listItem({ name, count, face, target }) {
  const tick = name && element("input", {
    type: "checkbox", ariaLabel: `Merge ${name}`, checked: ticked.has(name),
    onchange: () => (tick.checked ? ticked.add(name) : ticked.delete(name)),
  });
  const facts = element("small", {}, [count.toLocaleString(), target].filter(Boolean).join(" · "));
  const words = element("span", {}, name || "Not faces", facts);
  const button = element("button", { onclick: () => choose(name) }, face && thumbnail(face, 40), words);
  return element("li", { ariaCurrent: name === state.person ? "true" : null }, tick, button);
}

function listed() {
  const { people: all, notFaces } = state.job;
  return [...all, ...(notFaces ? [{ name: "", count: notFaces }] : [])];
}

async function draw() {
  const { job } = state;
  $("#people-list").replaceChildren(...listed().map(listItem));
  $("#people-list [aria-current]")?.scrollIntoView({ block: "nearest" });
  const more = job.total - job.people.length;
  $("#more-people").textContent = more ? `And ${more.toLocaleString()} more. Search for them.` : "";
  $("#title").textContent = job.title;
  $("#command").textContent = job.command;
  $("#flag-count").textContent = job.flags || "";
  $("#undo").disabled = !job.canUndo;
  for (const name of Object.keys(TABS)) {
    $(`#${name}`).hidden = name !== state.tab;
    $(`[data-tab=${name}]`).ariaPressed = name === state.tab;
  }
  await TABS[state.tab].draw();
}

state.refresh = async () => {
  const index = state.job?.people.findIndex(({ name }) => name === state.person) ?? 0;
  const adults = state.job && { adults: $("#adults").checked };
  state.job = await get("state", { search: $("#search").value, person: state.person ?? "", ...adults });
  if (!adults) $("#adults").checked = state.job.adults;
  version = JSON.stringify(state.job.version);
  const isGone = state.person === "" ? !state.job.notFaces : !state.job.person;
  if (isGone) Object.assign(state, { person: (state.job.people[index] ?? state.job.people[0])?.name ?? null, face: null });
  else if (state.person) state.person = state.job.person;
  await draw();
};

function poll() {
  inTurn(async () => {
    const now = JSON.stringify(await get("version"));
    if (now === version) return;
    version = now;  // so that a mistake in the sheet is reported once
    await state.refresh();
    say("Updated from the files");
  }).then(() => setTimeout(poll, POLL_MILLISECONDS));
}

function step(by) {
  const names = listed().map(({ name }) => name);
  const next = names[names.indexOf(state.person) + by];
  if (next !== undefined) choose(next);
}

for (const button of document.querySelectorAll("[data-tab]")) {
  button.onclick = () => state.go({ tab: button.dataset.tab });
}
$("#previous-person").onclick = () => step(-1);
$("#next-person").onclick = () => step(1);
$("#search").oninput = $("#adults").onchange = () => inTurn(state.refresh);
$("#undo").onclick = () => {
  look.flush();
  edit("undo");
};
$("#copy").onclick = () => navigator.clipboard.writeText(state.job.command).then(() => say("Copied"));
$("#merge").onclick = async () => {
  const names = ticked.size ? [...ticked] : [state.person];
  const suggestion = ticked.size ? state.person : "";
  const into = await askName(`Merge ${names.join(", ")} into whom?`, suggestion);
  if (!into) return;
  edit("merge", { people: names, into }, () => {
    ticked.clear();
    state.person = into;
  });
};

document.addEventListener("keydown", (event) => {
  const isCommand = event.ctrlKey || event.metaKey;
  if ($("dialog").open || event.altKey || event.target.matches("select, [type=search], [type=number]")) {
    if (event.key === "Escape" || event.key === "Enter") event.target.closest("dialog") || event.target.blur();
    return;
  }
  const key = isCommand ? event.key === "z" && "u" : event.key.toLowerCase();
  const target = [...document.querySelectorAll("[data-key]")].find((each) => each.dataset.key === key && each.checkVisibility());
  if (target) {
    if (target.matches("input")) target.focus();
    else target.click();
  } else if (isCommand || !TABS[state.tab].selection?.press(event)) {
    return;
  }
  event.preventDefault();
});

inTurn(state.refresh).then(() => setTimeout(poll, POLL_MILLISECONDS));
