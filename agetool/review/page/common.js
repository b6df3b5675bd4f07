// What the tabs share: the server, the page's state, and making elements.

export const $ = (selector) => document.querySelector(selector);

// `job` is the server's last answer to "state". `person` and `face` are those being shown.
export const state = { job: null, tab: "people", person: null, face: null, frame: null, refresh: null, go: null };

// Names only ever become text, never markup.
export function element(kind, properties, ...children) {
  const made = Object.assign(document.createElement(kind), properties);
  made.append(...children.filter(Boolean));
  return made;
}

export const address = (what, query = {}) => `api/${what}?${new URLSearchParams(query)}`;

export const thumbnail = (face, side) =>
  element("img", { src: address("thumbnail", { face }), alt: "", loading: "lazy", ...(side && { width: side, height: side }) });

export function say(text, isError = false) {
  Object.assign($("#status"), { textContent: text, className: isError ? "error" : "" });
}

export async function request(url, options) {
  const response = await fetch(url, options).catch(() => {
    throw new Error("agetool has stopped. Run `agetool review` again.");
  });
  if (response.ok) return response;
  throw new Error((await response.json().catch(() => ({}))).error ?? "agetool could not answer.");
}

export const get = async (what, query) => (await request(address(what, query))).json();

let queue = Promise.resolve();

// Edits, and whatever must see their result, run one at a time.
export function inTurn(work) {
  queue = queue.then(work).catch((error) => say(error.message, true));
  return queue;
}

// Save one edit. `afterwards` runs only if it was saved, before the page is drawn again.
export function edit(action, details, afterwards) {
  say("Saving…");
  return inTurn(async () => {
    try {
      const body = JSON.stringify({ action, revision: state.job.revision, ...details });
      await request("api/edit", { method: "POST", headers: { "Content-Type": "application/json" }, body, keepalive: body.length < 60000 });
      afterwards?.();
    } finally {
      await state.refresh();
    }
    say(action === "undo" ? "Undone" : "Saved");
  });
}

// Resolve to the name that is typed, or to null.
export function askName(question, suggestion = "") {
  const dialog = $("dialog");
  $("#question").textContent = question;
  $("#answer").value = suggestion;
  $("#names").replaceChildren(...state.job.people.map(({ name }) => element("option", { value: name })));
  dialog.returnValue = "";
  dialog.showModal();
  $("#answer").select();
  return new Promise((resolve) => {
    dialog.onclose = () => resolve(dialog.returnValue ? $("#answer").value.trim().replace(/\s+/g, " ") : null);
  });
}
