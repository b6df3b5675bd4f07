// Choosing faces with the mouse and the keyboard, and deciding about them.

import { askName, edit, element, say, state } from "./common.js";

const SOMEONE_ELSE = "someone else";

export function option(card, ...children) {
  const made = element("div", { role: "option", tabIndex: -1, ariaSelected: "false" }, ...children);
  return Object.assign(made, { card });
}

export class Selection {
  #root;
  #onChange;
  #anchor = 0;
  #cursor = -1;

  constructor(root, onChange = () => {}) {
    this.#root = root;
    this.#onChange = onChange;
    root.addEventListener("click", (event) => {
      const index = this.#options.indexOf(event.target.closest("[role=option]"));
      if (index >= 0) this.#go(index, event.shiftKey, !event.shiftKey);
    });
    root.addEventListener("dblclick", (event) => {
      const card = event.target.closest("[role=option]")?.card;
      if (card) view(card);
    });
    for (const button of root.querySelectorAll("[data-action]")) {
      button.onclick = () => this.#act(button.dataset.action);
    }
  }

  get #options() {
    return [...this.#root.querySelectorAll("[role=option]")];
  }

  get chosen() {
    return this.#options.filter((each) => each.ariaSelected === "true");
  }

  // Select all of these, or none if they all are selected.
  toggleAll(options) {
    const wanted = options.some((each) => each.ariaSelected !== "true");
    for (const each of options) each.ariaSelected = wanted;
    this.#onChange();
  }

  // After the faces are drawn again, stay at the same place among them.
  redrawn(keepsPlace) {
    this.#cursor = keepsPlace ? Math.min(this.#cursor, this.#options.length - 1) : -1;
    if (document.activeElement === document.body) this.#options[this.#cursor]?.focus({ preventScroll: true });
    this.#onChange();
  }

  #go(index, extend, toggle) {
    const options = this.#options;
    if (extend) {
      const [first, last] = [this.#anchor, index].sort((a, b) => a - b);
      for (const each of options.slice(first, last + 1)) each.ariaSelected = true;
    } else {
      this.#anchor = index;
      if (toggle) options[index].ariaSelected = options[index].ariaSelected !== "true";
    }
    this.#cursor = index;
    options[index].focus();
    this.#onChange();
  }

  // Return whether the key was used.
  press({ key, shiftKey }) {
    const options = this.#options;
    if (!options.length) return false;
    if (key === "Escape") {
      this.toggleAll(this.chosen);
    } else if (key === " " && options.includes(document.activeElement)) {
      this.#go(this.#cursor, false, true);
    } else if (key.startsWith("Arrow")) {
      const columns = options.filter((each) => each.offsetTop === options[0].offsetTop).length;
      const step = { ArrowLeft: -1, ArrowRight: 1, ArrowUp: -columns, ArrowDown: columns }[key];
      const index = this.#cursor < 0 ? 0 : this.#cursor + step;
      this.#go(Math.min(Math.max(index, 0), options.length - 1), shiftKey, false);
    } else {
      return false;
    }
    return true;
  }

  // With nothing selected, act on the face under the keyboard's cursor.
  async #act(action) {
    const options = this.chosen.length ? this.chosen : [this.#options[this.#cursor]];
    const cards = options.map((each) => each?.card).filter(Boolean);
    if (!cards.length) return say("Select one or more faces first.", true);
    if (action === "view") return view(cards[0]);
    const faces = [...new Set(cards.map((card) => card.id))];
    const details = {
      "accept": () => ({ accepted: true }),
      "confirm": () => (state.person ? { person: state.person } : { not_a_face: false }),
      "other": () => ({ person: SOMEONE_ELSE }),
      "not-face": () => ({ not_a_face: true }),
      "leave": () => ({ leave: !cards.every((card) => card.left) }),
      "move": async () => {
        const person = await askName("Who is this? A new name makes a new person.");
        return person && { person };
      },
    };
    const decided = await details[action]();
    if (decided) edit("decide", { faces, ...decided });
  }
}

const view = (card) => state.go({ tab: "look", face: card.id, frame: card.frame ?? null, person: card.person });
