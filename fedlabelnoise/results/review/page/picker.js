// Choose a label from the keyboard: a class by part of its name, tags one by one, or a number.

import { byId, el } from "./dom.js";
import { labelOf } from "./samples.js";
import { ask, spellings } from "./server.js";

const MOST_SHOWN = 100;
const IN_INPUT_METHOD = 229;  // Safari says only so that an Enter ends a composed word

/**
 * For each kind of label: the words around the picker, and what it does. `choose` gets the place of
 * a name, or null for Enter without one, and the typed text. It gives the label once there is one.
 */
const KINDS = {
  class: { title: "Other class", prompt: "Type a class", unknown: "No class has that name", start: ofClass },
  grade: { title: "Other grade", prompt: "Type a grade", unknown: "No grade has that name", start: ofClass },
  tags: { title: "Other tags", prompt: "Type a tag, or Enter to save", unknown: "No tag has that name", start: ofTags },
  number: { title: "Other number", prompt: "Type the number", unknown: "Enter saves it", start: ofNumber },
};

function ofClass() {
  return { choose: (place) => place };
}

function ofTags(names, sample) {
  const text = spellings.get(labelOf(sample));
  const isList = text.startsWith('["');
  const chosen = new Set((isList ? JSON.parse(text) : text.split("|")).filter((tag) => names.includes(tag)));
  return {
    isOn: (place) => chosen.has(names[place]),
    choose(place, typed) {
      if (place === null) return typed ? null : parsed(JSON.stringify([...chosen]));
      if (!chosen.delete(names[place])) chosen.add(names[place]);
      return null;
    },
  };
}

function ofNumber() {
  return { choose: (place, typed) => (typed ? parsed(typed) : null) };
}

const parsed = async (text) => (await ask("label", { text })).label;

export const pickerTitle = (run) => KINDS[run.labelKind].title;

/** Resolve to the label's code, or to null if the user leaves. */
export const pickLabel = (run, sample) =>
  new Promise((resolve) => openPicker(KINDS[run.labelKind], run.names, sample, resolve));

function openPicker(kind, names, sample, answer) {
  const [dialog, input, list] = ["picker", "picker-text", "picker-list"].map(byId);
  const picking = kind.start(names, sample);
  let matches = [];
  let at = 0;

  function finish(label) {
    input.blur();  // or it would swallow a key that follows at once
    dialog.close();
    answer(label);
  }

  function choose(place) {
    const label = picking.choose(place, input.value.trim());
    if (label instanceof Promise) {
      label.then(finish, (error) => list.replaceChildren(el("li.empty", error.message)));
    } else if (label !== null) {
      finish(label);
    } else if (place !== null) {
      input.value = "";
      input.focus();
      input.oninput();
    }
  }

  function show() {
    list.replaceChildren(...matches.map((place, index) => {
      const attributes = { role: "option", id: `class-${index}`, "aria-selected": index === at };
      const box = picking.isOn ? (picking.isOn(place) ? "☑ " : "☐ ") : "";
      const option = el("li", attributes, box + names[place]);
      option.onclick = (event) => event.detail < 2 && choose(place);
      return option;
    }));
    list.children[at]?.scrollIntoView({ block: "nearest" });
    input.setAttribute("aria-activedescendant", `class-${at}`);
    if (matches.length === 0) list.append(el("li.empty", kind.unknown));
  }

  input.oninput = () => {
    matches = matching(names, input.value).slice(0, MOST_SHOWN);
    at = input.value.trim() ? 0 : -1;  // Enter alone chooses no name
    show();
  };
  input.onkeydown = (event) => {
    if (event.isComposing || event.keyCode === IN_INPUT_METHOD) return;
    const step = { ArrowDown: 1, ArrowUp: -1 }[event.key];
    if (step) {
      at = Math.max(0, Math.min(matches.length - 1, at + step));
      show();
    } else if (event.key === "Enter") {
      choose(matches[at] ?? null);
    } else if (event.key === "Escape") {
      finish(null);
    } else {
      return;
    }
    event.preventDefault();
    event.stopPropagation();
  };
  dialog.onclick = (event) => event.target === dialog && event.detail < 2 && finish(null);
  dialog.oncancel = () => finish(null);
  input.value = "";
  input.placeholder = kind.prompt;
  dialog.showModal();
  input.oninput();
}

/** The name itself first, then names that begin so, then those that hold it. */
function matching(names, typed) {
  const composed = (text) => text.normalize("NFC").trim();
  const folded = (text) => text.normalize("NFKC").trim().toLowerCase();
  // Accents may be left out. The marks of other scripts make other letters, as in バ and パ.
  const bare = (text) => folded(text).normalize("NFD").replace(/[\u0300-\u036f]/g, "").normalize();
  const wanted = folded(typed);
  const ranks = names.map((name) => [
    name === typed, composed(name) === composed(typed), folded(name) === wanted,
    bare(name) === wanted, folded(name).startsWith(wanted), bare(name).startsWith(wanted),
    folded(name).includes(wanted), bare(name).includes(wanted),
  ].indexOf(true));
  return [...names.keys()].filter((label) => ranks[label] >= 0).sort((a, b) => ranks[a] - ranks[b]);
}
