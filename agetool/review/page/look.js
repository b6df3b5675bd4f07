// The Look tab: one face before and after, with sliders for its settings.

import { $, address, edit, element, get, request, say, state, thumbnail } from "./common.js";

const REGIONS = ["forehead", "eyes", "cheeks", "mouth", "jaw", "neck", "brows", "beard", "shape"];
const HAIR_SHARES = { "salt-and-pepper": 0.45, "grey": 0.8, "white": 1 };
const COLOURS = ["black", "dark-brown", "brown", "auburn", "red", "blond"];
const SAVE_MILLISECONDS = 300;
const FACE_SETTINGS = ["to", "by", "from", "strength", "hair", "hair_colour", "seed", "regions"];

const controls = [];  // each has `show(settings)`
let card = null;  // the face that is shown, with its settings
let trial = {};  // what the sliders say and the sheet does not yet
let waiting = null;  // a change that is not yet sent
let isRendering = false;
let isStale = false;
let beforeKey = null;

const isForFace = () => $("#controls").elements.scope.value === "face";
const isKeyed = (value) => typeof value === "object";

// Save the change that is waiting, if there is one.
export function flush() {
  clearTimeout(waiting?.timer);
  const change = waiting;
  waiting = null;
  change?.save();
}

// A slider that is moved by its arrow keys changes at every step, so only the last is saved.
function save(settings, control = null) {
  if (waiting?.control !== control) flush();
  clearTimeout(waiting?.timer);
  trial = settings;
  const saved = () => { if (trial === settings) trial = {}; };
  const [action, whose] = isForFace() ? ["decide", { faces: [card.id] }] : ["set", { person: card.person }];
  waiting = { control, save: () => edit(action, { ...whose, settings }, saved), timer: setTimeout(flush, SAVE_MILLISECONDS) };
  say("Saving…");
}

// `read` takes the sheet's settings to this control's value, and `write` does the reverse.
function control(label, input, read, write, fallback = "") {
  const output = element("output");
  const value = () => (input.value === "" ? null : Number.isNaN(+input.value) ? input.value : +input.value);
  const row = element("label", {}, label, input, output);
  input.ariaLabel = label;
  input.onchange = () => save(write(value()), input);
  if (input.type === "range") {
    input.oninput = () => {
      output.value = input.value;
      trial = write(value());
      render();
    };
  }
  $("#sliders").append(row);
  controls.push((settings) => {
    const stated = read(settings);
    input.disabled = isKeyed(stated);
    input.title = input.disabled ? "It changes over time, as the cast sheet says." : "";
    input.value = input.disabled ? fallback : stated ?? fallback;
    if (input.type === "range") output.value = input.disabled ? "keyed" : stated ?? (fallback === "" ? "–" : fallback);
  });
  return row;
}

const slider = (max, step, min = 0) => element("input", { type: "range", min, max, step });
const number = (min, max, placeholder) => element("input", { type: "number", min, max, placeholder });
const menu = (...names) => element("select", {}, ...names.map(([value, text]) => element("option", { value }, text)));
const share = ({ hair }) => (isKeyed(hair) ? hair : HAIR_SHARES[hair] ?? (Number.isNaN(+hair) ? undefined : +hair));
const pathIsKept = (colour) => (colour && !COLOURS.includes(colour) ? {} : colour);

const age = control("Age", slider(100, 1), (s) => s.ages ?? s.to, (to) => ({ to }));
control("Or add years", number(-100, 100, "–"), (s) => s.ages ?? s.by, (by) => ({ by }));
control("Real age", number(0, 100, "estimated"), (s) => s.from, (from) => ({ from }));
const born = control("Born in", number(1700, 2200, "unknown"), (s) => s.born, (year) => ({ born: year }));
control("Strength", slider(2, 0.05), (s) => s.strength, (strength) => ({ strength }), 1);
control("Hair", menu(["", "follows the age"], ["keep", "stays as it is"], ["0.5", "has this much grey"]),
  (s) => (isKeyed(s.hair) ? s.hair : share(s) === undefined ? (s.hair === "keep" ? "keep" : "") : "0.5"),
  (hair) => ({ hair: hair ?? (isForFace() ? "auto" : null) }));
control("Grey", slider(1, 0.05), share, (hair) => ({ hair }));
control("Young hair", menu(["", "as usual"], ...COLOURS.map((name) => [name, name])),
  (s) => pathIsKept(s.hair_colour), (colour) => ({ hair_colour: colour }));
control("Wrinkle set", number(0, 999999, "0"), (s) => s.seed, (seed) => ({ seed }));
for (const name of REGIONS) {
  control(name[0].toUpperCase() + name.slice(1), slider(2, 0.05), (s) => s.regions?.[name],
    (amount) => ({ regions: { [name]: amount } }), 1);
}

async function show(image, response) {
  const old = image.src;
  image.src = URL.createObjectURL(await response.blob());
  await image.decode();
  URL.revokeObjectURL(old);
}

// One picture is asked for at a time, and the last wish is the one that is shown.
async function render() {
  isStale = true;
  if (isRendering) return;
  isRendering = $("#stage").ariaBusy = true;
  try {
    while (isStale) {
      isStale = false;
      const query = { face: card.id, frame: $("#frame").value };
      const after = await request(address("after", { ...query, trial: JSON.stringify(trial), adults: $("#adults").checked }));
      const facts = JSON.parse(after.headers.get("Facts"));
      const before = beforeKey !== JSON.stringify(query) && await request(address("before", query));
      await Promise.all([show($("#after"), after), before && show($("#before"), before)]);
      if (!beforeKey?.includes(`"${query.face}"`)) wipe(100 * (facts.centre ?? 0.5));
      beforeKey = JSON.stringify(query);
      const { naturalWidth, naturalHeight } = $("#after");
      $("#stage").style.setProperty("--aspect", naturalWidth / naturalHeight);
      $("#stage").style.setProperty("--width", `${naturalWidth / devicePixelRatio}px`);
      const ages = facts.from === undefined ? "" : `From ${Math.round(facts.from)} to ${Math.round(facts.to)}.`;
      $("#look-notes").textContent = [ages, ...facts.notes].join(" ");
      if (card.settings.to === undefined && trial.to === undefined && facts.to) age.control.value = facts.to;
    }
  } catch (error) {
    trial = {};
    say(error.message, true);
  } finally {
    isRendering = $("#stage").ariaBusy = false;
  }
}

export async function draw() {
  if (!card) $("#viewer").hidden = $("#controls").hidden = true;
  const { faces, reference } = await get("person", { name: state.person ?? "" });
  const face = state.face ?? reference?.id ?? faces[0]?.id;
  if (!face) return;
  const isNew = face !== card?.id;
  card = await get("settings", { face });
  state.face = face;
  const [min, max, best] = card.frames;
  if (isNew) {
    trial = {};
    Object.assign($("#frame"), { min, max }).value = state.frame ?? best;
    $("#controls").elements.scope.value = card.own ? "face" : "person";
  }
  $("#frame-number").value = `${$("#frame").value}f`;
  $("#frame-row").hidden = min === max;
  $("#look-name").textContent = card.person || "Not a face";
  $("#look-label").textContent = card.label;
  $("#leave-face").textContent = card.left ? "Edit this face again" : "Leave this face";
  $("#strip").replaceChildren(...faces.toReversed().map(({ id, label }) => element("button", {
    title: label, ariaLabel: label, ariaPressed: id === face,
    onclick: () => state.go({ face: id, frame: null }),
  }, thumbnail(id, 52))));
  // A slider that is being moved keeps its place.
  if (!Object.keys(trial).length) for (const each of controls) each(card.settings);
  showScope();
  $("#viewer").hidden = $("#controls").hidden = false;
  const rendering = render();
  // The first edit of a face is the slowest, so make one before a slider asks for it.
  if (isNew && !["to", "by", "ages"].some((key) => key in card.settings)) {
    const query = { face, frame: $("#frame").value, trial: JSON.stringify({ to: 70 }) };
    rendering.then(() => fetch(address("after", query))).catch(() => {});
  }
}

function showScope() {
  born.hidden = !state.job.isArchive || isForFace();
  $("#clear").textContent = isForFace() ? "Use the person's look" : "Do not age them";
}

function wipe(percent) {
  $("#wipe").value = percent;
  $("#stage").style.setProperty("--wipe", `${$("#wipe").value}%`);
}

$("#wipe").oninput = () => wipe($("#wipe").value);
$("#stage").onpointerdown = $("#stage").onpointermove = (event) => {
  const { left, width } = $("#stage").getBoundingClientRect();
  if (event.buttons) wipe(100 * (event.clientX - left) / width);
};
$("#zoom").onclick = () => {
  $("#zoom").ariaPressed = $("#stage").classList.toggle("full");
  $("#after").scrollIntoView({ block: "center", inline: "center" });
};
$("#frame").oninput = () => {
  $("#frame-number").value = `${$("#frame").value}f`;
  render();
};
for (const radio of $("#controls").elements.scope) radio.onchange = showScope;
$("#controls").onsubmit = (event) => event.preventDefault();
$("#clear").onclick = () => save(Object.fromEntries((isForFace() ? FACE_SETTINGS : ["to"]).map((key) => [key, null])));
$("#leave-face").onclick = () => edit("decide", { faces: [card.id], leave: !card.left });
addEventListener("pagehide", flush);
