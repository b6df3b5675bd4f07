// The People tab: one person's faces, and the faces that may be theirs too.

import { $, address, askName, edit, element, get, inTurn, state, thumbnail } from "./common.js";
import { Selection, option } from "./selection.js";

export const selection = new Selection($("#people"), () => {
  const { length } = selection.chosen;
  $("#selected").textContent = length ? `${length} selected` : "Click faces, or use the arrows and the space bar.";
});
let shown = null;  // the person whose faces are drawn

function tile(card, caption) {
  const badge = card.left ? "unedited" : card.own ? "own look" : card.confirmed && "✓";
  const made = option(card, thumbnail(card.id), badge && element("span", { className: "badge" }, badge), element("small", {}, caption));
  return Object.assign(made, { title: card.label });
}

const ownTile = (card) => tile(card, card.label.split("/").at(-1));

export async function draw() {
  const name = state.person ?? "";
  const isSame = shown === name;
  const wanted = isSame ? $("#own").children.length : 0;
  const { faces, total, reference } = await get("person", { name });
  while (faces.length < Math.min(wanted, total)) {
    faces.push(...(await get("person", { name, offset: faces.length })).faces);
  }
  shown = name;
  $("#name").textContent = name || (total ? "Not faces" : "No face was found");
  $("#rename").hidden = $("#reference").hidden = !reference;
  if (reference) $("#reference").src = address("thumbnail", { face: reference.id });
  $("#people [data-action=confirm]").textContent = name ? "Is this person" : "Is a face";
  $("#own-heading").textContent = `${total.toLocaleString()} ${total === 1 ? "face" : "faces, the least sure first"}`;
  $("#own").replaceChildren(...faces.map(ownTile));
  $("#more-faces").hidden = faces.length >= total;
  if (!isSame) {
    $("#similar").replaceChildren();
    $("#grids").scrollTop = 0;
  }
  const similar = reference ? await get("similar", { name }) : [];
  $("#similar-heading").hidden = !similar.length;
  $("#similar").replaceChildren(...similar.map((card) => tile(card, card.person)));
  selection.redrawn(isSame);
}

$("#select-all").onclick = () => selection.toggleAll([...$("#own").children]);

$("#more-faces").onclick = () => inTurn(async () => {
  const { faces, total } = await get("person", { name: shown, offset: $("#own").children.length });
  $("#own").append(...faces.map(ownTile));
  $("#more-faces").hidden = $("#own").children.length >= total;
});

$("#rename").onclick = async () => {
  const person = state.person;
  const name = await askName(`Rename ${person}. Someone else's name merges the two.`, person);
  if (name) edit("rename", { person, name }, () => { state.person = name; });
};
