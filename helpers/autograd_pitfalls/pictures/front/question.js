// A question to answer before reading on. Its HTML was escaped by the Python that made it.
import { button, make } from "./dom.js";

const answersIn = new WeakMap(); // by cell, which outlasts its output when it is run again

export function question(host, { id, text, options, veil }) {
  const cell = host.closest(".jp-Cell") ?? host;
  const reply = make("div", { role: "status" });
  const skip = button("Skip the question", () => settle([]));
  const buttons = options.map(({ label }, i) =>
    Object.assign(button("", () => settle([...(tried ?? []), i])), { innerHTML: label }),
  );
  let tried; // the options chosen so far, in order

  function settle(choices) {
    tried = choices;
    for (const i of tried) buttons[i].className = options[i].right ? "right" : "wrong";
    reply.innerHTML = options[tried.at(-1)]?.reply ?? "";
    if (host.shadowRoot.activeElement === skip) skip.parentNode.focus();
    skip.hidden = true;
    host.removeAttribute("data-pitfalls-veil");
    answersIn.set(cell, { text, tried });
    stored((storage) => storage.setItem(id, JSON.stringify(tried)));
  }

  // What follows a question answers it, so it is veiled for as long as both are on the screen.
  new IntersectionObserver((changes) => {
    host.toggleAttribute("data-pitfalls-veil", veil && !tried && changes.at(-1).isIntersecting);
  }).observe(host);
  host.addEventListener("pitfalls-skip", () => settle([]));
  skip.className = "skip";
  skip.hidden = cell === host || !veil;
  const before = answersIn.get(cell);
  const known = stored((storage) => JSON.parse(storage.getItem(id)));
  if (known || before?.text === text) settle(known ?? before.tried);
  const choices = make("div", { className: "options" }, ...buttons);
  return [make("div", { innerHTML: text }), choices, reply, skip];
}

function stored(use) {
  try {
    return use(localStorage);
  } catch {
    return null; // a sandboxed frame has none
  }
}

// To click on a veiled cell, or to run one, is to skip the question.
for (const type of ["pointerdown", "keydown"]) {
  const skip = ({ key, target }) => {
    if (key && key !== "Enter") return;
    if (!target.closest?.(".jp-Cell:has([data-pitfalls-veil]) ~ .jp-Cell")) return;
    for (const host of document.querySelectorAll("[data-pitfalls-veil]")) {
      host.dispatchEvent(new Event("pitfalls-skip"));
    }
  };
  addEventListener(type, skip, true);
}
