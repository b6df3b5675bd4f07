// The Check tab: what the last run flagged, worst first.

import { $, element, get, state, thumbnail } from "./common.js";
import { Selection, option } from "./selection.js";

const KINDS = {
  failed: "No result", kept: "Your own result", jump: "Jump", unsure: "Unsure who", doubtful: "Doubtful",
  date: "Date", floor: "Floor of 18", paint: "Paint", weak: "Weak", hair: "Hair", damaged: "Damaged", profile: "Profile", faded: "Faded",
};

export const selection = new Selection($("#check"));

function row({ kind, reason, where, frame, card }) {
  const place = [card?.person, card?.label, where].filter(Boolean).join(" · ");
  const words = element("div", {}, element("strong", {}, `${KINDS[kind]}: `), reason, element("p", { className: "quiet" }, place));
  return option(card && { ...card, frame }, card && thumbnail(card.id, 72), words);
}

export async function draw() {
  const flags = await get("flags");
  const { hasRun, flags: count } = state.job;
  $("#check-note").textContent = !hasRun
    ? "Run the command below. Whatever it flags will be listed here."
    : !count ? "Nothing is left to check. After any correction, run the command below again."
    : `${count.toLocaleString()} to check, worst first.${count > flags.length ? " More appear as you go." : ""}`;
  $("#flags").replaceChildren(...flags.map(row));
  selection.redrawn(true);
}

$("#select-flags").onclick = () => selection.toggleAll([...$("#flags").children]);
